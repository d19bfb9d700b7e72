"""The anatomy step: a T1 scan in; its brain mask, corrected brain and tissue fractions out."""

from pathlib import Path

import numpy as np

from ravenry.anatomy.cavity import cavity_share
from ravenry.anatomy.conform import conform
from ravenry.anatomy.repairs import repair
from ravenry.anatomy.segment import Segmentation, segment
from ravenry.anatomy.slices import WHITE, head_views
from ravenry.imaging.compiled import parallel_map, use_threads
from ravenry.imaging.io import orientation_warning, read_image, write_image
from ravenry.imaging.itk import to_itk_world
from ravenry.imaging.sampling import centres, sample
from ravenry.imaging.template import load_template
from ravenry.imaging.volume import Volume
from ravenry.outputs.files import replacing
from ravenry.outputs.jobs import Record, ScanJob
from ravenry.steps.lesion_mask import given_lesions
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
    result = segment(scan, template, mask, given_lesions(job.inputs, scan.grid))
    if tissues is not None:
        result = with_tissues(result, scan.with_data(tissues), scan if mask is None else None)

    gm, wm = (
        np.rint(tissue.data * FRACTION_STEPS).astype(np.uint8) for tissue in (result.gm, result.wm)
    )
    wm = np.minimum(wm, FRACTION_STEPS - gm)
    csf = _csf(result, result.gm.with_data(gm + wm).pasted_into(scan.grid))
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
        cropped = data.shape != scan.grid.shape
        whole = (
            result.mask.with_data(data).pasted_into(scan.grid) if cropped else scan.with_data(data)
        )
        write_image(path, whole.reoriented(orientation), step=step, to_itk=to_itk)

    parallel_map(lambda output: write(*output), outputs)
    white = np.median(sample(scan, centres(result.wm.grid, result.wm.data > 0.5)[:, ::20]))
    head = head_views(template, scan, result.mask, WHITE / white, result.affine)
    with replacing(files.head_slices) as path:
        np.savez_compressed(path, allow_pickle=False, **head)
    used = [name for name in ("t1w", "brain_mask", "tissues", "lesion_mask") if name in job.inputs]
    notes += [note for name in used if (note := orientation_warning(job.inputs[name]))]
    return {
        "affine": result.affine.tolist(),
        "to_itk": to_itk.tolist(),
        "stripped": result.stripped,
        "given": used,
        "qc": result.figures | {"voxel_mm": float(scan.grid.spacing.max())},
        "notes": notes,
    }


def _csf(result: Segmentation, tissue: Volume) -> np.ndarray:
    """What `tissue`, in 255ths on the whole scan, leaves of the cavity, or else of the mask."""
    share = cavity_share(result.cavity, result.mask, tissue.grid) if result.cavity else result.mask
    steps = np.rint(share.data * np.float32(FRACTION_STEPS)).astype(np.uint8)
    whole = share.with_data(steps).pasted_into(tissue.grid).data
    return np.maximum(whole, tissue.data) - tissue.data
