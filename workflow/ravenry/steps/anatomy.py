"""The anatomy step: a T1 scan in; its brain mask, corrected brain and tissue fractions out."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ravenry.anatomy.conform import conform
from ravenry.anatomy.segment import Segmentation, segment
from ravenry.anatomy.slices import WHITE, slice_views
from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.compiled import parallel_map, use_threads
from ravenry.imaging.io import orientation_warning, read_image, read_labels, write_image
from ravenry.imaging.sampling import centres, resample_labels, sample
from ravenry.imaging.template import load_template
from ravenry.imaging.volume import Grid, Volume, apply_affine
from ravenry.outputs.files import replacing
from ravenry.outputs.jobs import Record, ScanJob

# Images are stored as integers, which compress well: multiples of this, and 255ths for fractions.
INTENSITY_STEP = 1e-3
FRACTION_STEPS = 255
GIVEN_GM, GIVEN_WM = 2, 3  # their labels in a user's own image of tissues


def run(job: ScanJob) -> Record:
    use_threads(job.threads)
    template = load_template(job.layout.template)
    scan = read_image(job.inputs["t1w"])
    orientation, scan = scan.affine, conform(scan)
    mask, tissues = _given_images(job.inputs, scan.grid)
    result = segment(scan, template, mask)
    if tissues is not None:
        result = _with_tissues(result, scan.with_data(tissues))

    gm, wm = (
        np.rint(tissue.data * FRACTION_STEPS).astype(np.uint8) for tissue in (result.gm, result.wm)
    )
    wm = np.minimum(wm, FRACTION_STEPS - gm)
    csf = result.mask.data * np.uint8(FRACTION_STEPS) - gm - wm
    corrected = np.rint(np.minimum(result.corrected.data, 30) / INTENSITY_STEP).astype(np.int16)
    files = job.files
    outputs = [
        (files.brain_mask, result.mask.data, None),
        (files.corrected, corrected, INTENSITY_STEP),
        (files.probseg("GM"), gm, 1 / FRACTION_STEPS),
        (files.probseg("WM"), wm, 1 / FRACTION_STEPS),
        (files.probseg("CSF"), csf, 1 / FRACTION_STEPS),
    ]

    def write(path: Path, data: np.ndarray, step: float | None) -> None:
        whole = result.mask.with_data(data).pasted_into(scan.grid)
        write_image(path, whole.reoriented(orientation), step=step)

    parallel_map(lambda output: write(*output), outputs)
    white = np.median(sample(scan, centres(result.wm.grid, result.wm.data > 0.5)[:, ::20]))
    head = slice_views(
        template.grid, {"head": (scan, WHITE / white)}, partial(apply_affine, result.affine)
    )
    with replacing(files.head_slices) as path:
        np.savez_compressed(path, allow_pickle=False, **head)
    used = [name for name in ("t1w", "brain_mask", "tissues") if name in job.inputs]
    return {
        "affine": result.affine.tolist(),
        "stripped": result.stripped,
        "given": used,
        "qc": result.figures | {"voxel_mm": float(scan.grid.spacing.max())},
        "notes": [note for name in used if (note := orientation_warning(job.inputs[name]))],
    }


def _given_images(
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


def _with_tissues(result: Segmentation, labels: Volume) -> Segmentation:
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
