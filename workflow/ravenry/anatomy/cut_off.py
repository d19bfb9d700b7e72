"""Finding where a little of the brain is cut off, by the flat face that the cut leaves.

A few millimetres are too small a share of the brain to show against the template's outline.
"""

from itertools import product

import numpy as np

from ravenry.anatomy.inspection import Inspection
from ravenry.imaging.filters import dilate
from ravenry.imaging.sampling import centres, resample
from ravenry.imaging.volume import Volume, bounding_grid

SLAB_MM = 4.0  # a face is looked for in this much tissue beside the image's edge or its zeros
# Resampling tilts a cut. These slopes, of up to 30°, are tried for the top of the brain.
SLOPES = np.linspace(-0.6, 0.6, 21)
LIKELY_TILTS = 5  # the fullest slab is not always the one along a stripped brain's cut
STEP_MM = 1.0  # between the planes in which the tissue's area is measured
EDGE_MM = 2.0  # interpolation may spread a cut over this distance
# The last of a whole brain's thick slices is a flat face too, of this area for its thickness.
THICK_MM, THICK_CM2_PER_MM = 2.5, 2.5
SPECK_CM2 = 0.5
SAMPLED_POINTS = 10_000


def cut_area(seen: Inspection, stripped: bool) -> float:
    """The largest flat face, in cm², at which the brain meets the image's edge or its zeros."""
    image, spacing = seen.image, seen.spacing
    unseen = np.pad(image.data == 0, 1, constant_values=True)
    exposed = dilate(unseen, max(SLAB_MM, spacing.max()), spacing)[1:-1, 1:-1, 1:-1]
    threshold, brain = seen.tissue_threshold(), seen.depth > -1
    points = centres(image.grid, exposed & brain & (image.data > threshold))
    if not points.size:
        return 0.0
    tilted = seen.affine[:3, :3] @ np.array([(*slope, 1) for slope in product(SLOPES, SLOPES)]).T
    sides = np.c_[image.grid.axes, -image.grid.axes]
    normals = np.c_[sides, tilted / np.linalg.norm(tilted, axis=0)].T.astype(np.float32)
    stride = points.shape[1] // SAMPLED_POINTS + 1
    heights = normals @ points[:, ::stride]
    counts = stride * (heights > heights.max(axis=1, keepdims=True) - SLAB_MM + 0.1).sum(axis=1)
    if not stripped:
        return float(counts.max() * image.grid.voxel_volume / SLAB_MM / 100)
    least = image.with_data(np.where(brain, threshold * seen.shading, 10))
    likely = (*sides.T, *normals[6 + np.argsort(-counts[6:])[:LIKELY_TILTS]])
    return max(_stripped_face(seen.scan, least, points, normal) for normal in likely)


def _stripped_face(scan: Volume, least: Volume, points: np.ndarray, normal: np.ndarray) -> float:
    """The area with which tissue, brighter than `least`, begins at the points' far end.

    A stripped brain meets zeros all round. But where it is whole, its area grows steadily from 0.
    """
    heights = normal @ points
    last = points[:, heights > heights.max() - 2 * SLAB_MM]
    edge = max(EDGE_MM, float(np.abs(normal @ scan.affine[:3, :3]).max()))
    reach = (edge + SLAB_MM) * normal[:, None]
    axes = np.c_[np.linalg.svd(normal[None])[2][1:].T, normal]
    grid = bounding_grid(np.c_[last - reach, last + reach], STEP_MM, axes)
    grid = grid.at(np.array([2.0, 2.0, STEP_MM]))
    tissue = resample(scan, grid).data > resample(least, grid, extend=True).data
    areas = tissue.sum(axis=(0, 1)) * grid.voxel_volume / STEP_MM / 100
    if areas[-1] > SPECK_CM2 or areas.max() <= SPECK_CM2:
        return 0.0
    planes = round(edge / STEP_MM)
    end = np.flatnonzero(areas > SPECK_CM2)[-1] + 1
    face, deeper = (areas[max(end - n * planes, 0)] for n in (1, 2))
    allowance = THICK_CM2_PER_MM * edge if edge > THICK_MM else 0
    return float(max(2 * face - deeper - allowance, 0))
