"""Telling the brain from the rest of the head, near the warped template's edge."""

import numpy as np
from scipy import ndimage

from ravenry.anatomy.tissues import Intensities
from ravenry.imaging.filters import dilate, erode
from ravenry.imaging.volume import Volume

REACH_MM = 4.0  # how far beyond the warped template's brain a scan's own may go
CERTAIN_MM = 6.0  # this deep in the warped template's brain, there is no skull
BRIDGE_MM = 2.0  # dura and marrow are thinner than twice this, and gyri thicker
FAT = 1.3  # times white matter
SULCUS_MM = 10.0
CSF_RIM_MM = 2.0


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
    # The darker voxels at the surface are part cortex; the brighter ones there are not brain.
    return body | dilate(body, 1.5 * float(spacing.min()), spacing) & ~solid & (
        corrected.data < FAT
    )


def intracranial(tissue: Volume, depth: np.ndarray) -> np.ndarray:
    """The brain with its ventricles, sulci, cisterns and a rim of CSF."""
    spacing = tissue.grid.spacing
    pad = np.ceil(SULCUS_MM / spacing).astype(int) + 1
    grown = dilate(np.pad(tissue.data | (depth > CSF_RIM_MM), np.c_[pad, pad]), SULCUS_MM, spacing)
    closed = erode(grown, SULCUS_MM, spacing)[tuple(slice(side, -side) for side in pad)]
    return closed | tissue.data
