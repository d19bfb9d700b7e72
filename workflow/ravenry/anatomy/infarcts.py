"""Finding a hole in the brain, such as an old infarct or a resection leaves."""

import numpy as np
from scipy import ndimage

from ravenry.anatomy.inspection import SPACING_MM, Inspection
from ravenry.imaging.filters import dilate, erode, smooth
from ravenry.imaging.sampling import resample

SULCUS_MM = 4.0  # a ball of this radius fits into no usual sulcus
FISSURE_MM = 10.0  # and one of this radius into no fissure or cistern
VENTRICLE_MM = 6.0  # how far a large ventricle may reach beyond the warped template's
SPECK_ML = 0.7
FAR_MM = 16.0  # no ventricle reaches this far beyond it


def infarct(seen: Inspection) -> np.ndarray:
    """The largest body of fluid that lies where the template has tissue, as a mask.

    Wide ventricles and fissures are wide on both sides, so fluid that has fluid opposite it counts
    only in white matter far from the ventricles, or if it is wider than any fissure.
    """
    image, spacing = seen.image, seen.spacing
    dark = smooth(image, 1.0).data < seen.tissue_threshold()
    core = erode(dark & (seen.depth > -2), SULCUS_MM, spacing) & (seen.depth > 2)
    mirror = seen.affine @ np.diag([-1, 1, 1, 1]) @ np.linalg.inv(seen.affine)
    opposite = resample(image.with_data(dilate(core, 2 * SULCUS_MM, spacing)), image.grid, mirror)
    far = ~dilate(seen.ventricles, FAR_MM, spacing) & (seen.wm > 0.5)
    seeds = core & ((opposite.data < 0.5) | far) & ~dilate(seen.ventricles, VENTRICLE_MM, spacing)
    # The template's deep fluid includes its fissures, which are thin and so vanish in an erosion.
    bodies = erode(seen.ventricles, SPACING_MM, spacing)
    seeds |= erode(core, FISSURE_MM - SULCUS_MM, spacing) & ~dilate(bodies, FISSURE_MM, spacing)
    if not seeds.any():
        return seeds
    pieces, _ = ndimage.label(seeds)
    hole = pieces == np.bincount(pieces[seeds]).argmax()
    # A mere speck may be the corner of a large ventricle, and would grow into that.
    if seen.millilitres(hole) > SPECK_ML:
        hole = dilate(hole, VENTRICLE_MM, spacing) & core
    # This restores the rim that the erosion took.
    return dilate(hole, 1.5 * SULCUS_MM, spacing) & dark & ~seen.ventricles & (seen.depth > 0)
