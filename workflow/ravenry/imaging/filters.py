"""Smoothing, denoising and morphology. Sizes are in mm unless a name says voxels."""

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc, parallel_for
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import as_float32
from ravenry.imaging.volume import Volume

MAD_TO_SD = 1.4826  # of a normal distribution
GAUSSIAN_REACH = 2.6  # in standard deviations


@jit_no_alloc(forceinline=True)
def _add_scaled(total: np.ndarray, row: np.ndarray, weight: float) -> None:
    for k in range(len(total)):
        total[k] += weight * row[k]


@jit_no_alloc(forceinline=True)
def _clear(row: np.ndarray) -> None:
    for k in range(len(row)):
        row[k] = 0


@jit_no_alloc
def _convolve(
    start: int,
    stop: int,
    source: np.ndarray,
    lanes: int,
    taps: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: np.ndarray,
    plane: np.ndarray,
    padded: np.ndarray,
) -> None:
    """Filter planes `start` to `stop` along x, y and z, each while it is in the CPU's cache.

    `source` is (x, y, z * lanes), where `lanes` is the number of channels. `plane` and `padded` are
    scratch space.
    """
    planes, rows, length = source.shape
    along_x, along_y, along_z = taps
    pad = len(along_z) // 2 * lanes
    middle = padded[pad : pad + length]
    for i in range(start, stop):
        for j in range(rows):
            _clear(plane[j])
            for tap in range(len(along_x)):
                neighbour = min(max(i + tap - len(along_x) // 2, 0), planes - 1)
                _add_scaled(plane[j], source[neighbour, j], along_x[tap])
        for j in range(rows):
            _clear(middle)
            for tap in range(len(along_y)):
                neighbour = min(max(j + tap - len(along_y) // 2, 0), rows - 1)
                _add_scaled(middle, plane[neighbour], along_y[tap])
            for k in range(pad):
                padded[pad - 1 - k] = padded[pad - 1 - k + lanes]
                padded[pad + length + k] = padded[pad + length + k - lanes]
            _clear(out[i, j])
            for tap in range(len(along_z)):
                _add_scaled(out[i, j], padded[tap * lanes :], along_z[tap])


def convolve(data: np.ndarray, taps: list[np.ndarray], out: np.ndarray | None = None) -> np.ndarray:
    """Correlate (x, y, z[, channels]) with one odd-length filter an axis, repeating the edges."""
    data = as_float32(data)
    out = np.empty_like(data) if out is None else out
    rows = data.reshape(*data.shape[:2], -1)
    lanes = rows.shape[2] // data.shape[2]
    filters = tuple(as_float32(each) for each in taps)

    def run(start: int, stop: int) -> None:
        padded = np.empty(rows.shape[2] + len(taps[2]) * lanes, np.float32)
        plane = np.empty_like(rows[0])
        _convolve(start, stop, rows, lanes, filters, out.reshape(rows.shape), plane, padded)

    parallel_for(run, len(data))
    return out


def gaussian_taps(sigma_voxels: float) -> np.ndarray:
    """The weights of a 1-D Gaussian filter, which sum to 1."""
    if sigma_voxels < 0.6:
        # A sampled Gaussian this narrow has too little variance; these three taps have it all.
        side = sigma_voxels**2 / 2
        return np.array([side, 1 - 2 * side, side])
    reach = round(GAUSSIAN_REACH * sigma_voxels)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma_voxels) ** 2)
    return taps / taps.sum()


def smooth_voxels(data: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    return convolve(data, [gaussian_taps(sigma)] * 3, out)


def smooth(volume: Volume, sigma: float) -> Volume:
    taps = [gaussian_taps(sigma / spacing) for spacing in volume.grid.spacing]
    return volume.with_data(convolve(volume.data, taps))


def coarsen(volume: Volume, spacing: float) -> Volume:
    """Average to voxels of about this size along the axes where they are much smaller."""
    own = volume.grid.spacing
    # 0.73 is no ratio of usual voxel sizes, so rounding in a header cannot change the choice.
    return rebin(volume, volume.grid.at(np.where(own < 0.73 * spacing, spacing, own)))


@jit_no_alloc
def _edge_preserving_mean(
    start: int, stop: int, padded: np.ndarray, scale: float, out: np.ndarray, weights: np.ndarray
) -> None:
    """A 3×3×3 bilateral filter. Neighbours that differ by 1/`scale` or more have no weight."""
    one = np.float32(1)
    for i in range(start, stop):
        for j in range(out.shape[1]):
            centre, total = padded[i + 1, j + 1, 1:], out[i, j]
            _clear(weights)
            for neighbour in range(27):
                a, b, c = neighbour // 9, neighbour // 3 % 3, neighbour % 3
                nearness = np.float32(0.5) ** ((a != 1) + (b != 1) + (c != 1))
                row = padded[i + a, j + b, c:]
                for k in range(len(total)):
                    difference = (row[k] - centre[k]) * scale
                    weight = nearness * max(one - difference * difference, np.float32(0)) ** 2
                    weights[k] += weight
                    total[k] += weight * row[k]
            for k in range(len(total)):
                total[k] /= weights[k]


def denoise(data: np.ndarray, reach: float) -> np.ndarray:
    """Average each voxel with those of its 26 neighbours that differ by less than `reach`."""
    padded, out = np.pad(as_float32(data), 1, mode="edge"), np.zeros(data.shape, np.float32)

    def run(start: int, stop: int) -> None:
        _edge_preserving_mean(
            start, stop, padded, np.float32(1 / reach), out, np.empty_like(out[0, 0])
        )

    parallel_for(run, len(data))
    return out


@jit_no_alloc
def _distance_pass(squared: np.ndarray, costs: np.ndarray, out: np.ndarray) -> None:
    """One pass of a distance transform, along the middle axis of (before, axis, after)."""
    reach = len(costs) - 1
    for i in range(squared.shape[0]):
        for j in range(squared.shape[1]):
            best = out[i, j]
            for other in range(max(j - reach, 0), min(j + reach + 1, squared.shape[1])):
                row, cost = squared[i, other], costs[abs(other - j)]
                for k in range(len(best)):
                    best[k] = min(best[k], np.uint8(row[k] + cost))


def dilate(mask: np.ndarray, radius: float, spacing: np.ndarray) -> np.ndarray:
    """The voxels within `radius` of the mask."""
    # A distance transform in bytes: 100 is the squared radius, and 101 anything beyond it. The
    # sum of two such values still fits a byte.
    squared = np.where(mask, np.uint8(0), np.uint8(101))
    for axis in (0, 1, 2):
        steps = np.arange(int(radius / spacing[axis] + 1e-3) + 1) * spacing[axis]
        costs = np.minimum(np.rint(100 * (steps / radius) ** 2), 100).astype(np.uint8)
        turned = np.ascontiguousarray(squared.swapaxes(1, 2) if axis == 2 else squared)
        lined = turned.reshape(1, len(turned), -1) if axis == 0 else turned
        out = lined.copy()
        _distance_pass(lined, costs, out)
        squared = out.reshape(turned.shape)
    return np.ascontiguousarray((squared <= 100).swapaxes(1, 2))


def erode(mask: np.ndarray, radius: float, spacing: np.ndarray) -> np.ndarray:
    """The voxels further than `radius` from any outside the mask. The array's edge is no border."""
    return ~dilate(~mask, radius, spacing)
