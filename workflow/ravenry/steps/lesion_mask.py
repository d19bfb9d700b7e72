"""Reading a user's mask of lesions, for the anatomy and the register step."""

from pathlib import Path

import numpy as np

from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.filters import coarsen
from ravenry.imaging.io import read_image
from ravenry.imaging.sampling import centres, resample, sample
from ravenry.imaging.volume import Grid, Volume

LARGEST_ML = 700  # more than a hemisphere


def given_lesions(inputs: dict[str, Path], grid: Grid) -> np.ndarray | None:
    """The mask on a scan's grid, or None if there is none or it is empty, as a control's may be."""
    if not (path := inputs.get("lesion_mask")):
        return None
    image = read_image(path)
    # Masks come as 0 and 1, 0 and 255, labels or probabilities.
    marked = image.data > np.clip(np.nanmax(image.data) / 2, 0, 0.5)
    if not marked.any():
        return None
    if (millilitres := marked.sum() * image.grid.voxel_volume / 1000) > LARGEST_ML:
        raise UnusableScan(
            f"{path.name} marks {millilitres:,.0f} ml as lesion: a lesion mask must be 0 in sound "
            "tissue"
        )
    whole = Volume(np.ones(grid.shape, np.float32), grid.affine)
    if sample(whole, centres(image.grid, marked)).mean() < 0.5:
        raise UnusableScan(f"{path.name} does not lie on the scan: their headers place them apart")
    return resample(coarsen(image.with_data(marked), grid.spacing.min()), grid).data >= 0.5
