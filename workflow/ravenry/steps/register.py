"""The register step: a segmented scan in, its transform and the inverse out."""

import os

import numpy as np

from ravenry.cohort.terms import Settings
from ravenry.imaging.compiled import use_threads
from ravenry.imaging.filters import coarsen
from ravenry.imaging.sampling import interleave, resample
from ravenry.imaging.template import Template, load_template
from ravenry.imaging.volume import Grid, Volume
from ravenry.outputs.files import read_json
from ravenry.outputs.jobs import Record, ScanJob
from ravenry.registration import ants_engine, hammer
from ravenry.registration.ants_process import run_ants
from ravenry.registration.attributes import Anatomy
from ravenry.registration.pyramid import finest_spacing
from ravenry.registration.transform import Warp, write_warp
from ravenry.steps.lesion_mask import given_lesions
from ravenry.steps.segmented import read_segmented

INVERSE_MM = 1.0  # with its nodes this far apart, the inverse is right to within 0.1 mm
MOST_INVERSE_NODES = 12e6


def run(job: ScanJob) -> Record:
    use_threads(job.threads)
    chosen = job.settings["registration"]
    if chosen["engine"] == "ants" and not chosen["ants_python"]:  # conda has made its environment
        chosen["ants_python"] = os.fsdecode(job.layout.ants_python.read_bytes().removesuffix(b"\n"))
    template = load_template(job.layout.template)
    grid, layers = read_segmented(job.files)
    anatomy = read_json(job.files.record("anatomy"))
    marked = given_lesions(job.inputs, layers[0].grid)
    lesions = None if marked is None else layers[0].with_data(marked)
    warp = register(layers, template, np.array(anatomy["affine"]), job.settings, lesions)
    # Both directions are stored for ANTs. So they lead to where ANTs places the scan, and cover
    # whole images, since ANTs does not move a point beyond a field at all.
    to_itk = np.array(anatomy["to_itk"])
    warp, grid = warp.then(to_itk), Grid(grid.shape, to_itk @ grid.affine)
    write_warp(job.files.to_template, warp.covering(template.image_corners))
    write_warp(job.files.from_template, warp.inverse(grid, _inverse_spacing(grid, job.settings)))
    if chosen["engine"] != "ants":
        return {}
    # A job's record lists the libraries of its own process, and ANTsPy runs in another.
    return {"versions": {"antspyx": run_ants(chosen["ants_python"])}}


def register(
    layers: list[Volume],
    template: Template,
    affine: np.ndarray,
    settings: Settings,
    lesions: Volume | None = None,
) -> Warp:
    """The warp from the template to a scan's corrected brain, GM, WM and CSF, less `lesions`."""
    moving = aligned_anatomy(layers, template, affine, finest_spacing(settings["resolution"]))
    chosen = settings["registration"]
    if lesions:
        lesions = resample(coarsen(lesions, moving.grid.spacing[0]), moving.grid, affine)
    if chosen["engine"] == "ants":
        field = ants_engine.register(
            moving, template, chosen["smoothness"], chosen["ants_python"], lesions
        )
    else:
        field = hammer.register(moving, template, chosen["smoothness"], lesions=lesions)
    return Warp.after(affine, field)


def aligned_anatomy(
    layers: list[Volume], template: Template, affine: np.ndarray, spacing: float
) -> Anatomy:
    """The scan's layers through the affine, on the template's grid at this voxel size."""
    grid = template.grid.at(spacing)
    corrected, gm, wm, _ = (layer.data for layer in layers)
    # The template ends a little beyond its brain, so the CSF out to the skull is left out.
    csf = np.maximum((corrected > 0) - gm - wm, 0)
    stack = coarsen(layers[0].with_data(interleave([corrected, gm, wm, csf])), spacing)
    return Anatomy(grid, *np.moveaxis(resample(stack, grid, affine).data, -1, 0).copy())


def _inverse_spacing(scan: Grid, settings: Settings) -> float:
    affordable = (np.prod(scan.shape) * scan.voxel_volume / MOST_INVERSE_NODES) ** (1 / 3)
    return max(INVERSE_MM, finest_spacing(settings["resolution"]), float(affordable))
