"""Reading images at points of the world. Points are float32 arrays (3, n)."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc, parallel_for, parallel_map
from ravenry.imaging.trilinear import LANES, affine_point, trilinear, within
from ravenry.imaging.volume import Grid, Volume

SLAB_VOXELS = 200_000


def as_float32(array: np.ndarray) -> np.ndarray:
    """The array as compiled functions take it: float32, contiguous and writable."""
    return np.require(array, np.float32, ["C", "W", "E"])


def interleave(channels: Sequence[np.ndarray]) -> np.ndarray:
    """Up to four arrays as one of shape (x, y, z, 4), which SIMD samples as fast as one."""
    packed = np.zeros((*channels[0].shape, LANES), np.float32)

    def fill(start: int, stop: int) -> None:
        for plane in range(start, stop):  # by planes, which stay in the cache
            for lane, channel in enumerate(channels):
                packed[plane, ..., lane] = channel[plane]

    parallel_for(fill, len(packed))
    return packed


@jit_no_alloc
def _list_points(mask: np.ndarray, affine: np.ndarray, points: np.ndarray) -> None:
    n = 0
    for i in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            for k in range(mask.shape[2]):
                if mask[i, j, k]:
                    x, y, z = affine_point(affine, np.float32(i), np.float32(j), np.float32(k))
                    points[0, n], points[1, n], points[2, n] = x, y, z
                    n += 1


def centres(grid: Grid, mask: np.ndarray | None = None) -> np.ndarray:
    """The centres of all voxels, or of those in a mask, in the order of `array[mask]`."""
    mask = np.ones(grid.shape, bool) if mask is None else np.require(mask, bool, ["C", "W", "E"])
    points = np.empty((3, np.count_nonzero(mask)), np.float32)
    _list_points(mask, as_float32(grid.affine), points)
    return points


@jit_no_alloc
def _sample(
    start: int,
    stop: int,
    data: np.ndarray,
    to_index: np.ndarray,
    points: np.ndarray,
    extend: bool,
    values: np.ndarray,
) -> None:
    for n in range(np.uint64(start), np.uint64(stop)):
        x, y, z = affine_point(to_index, points[0, n], points[1, n], points[2, n])
        weight = np.float32(extend | within(data, x, y, z))
        value = trilinear(data, x, y, z)
        for lane in range(len(value)):
            values[lane, n] = weight * value[lane]


def sample(volume: Volume, points: np.ndarray, *, extend: bool = False) -> np.ndarray:
    """Trilinear values: (n,), or (4, n) of interleaved channels.

    Beyond the volume's box they are 0 or, with `extend`, those of the nearest edge.
    """
    data, count = as_float32(volume.data), points.shape[1]
    if min(data.shape[:3]) < 2 or data.shape[3:] not in ((), (LANES,)):
        raise ValueError(f"cannot interpolate an array of shape {data.shape}")
    values = np.empty((LANES if data.ndim == 4 else 1, count), np.float32)
    to_index = as_float32(np.linalg.inv(volume.affine))
    parallel_for(_sample, count, data, to_index, as_float32(points), extend, values)
    return values if data.ndim == 4 else values[0]


@jit_no_alloc
def _nearest(data: np.ndarray, to_index: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    half = np.float32(0.5)
    for n in range(points.shape[1]):
        x, y, z = affine_point(to_index, points[0, n], points[1, n], points[2, n])
        if within(data, x, y, z):
            out[n] = data[np.uint32(x + half), np.uint32(y + half), np.uint32(z + half)]


def sample_labels(volume: Volume, points: np.ndarray) -> np.ndarray:
    """The labels (n,) of the nearest voxels, and 0 beyond the volume's box."""
    labels = np.zeros(points.shape[1], np.int32)
    data = np.require(volume.data, np.int32, ["C", "W", "E"])
    _nearest(data, as_float32(np.linalg.inv(volume.affine)), as_float32(points), labels)
    return labels


def as_volume(values: np.ndarray, grid: Grid, mask: np.ndarray | None = None) -> Volume:
    """Values (n,) or (4, n) at `centres(grid, mask)` as an image, with zeros outside the mask."""
    shape = (*grid.shape, *values.shape[:-1])
    if mask is None:
        return Volume(np.ascontiguousarray(values.T).reshape(shape), grid.affine)
    data = np.zeros(shape, values.dtype)
    data[mask] = values.T
    return Volume(data, grid.affine)


def evaluate_on_grid(function: Callable[[np.ndarray], np.ndarray], grid: Grid) -> Volume:
    """The image of a function of points (3, n), at the grid's voxel centres.

    It works on a few planes at a time, so that the points of the whole grid are never in memory.
    """
    planes = max(SLAB_VOXELS // (grid.shape[1] * grid.shape[2]), 1)
    rest = (slice(0, grid.shape[1]), slice(0, grid.shape[2]))
    first = function(centres(grid.window((slice(0, 1),) * 3)))
    data = np.empty((*grid.shape, *first.shape[:-1]), first.dtype)

    def fill(start: int) -> None:
        slab = slice(start, min(start + planes, grid.shape[0]))
        values = function(centres(grid.window((slab, *rest))))
        flat = data[slab].reshape(values.shape[-1], -1)
        for lane, channel in enumerate(np.atleast_2d(values)):
            flat[:, lane] = channel

    parallel_map(fill, range(0, grid.shape[0], planes))
    return Volume(data, grid.affine)


def resample(
    volume: Volume, grid: Grid, affine: np.ndarray | None = None, *, extend: bool = False
) -> Volume:
    """The image on another grid. `affine` takes the grid's world to the image's."""
    placed = grid if affine is None else Grid(grid.shape, affine @ grid.affine)
    source = volume.with_data(as_float32(volume.data))
    return Volume(
        evaluate_on_grid(partial(sample, source, extend=extend), placed).data, grid.affine
    )


def resample_labels(volume: Volume, grid: Grid, mapping: Callable = np.asarray) -> Volume:
    """Labels on another grid. `mapping` takes the grid's points to the labels' world."""
    source = volume.with_data(np.require(volume.data, np.int32, ["C", "W", "E"]))
    return evaluate_on_grid(lambda points: sample_labels(source, mapping(points)), grid)
