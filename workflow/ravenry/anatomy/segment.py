"""From a head or a stripped brain to its mask, corrected intensities and tissue fractions."""

from dataclasses import dataclass

import numpy as np

from ravenry.anatomy.bias import BiasModel, bias_at
from ravenry.anatomy.brain_mask import (
    CERTAIN_MM,
    REACH_MM,
    brain_share,
    brain_tissue,
    cortex_share,
    intracranial,
    without_skull,
)
from ravenry.anatomy.cavity import cavity_depth
from ravenry.anatomy.faults import fault_figures
from ravenry.anatomy.lesions import islands, white_share
from ravenry.anatomy.tissues import Intensities, as_dark_as_cortex, classify, estimate
from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.filters import MAD_TO_SD, coarsen, denoise, dilate, erode
from ravenry.imaging.sampling import as_volume, centres, interleave, sample
from ravenry.imaging.template import Template
from ravenry.imaging.trilinear import LANES
from ravenry.imaging.volume import Box, Grid, Volume, apply_affine
from ravenry.registration.affine import align
from ravenry.registration.rough import rough_warp
from ravenry.registration.transform import Warp

LEAST_FIT = 0.27  # a lower correlation with the template means that no T1 brain was found
ESTIMATION_MM = 2.0  # the voxel size at which the pose, bias and intensities are estimated
DENOISING = 4.0  # neighbours within this many noise deviations are averaged
SCALP_MM = (4.0, 16.0)  # the skull and scalp lie between these distances from the brain
OUTLINE_MM = 4.0  # how far a whole brain's outline may lie inside the affinely placed template's


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A scan's volumes, cropped to the brain. `affine` takes template points to scan points.

    `corrected` is free of bias, with white matter at 1. `stripped` says whether the scan came
    without its skull. If not, `cavity` is the distance in mm inside the skull, on a coarse grid.
    `figures` are values for quality control.
    """

    mask: Volume
    corrected: Volume
    gm: Volume
    wm: Volume
    affine: np.ndarray
    stripped: bool
    figures: dict[str, float]
    cavity: Volume | None = None


def segment(
    scan: Volume,
    template: Template,
    mask: np.ndarray | None = None,
    lesions: np.ndarray | None = None,
) -> Segmentation:
    """Segment a conformed scan. A user's own brain mask and lesion mask are on its grid."""
    # Work along the scan's voxel axes, so that an oblique header gives the same result.
    pose = scan.affine.copy()
    pose[:3, :3] = scan.grid.axes
    scan = Volume(
        scan.data if mask is None else scan.data * mask, np.linalg.solve(pose, scan.affine)
    )
    small = coarsen(scan, ESTIMATION_MM)
    affine = _checked_affine(small, template)
    ignored = None if lesions is None else coarsen(scan.with_data(lesions), ESTIMATION_MM)
    warp = rough_warp(small, template, affine, ignored)
    box = _box_around(warp, template, scan.grid, mask)
    whole, scan = scan, scan.crop(box)
    marked = np.zeros(scan.grid.shape, bool) if lesions is None else lesions[box]
    layers = (template.gm, template.wm, template.nuclei, template.depth)
    stack = template.gm.with_data(interleave([layer.data for layer in layers]))
    inverse = warp.inverse(scan.grid, 4.0)
    priors = inverse.pull(stack, scan.grid, extend=True).data
    del stack
    depth = np.ascontiguousarray(priors[..., 3])

    def priors_in(voxels: np.ndarray) -> np.ndarray:
        return priors.reshape(-1, LANES).take(np.flatnonzero(voxels), axis=0)

    noise = _noise(scan.data, priors[..., 1] > 0.9)
    clean = denoise(scan.data, DENOISING * noise)
    some = _subsample_mask(ESTIMATION_MM, scan.grid) & (depth > 0) & (scan.data > 0) & ~marked
    model = BiasModel(centres(scan.grid, some), np.linalg.inv(affine))
    log_bias, intensities = estimate(clean[some], priors_in(some), model)
    near = depth > -REACH_MM if mask is None else mask[box]
    correction = as_volume(1 / bias_at(log_bias, centres(scan.grid, near)), scan.grid, near)
    clean *= correction.data

    if mask is None:
        tissue = brain_tissue(scan.with_data(clean), depth, intensities) & near
        inside = intracranial(scan.with_data(tissue), depth) & near & _not_removed(scan, depth)
        tissue &= inside
    else:
        tissue = inside = near
    places = inverse(centres(scan.grid, tissue))
    values = without_skull(clean, intensities)[tissue]
    fractions = _fractions(values, priors_in(tissue), places, intensities, template)
    placed = Grid(scan.grid.shape, pose @ scan.affine)
    gm, wm = (as_volume(fraction, placed, tissue) for fraction in fractions[:2])
    # Take out dura and sinuses, and then lesions.
    share = brain_share(wm, priors[..., 0] + priors[..., 1])
    meninges = sample(template.meninges, places, extend=True)
    del places, values, fractions
    cortex = cortex_share(scan.with_data(clean), tissue & (share > 0.9), intensities)[tissue]
    share[tissue] *= 1 - meninges * (1 - cortex)
    gm.data[:] *= share
    wm.data[:] *= share
    holes, marked = islands(gm, wm.data, priors[..., 2]), marked & inside
    wm.data[holes] += gm.data[holes]
    wm.data[marked] = white_share(clean[marked], intensities)
    gm.data[holes | marked] = 0
    bias = bias_at(log_bias, model.points)
    stripped = mask is not None or _is_stripped(small, warp, template)
    cavity = None
    if not stripped:
        shading = bias_at(log_bias, centres(small.grid)).reshape(small.grid.shape)
        found = cavity_depth(small.with_data(small.data / shading), intensities.csf, warp, template)
        cavity = Volume(found.data, pose @ found.affine)
    figures = {
        "noise": noise / float(np.median(bias)),
        "contrast": 1 - intensities.gm,
        "shading": float(np.divide(*np.percentile(bias, [99, 1]))),
        "out_of_view": _share_cut_off(small, affine, template, stripped),
    }
    return Segmentation(
        mask=Volume(inside, placed.affine),
        corrected=Volume(scan.data * correction.data * inside, placed.affine),
        gm=gm,
        wm=wm,
        affine=pose @ affine,
        stripped=stripped,
        figures=figures | fault_figures(whole, warp, template, stripped),
        cavity=cavity,
    )


def _fractions(
    values: np.ndarray,
    priors: np.ndarray,
    places: np.ndarray,
    intensities: Intensities,
    template: Template,
) -> np.ndarray:
    """As `classify`, for voxels that lie at `places` (3, n) in the template."""
    for structure in (template.caudate, template.hippocampus):
        values = as_dark_as_cortex(values, sample(structure, places), intensities)
    return classify(values, priors, intensities, sample(template.interior, places))


def _checked_affine(scan: Volume, template: Template) -> np.ndarray:
    """The affine from the template to the scan. Raises UnusableScan if no brain fits."""
    alignment = align(scan, template)
    if alignment.wrongly_oriented:
        raise UnusableScan(
            "its header has the wrong orientation: the brain fits the template only when turned "
            "upside down, back to front or on its face, so left and right are in doubt"
        )
    fit = min(alignment.fit, alignment.inner_fit)
    if fit < LEAST_FIT:
        raise UnusableScan(
            f"no brain with T1 contrast was found (correlation {fit:.2f} with the "
            "template): it may be a T2, a FLAIR or another kind of image, or have wrong voxel sizes"
        )
    return alignment.affine


def _box_around(warp: Warp, template: Template, grid: Grid, mask: np.ndarray | None) -> Box:
    """The scan's voxels that may be brain."""
    depth = coarsen(template.depth, 4.0)
    points = warp(centres(depth.grid, depth.data > -REACH_MM - 4))
    if mask is not None:
        points = np.hstack([points, centres(grid, mask)])
    return grid.box_around(points)


def _subsample_mask(spacing: float, grid: Grid) -> np.ndarray:
    """A mask of regularly spaced voxels, about `spacing` mm apart."""
    chosen = np.zeros(grid.shape, bool)
    strides = np.maximum(spacing / grid.spacing + 0.47, 1).astype(int)
    chosen[:: strides[0], :: strides[1], :: strides[2]] = True
    return chosen


def _noise(data: np.ndarray, white: np.ndarray) -> float:
    """The standard deviation, from neighbouring voxels of white matter along the noisiest axis."""
    voxels = np.flatnonzero(white[:-1, :-1, :-1] & white[1:, 1:, 1:] & (data[1:, 1:, 1:] > 0))
    if not voxels.size:
        raise UnusableScan("too little of the brain is in the image or its mask")
    here = np.array(
        np.unravel_index(voxels[:: voxels.size // 50_000 + 1], np.subtract(data.shape, 1))
    )
    steps = [data[tuple(here + axis[:, None])] - data[tuple(here)] for axis in np.eye(3, dtype=int)]
    return max(float(np.median(np.abs(steps), axis=1).max() * MAD_TO_SD / np.sqrt(2)), 1e-3)


def _not_removed(scan: Volume, depth: np.ndarray) -> np.ndarray:
    """All but what skull stripping has set to zero. Small gaps are dark CSF."""
    spacing = scan.grid.spacing
    return erode(dilate(scan.data > 0, 2.0, spacing), 2.0, spacing) | (depth > CERTAIN_MM)


def _share_cut_off(scan: Volume, affine: np.ndarray, template: Template, stripped: bool) -> float:
    """The share of the brain beyond the image, or in the zeros that it has been padded with."""
    seen = dilate(scan.data > 0, OUTLINE_MM, scan.grid.spacing)
    if not stripped:
        seen = erode(seen, OUTLINE_MM, scan.grid.spacing)
    # The warp would squeeze the template into whatever the image shows, so use only the affine.
    brain = apply_affine(
        affine, centres(template.grid.at(4.0), coarsen(template.mask, 4.0).data > 0.5)
    )
    return float(np.mean(sample(scan.with_data(seen), brain) < 0.5))


def _is_stripped(scan: Volume, warp: Warp, template: Template) -> bool:
    """Whether the place of the skull and scalp is dark."""
    depth = coarsen(template.depth, 4.0)
    around = (depth.data < -SCALP_MM[0]) & (depth.data > -SCALP_MM[1])
    return bool(np.mean(sample(scan, warp(centres(depth.grid, around))) > 0.15) < 0.15)
