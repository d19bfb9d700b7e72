"""Reading a brain mask and tissues that another program made."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ravenry.anatomy.segment import Segmentation
from ravenry.anatomy.tissue_labels import GM, WM, from_freesurfer, in_our_order, is_freesurfer
from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.io import read_image, read_labels
from ravenry.imaging.sampling import resample, resample_labels
from ravenry.imaging.volume import Grid, Volume


def given_images(
    inputs: dict[str, Path], grid: Grid
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The user's own brain mask and tissue labels on the scan's grid.

    Three tissues imply a mask. FreeSurfer's labels do not, since they leave out the sulci's CSF.
    """
    mask = tissues = None
    if "tissues" in inputs:
        labels = read_labels(path := inputs["tissues"])
        present = set(np.unique(labels.data).tolist())
        if aseg := is_freesurfer(present):
            labels = labels.with_data(from_freesurfer(labels.data, present, path.name))
        elif not {GM, WM} <= present <= {0, 1, 2, 3}:
            raise UnusableScan(
                f"{path.name} must hold the labels 1 to 3 for the three tissues, or FreeSurfer's "
                f"aseg, but has {len(present)} values from {min(present)} to {max(present)}"
            )
        tissues = _on_scan(labels, grid, path)
        mask = None if aseg else tissues > 0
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


def with_tissues(result: Segmentation, labels: Volume, scan: Volume | None = None) -> Segmentation:
    """The segmentation with the user's tissue labels in place of our fractions.

    Give the `scan` where the brain mask is ours. The mask then grows to hold all labelled voxels.
    """
    given = resample_labels(labels, result.mask.grid).data
    if scan is not None:
        result = _widened(result, given > 0, resample(scan, result.mask.grid).data)
    tissues = in_our_order(given * result.mask.data, result.corrected.data)
    gm, wm = (result.gm.with_data((tissues == label) * np.float32(1)) for label in (GM, WM))
    return replace(result, gm=gm, wm=wm)


def _widened(result: Segmentation, brain: np.ndarray, scan: np.ndarray) -> Segmentation:
    """The few voxels that are added get the brain's average correction of intensity."""
    mask, corrected = result.mask.data, result.corrected.data
    added = scan * (brain & ~mask) * (corrected[mask].mean() / scan[mask].mean())
    return replace(
        result,
        mask=result.mask.with_data(mask | brain),
        corrected=result.corrected.with_data(corrected + added),
    )
