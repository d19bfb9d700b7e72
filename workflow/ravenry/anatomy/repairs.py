"""Undoing what was done to a scan's intensities, where that can be done without doubt."""

import numpy as np

from ravenry.imaging.volume import Volume

BLOCK = 6  # background noise is looked for in cubes of this many voxels a side
SAMPLED_BLOCKS = 4000
LEAST_NOISY_SHARE = 0.05  # of the blocks
LEAST_LEVEL = 0.4  # of bright tissue. MP2RAGE's noise is at 0.7, and a very noisy scan's at 0.25.
# The noise is removed in slabs, which bounds the memory. They overlap by this many planes.
SLAB_VOXELS, OVERLAP = 8_000_000, 5
# The rest are shares of the noise's range. It reaches a little above white matter.
AIR = 0.03  # what air and bone become. Not 0, which would mean that they are out of view.
USUAL_STEP = 0.05  # between neighbouring voxels of tissue
NOISE_PENALTY = 4.2  # the log odds against a voxel's being noise, before its neighbours count
COOLING = np.geomspace(0.3, 3, 10, dtype=np.float32)  # inverse temperatures


def repair(scan: Volume) -> tuple[Volume, list[str]]:
    """The scan as it should have been stored, and a note for the user on each change."""
    data, notes = scan.data, []
    if period := _wrapping_period(data):
        data = np.where(data < 0, data + np.float32(period), data)
        notes.append("its brightest voxels were stored as negative numbers, and were restored")
    if limits := _noise_limits(data):
        data = _without_noise(data, *limits)
        notes.append("its background was bright noise, as in an MP2RAGE image, and was darkened")
    return scan.with_data(data), notes


def _wrapping_period(data: np.ndarray) -> float:
    """What negative voxels lack where unsigned integers were stored as signed; else 0."""
    low, high = float(data.min()), float(data.max())
    if not 0.8 * high < -low < 1.25 * high:
        return 0.0
    # The true period is known unless the integers were scaled afterwards.
    period = next((p for p in (2**8, 2**16) if 0.9 * p < high - low < p), 2 * max(high, -low))
    before, after = data[:-1], data[1:]
    border = ((before < 0) != (after < 0)) & (before != 0) & (after != 0)
    # Values that pass through 0 take a small step there, and those that wrap leap the whole range.
    pairs = np.sort([before[border], after[border]], axis=0)
    leaping = pairs[1] - pairs[0] > 0.6 * period
    padding = pairs[0] == low
    return period if np.count_nonzero(leaping & ~padding) > leaping.size / 2 else 0.0


def _noise_limits(data: np.ndarray) -> tuple[float, float] | None:
    """The range of a background of noise that is as bright as tissue, if there is one."""
    if min(data.shape) < BLOCK:
        return None
    stride = max(round((data.size / SAMPLED_BLOCKS) ** (1 / 3)), BLOCK)
    windows = np.lib.stride_tricks.sliding_window_view(data, (BLOCK,) * 3)
    blocks = windows[::stride, ::stride, ::stride].reshape(-1, BLOCK, BLOCK, BLOCK)
    within = (1, 2, 3)
    # In tissue, and at any smooth edge, second differences are small along some axis.
    roughness = np.min(
        [np.median(np.abs(np.diff(blocks, 2, axis)), axis=within) for axis in within], axis=0
    )
    levels, spreads = blocks.mean(axis=within) - np.percentile(blocks, 1), blocks.std(axis=within)
    # The median second difference of white noise is 1.7 times its spread. The face and skull are
    # rough in large voxels, but less so, and noisy tissue is bright for its spread.
    noisy = (roughness > 1.1 * spreads) & (spreads > levels / 4)
    if not LEAST_NOISY_SHARE < noisy.mean() < 1:
        return None
    if np.median(levels[noisy]) < LEAST_LEVEL * np.percentile(levels[~noisy], 90):
        return None
    # The median ignores the blocks at the head's edge that have brighter fat in them.
    return float(blocks[noisy].min()), float(np.median(blocks[noisy].max(axis=within)))


def _without_noise(data: np.ndarray, low: float, high: float) -> np.ndarray:
    """The image in shares of the noise's range, with the noise as dark as air. Zeros stay."""
    result = np.empty(data.shape, np.float32)
    planes = max(SLAB_VOXELS // data[0].size, 1)
    for start in range(0, len(data), planes):
        first = max(start - OVERLAP, 0)
        slab = data[first : start + planes + OVERLAP]
        values = np.ascontiguousarray((slab - low) / (high - low), np.float32)
        values = np.where(_is_noise(values), AIR, np.maximum(values, AIR)) * (slab != 0)
        result[start : start + planes] = values[start - first :][:planes]
    return result


def _is_noise(values: np.ndarray) -> np.ndarray:
    """The voxels whose neighbours fit air or bone there better than they fit their value.

    This is a mean-field solution of a Markov random field with two labels, noise and tissue.
    """

    def cost(step: np.ndarray) -> np.ndarray:
        return np.log1p(np.abs(step) / USUAL_STEP)

    beside_air = cost(values - AIR)
    log_odds = np.full_like(values, -NOISE_PENALTY)
    links = []
    for axis in range(3):
        ends = [(slice(None),) * axis + (end,) for end in (slice(None, -1), slice(1, None))]
        as_given = cost(np.diff(values, axis=axis))
        strength = beside_air[ends[0]] + beside_air[ends[1]] - as_given
        for own, other in (ends, ends[::-1]):
            log_odds[own] += as_given - beside_air[other]
            links.append((own, other, strength))
    log_odds[values > 1.05] = -np.inf
    log_odds[values < 2 * AIR] = np.inf
    chance = np.full_like(values, 0.5)
    for coldness in COOLING:
        total = log_odds.copy()
        for own, other, strength in links:
            total[own] += strength * chance[other]
        # Half a step towards the logistic function, since whole steps would oscillate.
        chance += (1 + np.tanh(coldness / 2 * total)) / 2
        chance /= 2
    return chance > 0.5
