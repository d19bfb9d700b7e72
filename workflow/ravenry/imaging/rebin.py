"""Changing the voxel size without aliasing and without losing mass."""

import numpy as np

from ravenry.imaging.volume import Grid, Volume


def rebin(volume: Volume, grid: Grid) -> Volume:
    """Each voxel of `grid` gets the mean over its box, with zeros beyond the volume's edges.

    The two grids have the same axes, as `Grid.at` and `Grid.window` give them.
    """
    to_source = np.linalg.solve(volume.affine, grid.affine)
    scales = np.diag(to_source)[:3]
    if not np.allclose(to_source[:3, :3], np.diag(np.abs(scales)), atol=1e-3):
        raise ValueError("rebinning needs grids with the same axes")
    data = volume.data
    # NIfTI files hold x fastest; going through memory in its own order is much quicker.
    flipped = data.ndim == 3 and abs(data.strides[0]) < abs(data.strides[2])
    data = data.T if flipped else data
    for position, axis in enumerate((2, 1, 0) if flipped else (0, 1, 2)):
        edges = to_source[axis, 3] + 0.5 + scales[axis] * (np.arange(grid.shape[axis] + 1) - 0.5)
        data = _means_between(data, position, edges.round(4))
    return Volume(np.ascontiguousarray(data.T if flipped else data, np.float32), grid.affine)


def _means_between(data: np.ndarray, axis: int, edges: np.ndarray) -> np.ndarray:
    """Means along one axis between evenly spaced edges, where voxel n reaches from n to n + 1."""
    length = data.shape[axis]
    if np.array_equal(edges, np.arange(length + 1)):
        return data
    first, width = np.floor(edges[:-1]), edges[1] - edges[0]
    total = None
    for offset in range(int(np.ceil(edges[1:] - first).max())):
        voxel = first + offset
        overlap = np.minimum(edges[1:], voxel + 1) - np.maximum(edges[:-1], voxel)
        weights = np.maximum(overlap, 0) * ((voxel >= 0) & (voxel < length)) / width
        part = data.take(voxel.astype(int), axis, mode="clip").astype(np.float32, copy=False)
        part *= weights.astype(np.float32).reshape(-1, *[1] * (data.ndim - axis - 1))
        total = part if total is None else np.add(total, part, out=total)
    assert total is not None
    return total
