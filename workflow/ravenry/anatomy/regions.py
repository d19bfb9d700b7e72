"""The atlas in a scan's space, and the volumes of its regions."""

from collections.abc import Sequence

import numpy as np

from ravenry.imaging.sampling import as_volume, centres, sample_labels
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume
from ravenry.registration.transform import Warp

# A region consists of each tissue that makes up this share of it in the template.
LEAST_SHARE = 0.25


def label_scan(tissues: Sequence[Volume], inverse: Warp, template: Template) -> Volume:
    """The atlas's labels on the grid of a scan's GM, WM and CSF fractions.

    A voxel keeps its label only if it is mostly a tissue of that region, so that the scan's own
    edges bound a structure where it has any, and lost tissue is not counted.
    """
    grid = tissues[0].grid
    inside = sum(tissue.data for tissue in tissues) > 0.5
    labels = sample_labels(template.atlas, inverse(centres(grid, inside)))
    labelled = template.atlas.data > 0
    regions = template.atlas.data[labelled]
    sizes = np.bincount(regions)
    belonging = np.zeros(len(labels), np.float32)
    for prior, tissue in zip((template.gm, template.wm, template.csf), tissues, strict=True):
        consists = np.bincount(regions, prior.data[labelled]) > LEAST_SHARE * sizes
        belonging += consists[np.maximum(labels, 0)] * tissue.data[inside]
    return as_volume(labels * (belonging > 0.5), grid, inside)


def region_volumes(labels: Volume, names: dict[int, str]) -> dict[str, float]:
    """The volume in mm³ of each named region."""
    counts = np.bincount(labels.data[labels.data > 0], minlength=max(names) + 1)
    return {name: float(counts[label] * labels.grid.voxel_volume) for label, name in names.items()}
