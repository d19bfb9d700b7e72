"""Images and their grids. World coordinates are RAS millimetres."""

from dataclasses import dataclass

import numpy as np
from nibabel import orientations

type Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel centres: `affine` (4, 4) takes a voxel's indices to its place in the world."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_volume(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    @property
    def axes(self) -> np.ndarray:
        """The orthonormal (3, 3) matrix nearest to the directions of the voxel axes."""
        left, _, right = np.linalg.svd(self.affine[:3, :3] / self.spacing)
        return left @ right

    def at(self, spacing: float | np.ndarray) -> Grid:
        """The grid of another voxel size that starts at the same corner and covers the same box."""
        ratio = spacing / self.spacing
        scaling = np.diag([*ratio, 1.0])
        scaling[:3, 3] = (ratio - 1) / 2
        shape = np.ceil(np.array(self.shape) / ratio - 1e-3).astype(int)
        return Grid(tuple(shape.tolist()), self.affine @ scaling)

    def window(self, box: Box) -> Grid:
        """The part inside a box of indices, which may reach past the edges."""
        shift = np.eye(4)
        shift[:3, 3] = [side.start for side in box]
        return Grid(tuple(side.stop - side.start for side in box), self.affine @ shift)

    def reoriented(self) -> Grid:
        """The same voxels in RAS order."""
        return Volume(np.broadcast_to(0, self.shape), self.affine).reoriented().grid

    def corners(self) -> np.ndarray:
        """The outer corners of the box, (3, 8)."""
        indices = np.indices((2, 2, 2)).reshape(3, -1) * np.array(self.shape)[:, None] - 0.5
        return apply_affine(self.affine, indices)

    def box_around(self, points: np.ndarray) -> Box:
        """The indices that enclose points (3, n), as far as the grid goes."""
        indices = apply_affine(np.linalg.inv(self.affine), points)
        low = np.maximum(np.floor(indices.min(axis=1)), 0).astype(int)
        high = np.minimum(np.ceil(indices.max(axis=1)) + 1, self.shape).astype(int)
        return tuple(map(slice, low.tolist(), high.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Volume:
    """An array of shape (x, y, z), or (x, y, z, channels), and its place in the world."""

    data: np.ndarray
    affine: np.ndarray

    @property
    def grid(self) -> Grid:
        return Grid(self.data.shape[:3], self.affine)

    def with_data(self, data: np.ndarray) -> Volume:
        return Volume(data, self.affine)

    def crop(self, box: Box) -> Volume:
        return Volume(np.ascontiguousarray(self.data[box]), self.grid.window(box).affine)

    def pasted_into(self, grid: Grid) -> Volume:
        """Undo `crop`, with zeros around."""
        start = np.rint(np.linalg.solve(grid.affine, self.affine[:, 3])[:3]).astype(int)
        data = np.zeros(grid.shape, self.data.dtype)
        data[tuple(map(slice, start, start + self.data.shape, strict=True))] = self.data
        return Volume(data, grid.affine)

    def reoriented(self, like: np.ndarray | None = None) -> Volume:
        """Swap and flip the axes to RAS order, or to the order of the affine `like`."""
        wanted = orientations.io_orientation(np.eye(4) if like is None else like)
        change = orientations.ornt_transform(orientations.io_orientation(self.affine), wanted)
        affine = self.affine @ orientations.inv_ornt_aff(change, self.data.shape)
        return Volume(orientations.apply_orientation(self.data, change), affine)


def apply_affine(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (4, 4) affine to points (3, n), keeping their precision."""
    moved = matrix[:3, :3].astype(points.dtype) @ points
    moved += matrix[:3, 3:].astype(points.dtype)
    return moved


def bounding_box(mask: np.ndarray, margin: int | np.ndarray = 0) -> Box:
    """The indices around the true voxels, with a margin that stops at the array's edges."""
    sides = []
    for axis, extra in enumerate(np.broadcast_to(margin, 3)):
        filled = np.flatnonzero(mask.any(axis=tuple({0, 1, 2} - {axis})))
        stop = min(filled[-1] + 1 + extra, mask.shape[axis])
        sides.append(slice(int(max(filled[0] - extra, 0)), int(stop)))
    return tuple(sides)


def bounding_grid(points: np.ndarray, spacing: float, axes: np.ndarray | None = None) -> Grid:
    """The cubic-voxel grid around points (3, n), along the world's or other orthonormal axes."""
    axes = np.eye(3) if axes is None else axes
    along = axes.T @ points
    low, high = along.min(axis=1), along.max(axis=1)
    shape = np.maximum(np.ceil((high - low) / spacing - 1e-3), 2).astype(int)
    affine = np.eye(4)
    affine[:3, :3] = axes * spacing
    affine[:3, 3] = axes @ ((low + high) / 2 - (shape - 1) * spacing / 2)
    return Grid(tuple(shape.tolist()), affine)
