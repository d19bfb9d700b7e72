"""The anatomy step: a T1 scan in; its brain mask, corrected brain and tissue fractions out."""

from pathlib import Path

import numpy as np

from ravenry.anatomy.conform import conform
from ravenry.anatomy.repairs import repair
from ravenry.anatomy.segment import segment
from ravenry.anatomy.slices import WHITE, head_views
from ravenry.imaging.compiled import parallel_map, use_threads
from ravenry.imaging.io import orientation_warning, read_image, write_image
from ravenry.imaging.itk import to_itk_world
from ravenry.imaging.sampling import centres, sample
from ravenry.imaging.template import load_template
from ravenry.outputs.files import replacing
from ravenry.outputs.jobs import Record, ScanJob
from ravenry.steps.precomputed import given_images, with_tissues

# Images are stored as integers, which compress well: multiples of this, and 255ths for fractions.
INTENSITY_STEP = 1e-3
FRACTION_STEPS = 255


def run(job: ScanJob) -> Record:
    use_threads(job.threads)
    template = load_template(job.layout.template)
    scan = read_image(job.inputs["t1w"])
    to_itk = to_itk_world(job.inputs["t1w"], scan.grid)
    scan, notes = repair(scan)
    orientation, scan = scan.affine, conform(scan)
    mask, tissues = given_images(job.inputs, scan.grid)
    result = segment(scan, template, mask)
    if tissues is not None:
        result = with_tissues(result, scan.with_data(tissues), scan if mask is None else None)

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
        write_image(path, whole.reoriented(orientation), step=step, to_itk=to_itk)

    parallel_map(lambda output: write(*output), outputs)
    white = np.median(sample(scan, centres(result.wm.grid, result.wm.data > 0.5)[:, ::20]))
    head = head_views(template, scan, result.mask, WHITE / white, result.affine)
    with replacing(files.head_slices) as path:
        np.savez_compressed(path, allow_pickle=False, **head)
    used = [name for name in ("t1w", "brain_mask", "tissues") if name in job.inputs]
    notes += [note for name in used if (note := orientation_warning(job.inputs[name]))]
    return {
        "affine": result.affine.tolist(),
        "to_itk": to_itk.tolist(),
        "stripped": result.stripped,
        "given": used,
        "qc": result.figures | {"voxel_mm": float(scan.grid.spacing.max())},
        "notes": notes,
    }
