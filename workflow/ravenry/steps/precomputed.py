"""Reading a brain mask and tissues that another program made."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ravenry.anatomy.segment import Segmentation
from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.io import read_image, read_labels
from ravenry.imaging.sampling import resample_labels
from ravenry.imaging.volume import Grid, Volume

GIVEN_GM, GIVEN_WM = 2, 3  # their labels in a user's own image of tissues


def given_images(
    inputs: dict[str, Path], grid: Grid
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The user's own brain mask and tissue labels on the scan's grid. Tissues imply a mask."""
    mask = tissues = None
    if "tissues" in inputs:
        labels = read_labels(inputs["tissues"])
        present = set(np.unique(labels.data).tolist())
        if not {GIVEN_GM, GIVEN_WM} <= present <= {0, 1, GIVEN_GM, GIVEN_WM}:
            raise UnusableScan(
                f"{inputs['tissues'].name} must hold the labels 1 for CSF, 2 for GM and 3 for WM, "
                f"but has {len(present)} values from {min(present)} to {max(present)}"
            )
        tissues = _on_scan(labels, grid, inputs["tissues"])
        mask = tissues > 0
    if "brain_mask" in inputs:
        image = read_image(inputs["brain_mask"])
        # Masks come as 0 and 1, 0 and 255, labels or probabilities.
        inside = image.with_data(image.data > min(0.5, image.data.max() / 2))
        mask = _on_scan(inside, grid, inputs["brain_mask"]) > 0
    return mask, tissues


def _on_scan(labels: Volume, grid: Grid, path: Path) -> np.ndarray:
    resampled = resample_labels(labels, grid).data
    given = np.count_nonzero(labels.data) * labels.grid.voxel_volume
    if not given:
        raise UnusableScan(f"{path.name} is empty")
    if np.count_nonzero(resampled) * grid.voxel_volume < 0.95 * given:
        raise UnusableScan(f"{path.name} does not lie on the scan: their headers place them apart")
    return resampled


def with_tissues(result: Segmentation, labels: Volume) -> Segmentation:
    """The segmentation with the user's tissue labels in place of our fractions."""
    inside = resample_labels(labels, result.mask.grid).data * result.mask.data
    gm, wm = (inside == label for label in (GIVEN_GM, GIVEN_WM))
    corrected = result.corrected.data
    if not (gm.any() and wm.any() and corrected[gm].mean() < corrected[wm].mean()):
        raise UnusableScan(
            "the tissue labels do not match the scan: 2 must be grey matter and 3 the brighter "
            "white matter"
        )
    return replace(
        result,
        gm=result.gm.with_data(gm * np.float32(1)),
        wm=result.wm.with_data(wm * np.float32(1)),
    )
