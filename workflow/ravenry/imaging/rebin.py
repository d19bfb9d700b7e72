"""Changing the voxel size without aliasing and without losing mass."""

import numpy as np

from ravenry.imaging.volume import Grid, Volume


def rebin(volume: Volume, grid: Grid) -> Volume:
    """Each voxel of `grid` gets the mean over its box, with zeros beyond the volume's edges.

    The two grids have the same axes, as `Grid.at` and `Grid.window` give them.
    """
    data = np.asarray(volume.data, dtype=np.float32)
    if volume.grid.matches(grid):
        return Volume(data, grid.affine)
    to_source = np.linalg.solve(volume.affine, grid.affine)
    scales = np.diag(to_source)[:3]
    if not np.allclose(to_source[:3, :3], np.diag(np.abs(scales)), atol=1e-3):
        raise ValueError("rebinning needs grids with the same axes")
    weights = []
    for axis, scale in enumerate(scales):
        edges = to_source[axis, 3] + scale * (np.arange(grid.shape[axis] + 1) - 0.5)
        passed = np.clip(edges[:, None] - np.arange(data.shape[axis]) + 0.5, 0, 1)
        weights.append(np.diff(passed, axis=0) / scale)
    return Volume(along_axes(data, weights), grid.affine)


def along_axes(data: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Multiply each of the first three axes by its matrix (new length, old length)."""
    x, y, z = (matrix.astype(data.dtype) for matrix in matrices)
    if data.flags.f_contiguous and data.ndim == 3 and not data.flags.c_contiguous:
        return np.ascontiguousarray(along_axes(data.T, [z, y, x]).T)
    channels = data.shape[3:]
    result = (x @ data.reshape(data.shape[0], -1)).reshape(len(x), data.shape[1], -1)
    result = (y @ result).reshape(len(x) * len(y), data.shape[2], *channels)
    result = z @ result if channels else result @ z.T
    return result.reshape(len(x), len(y), len(z), *channels)
