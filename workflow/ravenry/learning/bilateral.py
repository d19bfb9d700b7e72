"""Features for diffuse effects: the maps in coarse cells, each joined with its mirror image.

Age, sex and most diseases change both hemispheres alike, while the hemispheres' folds differ. So
the mean of the two sides keeps the effect and has less noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres, resample
from ravenry.imaging.volume import Grid, Volume, upright_grid

CELL_MM = 8.0
LEAST_FILLED = 0.05  # of a cell, by the brain
POOLING_CELLS = 1.0  # a Gaussian's σ


@dataclass(frozen=True, eq=False)
class BilateralCells:
    """`grid` is symmetric about the brain's midline, and `kept` marks cells of its left half.

    A tissue has two features a cell: all its densities, then its shares of the three tissues. The
    density follows the brain's local size, and the share is free of it.
    """

    grid: Grid
    kept: np.ndarray

    @classmethod
    def of(cls, brain: Volume) -> "BilateralCells":
        points = centres(brain.grid, brain.data > 0)
        midline = points[0].mean(dtype=float)
        reach = np.ceil(np.abs(points[0] - midline).max() / CELL_MM) * CELL_MM
        corners = np.stack([points.min(axis=1), points.max(axis=1)], axis=1).astype(float)
        corners[0] = midline - reach, midline + reach
        grid = upright_grid(corners, CELL_MM)
        return cls(grid, _folded(rebin(brain, grid).data) > LEAST_FILLED)

    @cached_property
    def size(self) -> int:
        """The number of features of one tissue."""
        return 2 * int(self.kept.sum())

    def features(self, maps: list[Volume]) -> np.ndarray:
        """(tissues, size) features of one scan's maps."""
        densities = np.stack([_folded(rebin(each, self.grid).data)[self.kept] for each in maps])
        return np.hstack([densities, densities / np.maximum(densities.sum(axis=0), LEAST_FILLED)])

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """A value for each feature of every tissue, averaged with those of the nearby cells."""
        rows = values.reshape(-1, self.size // 2)
        images = np.zeros((*self.kept.shape, len(rows)), np.float32)
        images[self.kept] = rows.T
        return (smooth_voxels(images, POOLING_CELLS)[self.kept].T / self._coverage).ravel()

    @cached_property
    def _coverage(self) -> np.ndarray:
        return smooth_voxels(self.kept, POOLING_CELLS)[self.kept]

    def maps(self, change: np.ndarray, usual: np.ndarray, grid: Grid) -> np.ndarray:
        """(tissues, x, y, z) changes of density on both sides, from a change of the features."""
        densities, shares = np.split(change, 2, axis=1)
        half = np.zeros((len(change), *self.kept.shape), np.float32)
        half[:, self.kept] = (densities + shares * usual[:, : self.size // 2].sum(axis=0)) / 2
        both = np.concatenate([half, half[:, ::-1]], axis=1)
        return np.stack([resample(Volume(each, self.grid.affine), grid).data for each in both])

    def mirrored(self, image: Volume) -> np.ndarray:
        mirror = np.diag([-1.0, 1, 1, 1])
        mirror[0, 3] = 2 * self.grid.corners()[0].mean()
        return resample(image, image.grid, mirror, extend=True).data


def _folded(cells: np.ndarray) -> np.ndarray:
    return (cells + cells[::-1])[: len(cells) // 2] / 2
