"""Finding where slices are missing from a stack, blank, or out of order."""

import numpy as np

from ravenry.anatomy.inspection import Inspection
from ravenry.imaging.filters import convolve, gaussian_taps
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import resample

PIXEL_MM = 4.0
PATCH = 4  # slices are compared in squares of this many pixels a side
FEWEST_PATCHES = 8
NEIGHBOURS = 3  # each step is compared with this many before it and after it
BRAIN_MM, HEAD_MM = 3.0, -10.0  # depths in the template's brain
WIDE = 0.4  # only slices with this share of the brain's widest area are judged


def slice_jump(seen: Inspection, axis: int) -> float:
    """The greatest step from one slice to the next, over the usual steps around it.

    It is the geometric mean of two such ratios, of the head's change in intensity and of the
    brain's change in pattern. Each alone is misled: the first by the fissure between the
    hemispheres, and the second by slices that were resampled unevenly.
    """
    # Pixels are averaged against noise. Slices are not, since that would blur the break.
    grid = seen.scan.grid.at(np.where(np.arange(3) == axis, seen.scan.grid.spacing, PIXEL_MM))
    images = rebin(seen.scan, grid), resample(seen.image.with_data(seen.depth), grid, extend=True)
    slices, depth = (np.moveaxis(image.data, axis, 0) for image in images)
    filled = slices.any(axis=(1, 2))
    slices, depth = slices[filled], depth[filled]
    brain = (depth > BRAIN_MM) & (slices > 0)
    intensity = _change_in_intensity(slices, (depth > HEAD_MM) & (slices > 0))
    pattern = _change_in_pattern(slices, brain)
    areas = brain.sum(axis=(1, 2))
    jumps = [1.0]
    for k in range(NEIGHBOURS, len(pattern) - NEIGHBOURS):
        around = np.r_[k - NEIGHBOURS : k, k + 1 : k + NEIGHBOURS + 1]
        ratios = intensity[k] / intensity[around]
        ratios = ratios[:, np.isfinite(ratios).all(axis=0)]
        if areas[k] > WIDE * areas.max() and ratios.shape[1] >= FEWEST_PATCHES:
            # A break runs all across the head, and stands out from the steps on both its sides.
            sides = np.median(np.median(ratios, axis=1).reshape(2, NEIGHBOURS), axis=1)
            jumps.append(float(np.sqrt(sides.min() * pattern[k] / np.median(pattern[around]))))
    return max(jumps)


def _change_in_intensity(slices: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(slices - 1, patches): the mean change to the next slice, or NaN if mostly not `inside`."""

    def by_patch(values: np.ndarray) -> np.ndarray:
        for axis in (1, 2):
            starts = np.arange(0, values.shape[axis], PATCH)
            values = np.add.reduceat(values, starts, axis, np.float32)
        return values.reshape(len(values), -1)

    both = inside[1:] & inside[:-1]
    counts, totals = by_patch(both), by_patch(np.abs(np.diff(slices, axis=0)) * both)
    return totals / np.where(counts > 0.6 * PATCH**2, counts, np.nan) + 1e-4


def _change_in_pattern(slices: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(slices - 1,): how far apart slices seem, from the correlation of their detail."""
    taps = [np.ones(1), gaussian_taps(2.0), gaussian_taps(2.0)]
    detail = slices - convolve(slices * inside, taps) / np.maximum(convolve(inside, taps), 1e-6)
    both = inside[1:] & inside[:-1]
    a, b = detail[1:] * both, detail[:-1] * both
    ab, aa, bb = (np.sum(product, axis=(1, 2)) for product in (a * b, a * a, b * b))
    # This is in proportion to the distance if the correlation falls as a Gaussian does.
    return np.sqrt(-np.log(np.clip(ab / np.sqrt(aa * bb + 1e-14), 0.02, 0.999)))
