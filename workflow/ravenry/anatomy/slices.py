"""Three planes through the template, for the QC picture."""

from collections.abc import Callable, Iterator

import numpy as np

from ravenry.imaging.sampling import centres, sample
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Grid, Volume, apply_affine

# Each view's fixed axis, and its place as a share of the box: through the left hippocampus,
# through both, and through the deep nuclei.
VIEWS = {"sagittal": (0, 0.35), "coronal": (1, 0.49), "axial": (2, 0.52)}
MARGIN_MM = 8  # shows the skull
WHITE = 200  # the grey level of white matter
# The face is in front of and below these shares of the box, and this far from the brain.
FACE_FRONT, FACE_TOP, FACE_MM = 0.52, 0.5, 3.0


def slice_views(
    grid: Grid, layers: dict[str, tuple[Volume, float]], mapping: Callable = np.asarray
) -> dict[str, np.ndarray]:
    """Upright uint8 pictures, named `<view>_<layer>`, of the images at the three VIEWS.

    `layers` maps a name to an image and the factor that makes grey levels of its values. `mapping`
    takes template points to the images' world.
    """
    pictures = {}
    for view, plane in _planes(grid):
        points = mapping(centres(plane))
        for name, (image, gain) in layers.items():
            pictures[f"{view}_{name}"] = _picture(sample(image, points) * gain, plane)
    return pictures


def head_views(
    template: Template, head: Volume, mask: Volume, gain: float, affine: np.ndarray
) -> dict[str, np.ndarray]:
    """The pictures `<view>_head`. They get mailed, so the face is blank outside the brain mask."""
    pictures, grid = {}, template.grid
    for view, plane in _planes(grid):
        points = centres(plane)
        placed = apply_affine(affine, points)
        _, y, z = apply_affine(np.linalg.inv(grid.affine), points)
        face = (y > FACE_FRONT * grid.shape[1]) & (z < FACE_TOP * grid.shape[2])
        face &= sample(template.depth, points, extend=True) < -FACE_MM
        face &= sample(mask, placed) == 0
        pictures[f"{view}_head"] = _picture(sample(head, placed) * gain * ~face, plane)
    return pictures


def _planes(grid: Grid) -> Iterator[tuple[str, Grid]]:
    for view, (axis, share) in VIEWS.items():
        box = [slice(-MARGIN_MM, size + MARGIN_MM) for size in grid.shape]
        box[axis] = slice(int(share * grid.shape[axis]), int(share * grid.shape[axis]) + 1)
        yield view, grid.window(tuple(box))


def _picture(values: np.ndarray, plane: Grid) -> np.ndarray:
    return np.rot90(np.clip(values, 0, 255).reshape(plane.shape).squeeze()).astype(np.uint8)
