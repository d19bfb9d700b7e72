"""Three planes through the template, for the QC picture."""

from collections.abc import Callable

import numpy as np

from ravenry.imaging.sampling import centres, sample
from ravenry.imaging.volume import Grid, Volume

# Each view's fixed axis, and its place as a share of the box: through the left hippocampus,
# through both, and through the deep nuclei.
VIEWS = {"sagittal": (0, 0.35), "coronal": (1, 0.49), "axial": (2, 0.52)}
MARGIN_MM = 8  # shows the skull
WHITE = 200  # the grey level of white matter


def slice_views(
    grid: Grid, layers: dict[str, tuple[Volume, float]], mapping: Callable = np.asarray
) -> dict[str, np.ndarray]:
    """Upright uint8 pictures, named `<view>_<layer>`, of the images at the three VIEWS.

    `layers` maps a name to an image and the factor that makes grey levels of its values. `mapping`
    takes template points to the images' world.
    """
    pictures = {}
    for view, (axis, share) in VIEWS.items():
        box = [slice(-MARGIN_MM, size + MARGIN_MM) for size in grid.shape]
        box[axis] = slice(int(share * grid.shape[axis]), int(share * grid.shape[axis]) + 1)
        plane = grid.window(tuple(box))
        points = mapping(centres(plane))
        for name, (image, gain) in layers.items():
            values = sample(image, points).reshape(plane.shape).squeeze(axis)
            pictures[f"{view}_{name}"] = np.rot90(np.clip(values * gain, 0, 255)).astype(np.uint8)
    return pictures
