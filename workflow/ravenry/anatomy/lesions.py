"""White matter lesions, which are as dark as grey matter in a T1 scan and must not count as it."""

import numpy as np
from scipy import ndimage

from ravenry.anatomy.tissues import Intensities
from ravenry.imaging.filters import dilate
from ravenry.imaging.volume import Volume

LARGEST_ISLAND_MM3 = 500.0
LEAST_GREY = 0.45  # the fraction at which voxels of grey matter hold together
SHORE_MM = 1.5  # an island's blurred edge


def islands(gm: Volume, wm: np.ndarray, nuclei: np.ndarray) -> np.ndarray:
    """Small patches of grey that white matter surrounds, with their blurred edges.

    Cortex is one sheet with CSF on one side, so these are lesions or widened spaces around vessels.
    `nuclei` is the template's prior of the deep nuclei, which do lie inside white matter.
    """
    spacing = gm.grid.spacing
    grey = gm.data > LEAST_GREY
    # CSF joins a patch to the sulcus that it lines, and so keeps thin cortex whole.
    pieces, _ = ndimage.label(grey | (wm < 1 - LEAST_GREY))
    small = np.bincount(pieces[pieces > 0], minlength=1) * gm.grid.voxel_volume < LARGEST_ISLAND_MM3
    small[pieces[nuclei > 0.3]] = small[0] = False
    found = small[pieces]
    reach = max(SHORE_MM, float(spacing.min()))
    return found | dilate(found, reach, spacing) & ~dilate(
        (pieces > 0) & ~found, spacing.min(), spacing
    )


def white_share(values: np.ndarray, intensities: Intensities) -> np.ndarray:
    """How much of each voxel of a marked lesion counts as white matter. The rest is fluid."""
    return np.clip((values - intensities.csf) / (intensities.gm - intensities.csf), 0, 1)
