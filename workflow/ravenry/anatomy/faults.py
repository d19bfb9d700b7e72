"""A figure for each fault that would give plausible but wrong measures. `quality` judges them."""

import numpy as np

from ravenry.anatomy.cut_off import cut_area
from ravenry.anatomy.infarcts import infarct
from ravenry.anatomy.inspection import Inspection, percentile
from ravenry.anatomy.missing_slices import slice_jump
from ravenry.anatomy.motion import motion
from ravenry.imaging.filters import smooth
from ravenry.imaging.sampling import centres
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume, apply_affine
from ravenry.registration.transform import Warp

CEILING = 0.998  # intensities within this share of the highest count as equal to it
VESSEL = 1.08  # times the brightest white matter. No tissue of a plain scan is this bright.
VESSEL_CONTRAST = 0.2  # over its surroundings, as a share of white matter
REAR_MM = -5.0  # along y, from the centre of the template's brain


def fault_figures(scan: Volume, warp: Warp, template: Template, stripped: bool) -> dict[str, float]:
    """The figures of a conformed scan, by their names in `quality.QC_METRICS`."""
    seen = Inspection.of(scan, warp, template)
    return {
        "capped": _capped_share(_own_voxels(seen, seen.depth > 4)),
        "grey_level": percentile(seen.inner_gm, 75),
        "enhancement": _enhancement(seen),
        "slice_jump": max(slice_jump(seen, axis) for axis in range(3)),
        "motion": motion(seen),
        "lesion": seen.millilitres(infarct(seen)),
        "cut_area": cut_area(seen, stripped),
    }


def _capped_share(values: np.ndarray) -> float:
    """The share of these intensities that are at their ceiling."""
    return float(np.mean(values >= CEILING * percentile(values, 99.9))) if values.size else 0.0


def _own_voxels(seen: Inspection, region: np.ndarray) -> np.ndarray:
    """A sample of the scan's own intensities in a region, which no averaging has changed."""
    indices = apply_affine(np.linalg.inv(seen.scan.affine), centres(seen.image.grid, region))
    data = seen.scan.data
    return data.take(np.ravel_multi_index(tuple(np.rint(indices).astype(int)), data.shape, "clip"))


def _enhancement(seen: Inspection) -> float:
    """Millilitres of bright veins and choroid plexus, inside the rear half of the brain.

    The front half has the large arteries, which inflowing blood makes bright in plain scans too.
    """
    image = seen.image
    bright = image.data > VESSEL * percentile(image.data[seen.wm > 0.8], 95)
    bright &= image.data - smooth(image, 4.0).data > VESSEL_CONTRAST
    bright &= (seen.depth > 6) & (seen.wm < 0.5)
    places = apply_affine(np.linalg.inv(seen.affine), centres(image.grid, bright))
    return seen.millilitres(places[1] < REAR_MM)
