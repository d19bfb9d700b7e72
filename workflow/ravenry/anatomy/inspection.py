"""A scan as the checks for faults see it: at 2 mm, free of shading, with the template's priors.

The checks use no tissue fractions, since a fault makes those wrong in ways that hide it.
"""

from dataclasses import dataclass

import numpy as np

from ravenry.imaging.filters import coarsen, smooth
from ravenry.imaging.sampling import centres, interleave, resample
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume, apply_affine
from ravenry.registration.transform import Warp

SPACING_MM = 2.0  # one size for all, so that a figure means the same in any scan
MARGIN_MM = 12.0
SHADING_MM = 14.0  # the width of the Gaussian that averages white matter
VENTRICLE_DEPTH_MM = 12.0


@dataclass(frozen=True, eq=False)
class Inspection:
    """`scan` is the conformed scan around the brain. All else is on the coarser grid of `image`.

    `image` has been divided by `shading`, which takes white matter to 1. `gm`, `wm`, `ventricles`
    and `depth` are the warped template's, and `gm` leaves out the pale nuclei. `affine` takes
    points, measured from the centre of the template's brain, to the scan, where that brain fills
    `brain_mm3`.
    """

    scan: Volume
    image: Volume
    shading: np.ndarray
    gm: np.ndarray
    wm: np.ndarray
    ventricles: np.ndarray
    depth: np.ndarray
    affine: np.ndarray
    brain_mm3: float

    @classmethod
    def of(cls, scan: Volume, warp: Warp, template: Template) -> Inspection:
        """`warp` takes template points to the scan's, and need only be rough."""
        layers = (template.gm, template.wm, template.nuclei, template.depth)
        stack = interleave([layer.data[::2, ::2, ::2] for layer in layers])
        priors = Volume(stack, template.grid.affine @ np.diag([2, 2, 2, 1]))
        brain = centres(priors.grid, stack[..., 3] > 0)
        around = centres(priors.grid, stack[..., 3] > -MARGIN_MM)[:, ::7]
        scan = scan.crop(scan.grid.box_around(warp(around)))
        small = coarsen(scan, SPACING_MM)
        pulled = warp.inverse(small.grid, 6.0).pull(priors, small.grid, extend=True).data
        gm, wm, nuclei, depth = np.moveaxis(pulled, -1, 0).copy()
        affine = warp.affine.copy()
        affine[:3, 3:] = apply_affine(warp.affine, brain.mean(axis=1, keepdims=True, dtype=float))
        ventricles = (gm + wm < 0.5) & (depth > VENTRICLE_DEPTH_MM)
        size = brain.shape[1] * priors.grid.voxel_volume * abs(float(np.linalg.det(affine)))
        shading = _shading(small, wm > 0.8)
        image = small.with_data(small.data / shading)
        return cls(scan, image, shading, gm - nuclei, wm, ventricles, depth, affine, size)

    @property
    def spacing(self) -> np.ndarray:
        return self.image.grid.spacing

    @property
    def inner_gm(self) -> np.ndarray:
        """The intensities where the template is sure of grey matter, away from the skull."""
        return self.image.data[(self.gm > 0.8) & (self.depth > 6) & (self.image.data > 0)]

    def tissue_threshold(self) -> float:
        """The intensity midway between CSF and grey matter."""
        csf = percentile(self.image.data[self.ventricles], 10)
        return (csf + percentile(self.inner_gm, 50)) / 2

    def millilitres(self, voxels: np.ndarray) -> float:
        return float(np.count_nonzero(voxels) * self.image.grid.voxel_volume / 1000)


def percentile(values: np.ndarray, rank: float) -> float:
    """As numpy's, but 0 of no values, as where the image lacks that part of the brain."""
    return float(np.percentile(values, rank)) if values.size else 0.0


def _shading(image: Volume, white: np.ndarray) -> np.ndarray:
    """The local mean of the image's white matter. A second pass leaves out lesions."""
    data = image.data
    sound = white & (data > percentile(data[white & (data > 0)], 50) / 2)
    for _ in range(2):
        sums = smooth(coarsen(image.with_data(interleave([data * sound, sound])), 8.0), SHADING_MM)
        total, weight = sums.data[..., 0], sums.data[..., 1]
        # Far from any white matter, the level falls back to that of the whole brain.
        level = (total + 1e-4 * total.mean()) / (weight + 1e-4 * weight.mean() + 1e-20)
        shading = resample(sums.with_data(np.maximum(level, 1e-3)), image.grid, extend=True).data
        sound = white & (data > 0.85 * shading) & (data < 1.25 * shading)
    return shading
