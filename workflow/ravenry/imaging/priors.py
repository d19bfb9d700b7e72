"""The template's tissue priors, put right where an average T1 image misleads."""

import re

import numpy as np
from scipy import ndimage

from ravenry.cohort.errors import InputError
from ravenry.imaging.filters import coarsen, dilate, erode, smooth
from ravenry.imaging.sampling import centres, resample
from ravenry.imaging.template import Atlas
from ravenry.imaging.volume import Grid, Volume

# Intensity alone cannot tell these apart, and the template's own priors are half-hearted there.
NUCLEI = re.compile("thalamus|putamen|pallidum", re.IGNORECASE)
BRAINSTEM = re.compile("brain.?stem", re.IGNORECASE)
CAUDATE = re.compile("caudate", re.IGNORECASE)
HIPPOCAMPUS = re.compile("hippocampus", re.IGNORECASE)
LATERAL_VENTRICLE = re.compile("lateral.ventricle", re.IGNORECASE)
CEREBELLUM = re.compile("cerebell|verm(al|is)", re.IGNORECASE)
LANDMARKS = (NUCLEI, BRAINSTEM, CAUDATE, HIPPOCAMPUS, LATERAL_VENTRICLE, CEREBELLUM)
MENINGES_MM = 3.0  # how far the dura may lie inside the warped template's cortex
LINING_MM = 5.0  # how far from a ventricle's label its blurred wall reaches
# A person's grey matter is unlikely beyond the first distance from the warped template's, and is
# ruled out beyond the second. Sulci vary much more than ventricles and nuclei do.
SULCUS_ERROR_MM = (4.0, 7.0)
WALL_ERROR_MM = (0.5, 2.5)


def depth_in(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Each voxel's distance in mm from the mask's edge, negative outside."""
    # Taken at 2 mm, which is eight times faster; the smooth mask places the edge within a voxel.
    share = coarsen(smooth(Volume(mask, grid.affine), 1.0), 2.0)
    inside = share.data > 0.5
    steps = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    depth = np.where(np.abs(steps) > 1, 2 * steps - np.sign(steps), 3 * (share.data - 0.5))
    return resample(share.with_data(depth), grid, extend=True).data


def share_in(atlas: Atlas, pattern: re.Pattern) -> np.ndarray:
    """Each voxel's share in the regions whose names match."""
    return smooth(atlas.labels.with_data(atlas.inside(pattern)), 0.7).data


def tissue_priors(
    layers: dict[str, np.ndarray], mask: np.ndarray, atlas: Atlas
) -> dict[str, np.ndarray]:
    """The layers of a `Template` that describe its tissues, from its files' `t1`, `gm` and `wm`."""
    gm, wm = _fractions(layers, mask)
    nuclei, caudate, hippocampus = (
        share_in(atlas, name) for name in (NUCLEI, CAUDATE, HIPPOCAMPUS)
    )
    shift = wm * (nuclei + caudate + hippocampus) - gm * share_in(atlas, BRAINSTEM)
    gm, wm = gm + shift, wm - shift
    t1 = layers["t1"] * mask / np.median(layers["t1"][wm > 0.9])
    # Without a labelled caudate, it could not be told from the ventricle's wall.
    ventricles = atlas.inside(LATERAL_VENTRICLE) & caudate.any()
    if ventricles.any():
        # Where white matter blurs into CSF it is as bright as grey matter, and priors call it that.
        false = gm * _lining(ventricles, atlas)
        fluid = np.percentile(t1[ventricles], 25)
        gm, wm = gm - false, wm + false * np.clip((t1 - fluid) / (1 - fluid), 0, 1)
    return {
        "t1": t1,
        "gm": gm,
        "wm": wm,
        "csf": np.maximum(1 - gm - wm, 0) * mask,
        "nuclei": gm * nuclei,
        "caudate": caudate,
        "hippocampus": hippocampus,
        "interior": _interior(gm, wm, nuclei + caudate, ventricles, atlas),
    }


def meninges(depth: np.ndarray, atlas: Atlas) -> np.ndarray:
    """Where dura or a venous sinus may lie: around the brain, in the falx and in the tentorium."""
    grid = atlas.labels.grid
    cerebellum = atlas.inside(CEREBELLUM)
    cerebrum = (atlas.labels.data > 0) & ~cerebellum & ~atlas.inside(BRAINSTEM)
    below, above = (dilate(part, MENINGES_MM + 1, grid.spacing) for part in (cerebellum, cerebrum))
    x = centres(grid)[0].reshape(grid.shape)
    falx = (np.abs(x - x[depth > 0].mean()) < MENINGES_MM) & ~below
    central = dilate(
        atlas.inside(NUCLEI) | atlas.inside(HIPPOCAMPUS), 2 * MENINGES_MM, grid.spacing
    )
    return ((depth < MENINGES_MM) | falx | below & above) & ~central


def _fractions(layers: dict[str, np.ndarray], mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    for key in ("gm", "wm"):
        if layers[key][mask].mean() < 0.1 * layers[key].max() or not layers[key].any():
            raise InputError(f"template.{key} does not cover the brain of template.t1")
    # Priors come as fractions, percentages or bytes.
    gm, wm = layers["gm"] / layers["gm"].max(), layers["wm"] / layers["wm"].max()
    csf = layers["csf"] / layers["csf"].max() if "csf" in layers else np.maximum(1 - gm - wm, 0)
    total = np.maximum(gm + wm + csf, 1e-6)
    return gm / total * mask, wm / total * mask


def _lining(ventricles: np.ndarray, atlas: Atlas) -> np.ndarray:
    """Each voxel's share in the ventricles and their walls, short of any other region."""
    spacing = atlas.labels.grid.spacing
    named = dilate((atlas.labels.data > 0) & ~ventricles, 1.0, spacing)
    return smooth(atlas.labels.with_data(dilate(ventricles, LINING_MM, spacing) & ~named), 0.5).data


def _interior(
    gm: np.ndarray, wm: np.ndarray, nuclei: np.ndarray, ventricles: np.ndarray, atlas: Atlas
) -> np.ndarray:
    """From 0 to 1: how surely a place in the white matter or a ventricle holds no grey matter."""
    grid, brainstem = atlas.labels.grid, atlas.inside(BRAINSTEM)

    def grown(mask: np.ndarray, radius: float) -> np.ndarray:
        return dilate(mask, radius, grid.spacing)

    def soft(mask: np.ndarray, sigma: float) -> np.ndarray:
        return smooth(Volume(mask, grid.affine), sigma).data

    cortex = erode((gm > 0.5) & ~grown(nuclei > 0.5, 2.0), 1.0, grid.spacing)
    far = np.interp(-depth_in(cortex, grid), SULCUS_ERROR_MM, (0, 1))
    steady = soft(grown(ventricles | brainstem, LINING_MM), 1.5)
    clear = np.interp(-depth_in(gm > 0.5, grid), WALL_ERROR_MM, (0, 1))
    within = soft((wm > 0.3) | grown(ventricles, 3.0) | grown(brainstem, 1.5), 0.7)
    return (np.maximum(far, steady) * clear * within).astype(np.float32)
