"""Telling the brain from the rest of the head, near the warped template's edge."""

import numpy as np
from scipy import ndimage

from ravenry.anatomy.tissues import Intensities
from ravenry.imaging.filters import dilate, erode, smooth
from ravenry.imaging.volume import Volume

REACH_MM = 3.0  # how far beyond the warped template's brain a scan's own may go
CERTAIN_MM = 6.0  # this deep in the warped template's brain, there is no skull
BRIDGE_MM = 2.0  # dura and marrow are thinner than twice this, and gyri thicker
FAT = 1.3  # anything brighter than this, times white matter, is fat
BONE = 0.5  # anything darker than this, times CSF, is bone
SULCUS_MM = 10.0  # the radius of the closing that takes sulci and cisterns into the mask
CSF_RIM_MM = 2.0
MIXING_MM = 2.1  # how far cortex blurs into CSF
SOLID = (0.7, 0.8, 0.9)  # the shares of grey matter at which a voxel counts more and more as whole
# Cortex is where the template has this much tissue, or there is this much white matter nearby.
LEAST_PRIOR, LEAST_WHITE, NEARBY_MM = 0.2, 0.05, 2.0


def brain_tissue(corrected: Volume, depth: np.ndarray, intensities: Intensities) -> np.ndarray:
    """Where grey and white matter may be: the solid body of tissue, and a voxel around it.

    `depth` is each voxel's distance inside the warped template's brain.
    """
    spacing = corrected.grid.spacing
    bridge = max(BRIDGE_MM, float(spacing.min()))
    certain = depth > CERTAIN_MM
    solid = (corrected.data > (intensities.csf + intensities.gm) / 2) & (corrected.data < FAT)
    solid &= depth > -REACH_MM
    pieces, _ = ndimage.label(erode(solid, bridge, spacing) | certain)
    body = pieces == np.bincount(pieces[certain]).argmax()
    body = dilate(body, 1.5 * bridge, spacing) & solid | certain
    # The darker voxels at the surface are part cortex, unless they are bone; brighter ones are not.
    partly = ~solid & (corrected.data > BONE * intensities.csf) & (corrected.data < FAT)
    return body | dilate(body, 1.5 * float(spacing.min()), spacing) & partly


def without_skull(corrected: np.ndarray, intensities: Intensities) -> np.ndarray:
    """Intensities as they would be if CSF, and not the darker bone, lay around the brain.

    What is not cortex in a voxel beside the skull is taken to be half CSF and half bone.
    """
    darkest = np.minimum(corrected, intensities.csf)
    for axis in range(3):  # a minimum filter, four times as fast as scipy's
        lines = np.moveaxis(darkest, axis, 0)
        pairs = np.minimum(lines[1:], lines[:-1])
        lines[1:] = pairs
        np.minimum(lines[:-1], pairs, out=lines[:-1])
    missing = (intensities.csf - darkest) / 2
    share = np.maximum(intensities.gm - corrected, 0) / (intensities.gm - intensities.csf + missing)
    return corrected + share * missing


def cortex_share(corrected: Volume, brain: np.ndarray, intensities: Intensities) -> np.ndarray:
    """How much of what looks like grey matter is cortex, by its distance from solid `brain`.

    Dura and venous blood are as bright as a mixture of cortex and CSF. But a true mixture lies
    beside whole cortex, while they reach far from any.
    """
    # A neighbour always counts, however thick the slices are.
    spacing = np.minimum(corrected.grid.spacing, MIXING_MM)
    share = np.zeros(brain.shape, np.float32)
    for grey in SOLID:
        level = intensities.csf + grey * (intensities.gm - intensities.csf)
        share += dilate(brain & (corrected.data > level), MIXING_MM, spacing)
    return share / len(SOLID)


def brain_share(wm: Volume, prior: np.ndarray) -> np.ndarray:
    """How much of what looks like tissue is brain, and not dura or a venous sinus, from 0 to 1.

    `prior` is the warped template's grey and white matter.
    """
    expected = np.minimum(prior / LEAST_PRIOR, 1)
    white = smooth(wm.with_data(wm.data * expected), NEARBY_MM).data
    return np.minimum(expected + white / LEAST_WHITE, 1)


def intracranial(tissue: Volume, depth: np.ndarray) -> np.ndarray:
    """The brain with its ventricles, sulci, cisterns and a rim of CSF."""
    spacing = tissue.grid.spacing
    pad = np.ceil(SULCUS_MM / spacing).astype(int) + 1
    grown = dilate(np.pad(tissue.data | (depth > CSF_RIM_MM), np.c_[pad, pad]), SULCUS_MM, spacing)
    closed = erode(grown, SULCUS_MM, spacing)[tuple(slice(side, -side) for side in pad)]
    return closed | tissue.data
