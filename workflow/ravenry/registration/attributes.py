"""HAMMER's attribute vectors: what tells a voxel from others of the same intensity.

After Shen and Davatzikos, "HAMMER: hierarchical attribute matching mechanism for elastic
registration". Tissue labels are fractions here, so every attribute varies smoothly with position.
"""

from dataclasses import dataclass, replace

import numpy as np

from ravenry.imaging.compiled import parallel_map
from ravenry.imaging.filters import convolve, gaussian_taps, smooth_voxels
from ravenry.imaging.rebin import rebin
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Grid, Volume

# The neighbourhood of the moments, in voxels of the level: a Gaussian stands for HAMMER's sphere.
MOMENT_SIGMA = 1.5
EDGE_TYPES = (("wm", "gm"), ("gm", "csf"), ("wm", "csf"))


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A brain on one grid: intensity, 1 in white matter, and the fraction of each tissue."""

    grid: Grid
    intensity: np.ndarray
    gm: np.ndarray
    wm: np.ndarray
    csf: np.ndarray

    @classmethod
    def of(cls, template: Template) -> Anatomy:
        layers = (template.t1, template.gm, template.wm, template.csf)
        return cls(template.grid, *(layer.data for layer in layers))

    @property
    def layers(self) -> tuple[np.ndarray, ...]:
        return self.intensity, self.gm, self.wm, self.csf

    @property
    def brain(self) -> np.ndarray:
        return self.gm + self.wm + self.csf > 0.5

    def sharpened(self, power: float) -> Anatomy:
        """The same, with GM and WM pushed towards 0 and 1."""
        if power == 1:
            return self
        mixed = np.flatnonzero((self.gm > 0) | (self.wm > 0))
        grey, white = self.gm.take(mixed), self.wm.take(mixed)
        raised = np.stack([grey, white, np.maximum(1 - grey - white, 0)]) ** np.float32(power)
        gm, wm = np.zeros_like(self.gm), np.zeros_like(self.wm)
        gm.ravel()[mixed], wm.ravel()[mixed] = raised[:2] / raised.sum(axis=0)
        return replace(self, gm=gm, wm=wm)

    def filled(self, share: np.ndarray, other: Anatomy) -> Anatomy:
        """The same, with this share of each voxel taken from another brain on its grid."""
        pairs = zip(self.layers, other.layers, strict=True)
        return Anatomy(self.grid, *(own + share * (theirs - own) for own, theirs in pairs))

    def on(self, grid: Grid) -> Anatomy:
        volumes = [Volume(layer, self.grid.affine) for layer in self.layers]
        return Anatomy(grid, *parallel_map(lambda volume: rebin(volume, grid).data, volumes))


def edge_types(anatomy: Anatomy) -> list[np.ndarray]:
    """For each pair of tissues in `EDGE_TYPES`, how far they meet at each voxel, from 0 to 1."""
    near = {name: smooth_voxels(getattr(anatomy, name), 0.5) for name in ("gm", "wm", "csf")}
    return [4 * near[one] * near[other] for one, other in EDGE_TYPES]


def moment_invariants(tissue: np.ndarray) -> list[np.ndarray]:
    """Four figures of the tissue around each voxel that turning the head does not change.

    They are the zeroth moment, and the trace, the sum of the principal minors and the determinant
    of the second moments. All are 1 inside solid tissue and 0 far from it.
    """
    weight = gaussian_taps(MOMENT_SIGMA)
    offset = np.arange(len(weight)) - len(weight) // 2
    offset = offset / np.sqrt(weight @ offset**2)

    def moment(*powers: int) -> np.ndarray:
        return convolve(tissue, [weight * offset**power for power in powers])

    xx, yy, zz = moment(2, 0, 0), moment(0, 2, 0), moment(0, 0, 2)
    xy, xz, yz = moment(1, 1, 0), moment(1, 0, 1), moment(0, 1, 1)
    minor = yy * zz - yz * yz
    minors = minor + xx * (yy + zz) - xy * xy - xz * xz
    determinant = xx * minor - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    return [moment(0, 0, 0), (xx + yy + zz) / 3, minors / 3, determinant]


def distinctiveness(anatomy: Anatomy) -> np.ndarray:
    """High at gyral crowns, sulcal roots and ventricle borders, and 0 inside a tissue.

    These are edges of white matter with unusually little or much of it around, or beside CSF.
    """
    cortex, _, ventricles = edge_types(anatomy)
    around = smooth_voxels(anatomy.wm, MOMENT_SIGMA)
    return cortex * (0.1 + np.abs(around - 0.5)) + ventricles
