"""Features for diffuse effects: the maps in coarse cells, each joined with its mirror image.

Age, sex and most diseases change both hemispheres alike, while the hemispheres' folds differ. So
the mean of the two sides keeps the effect and has less noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ravenry.imaging.rebin import rebin
from ravenry.imaging.volume import Grid, Volume, move, upright_grid

CELL_MM = 8.0
LEAST_FILLED = 0.05  # of a cell, by the brain


@dataclass(frozen=True, eq=False)
class BilateralCells:
    """`grid` is symmetric about the brain's midline, and `kept` marks cells of its left half.

    A tissue has two features a cell: all its densities, then its shares of the three tissues. The
    density follows the brain's local size, and the share is free of it.
    """

    grid: Grid
    kept: np.ndarray

    @classmethod
    def of(cls, brain: Volume) -> BilateralCells:
        points = move(brain.affine, np.array(np.nonzero(brain.data), float))
        midline = points[0].mean()
        reach = np.ceil(np.abs(points[0] - midline).max() / CELL_MM) * CELL_MM
        corners = np.stack([points.min(axis=1), points.max(axis=1)], axis=1)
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


def _folded(cells: np.ndarray) -> np.ndarray:
    return (cells + cells[::-1])[: len(cells) // 2] / 2
