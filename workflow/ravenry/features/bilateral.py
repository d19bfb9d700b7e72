"""Features for diffuse effects: the maps in coarse cells, each joined with its mirror image.

Age, sex and most diseases change both hemispheres alike, while the hemispheres' folds differ. So
the mean of the two sides keeps the effect and has less noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ravenry.imaging.rebin import rebin
from ravenry.imaging.volume import Grid, Volume, apply_affine, bounding_grid

CELL_MM = 8.0
LEAST_FILLED = 0.05  # a cell is kept if the brain fills more than this share of it


@dataclass(frozen=True, eq=False)
class BilateralCells:
    """Cubes of 8 mm, each averaged with its mirror image across the midline.

    `grid` is symmetric about the midline, and `kept` marks the cells of its left half that are in
    the brain. A tissue's features are its density in every kept cell, and then its share of the
    three tissues in every one. The density follows the brain's local size, and the share does not.
    """

    grid: Grid
    kept: np.ndarray

    @classmethod
    def of(cls, brain: Volume) -> BilateralCells:
        points = apply_affine(brain.affine, np.array(np.nonzero(brain.data), float))
        midline = points[0].mean()
        reach = np.ceil(np.abs(points[0] - midline).max() / CELL_MM) * CELL_MM
        corners = np.stack([points.min(axis=1), points.max(axis=1)], axis=1)
        corners[0] = midline - reach, midline + reach
        grid = bounding_grid(corners, CELL_MM)
        return cls(grid, _mean_of_sides(rebin(brain, grid).data) > LEAST_FILLED)

    @cached_property
    def size(self) -> int:
        """The number of features of one tissue."""
        return 2 * int(self.kept.sum())

    def features(self, maps: list[Volume]) -> np.ndarray:
        """(tissues, size) features of one scan's maps."""
        densities = np.stack(
            [_mean_of_sides(rebin(each, self.grid).data)[self.kept] for each in maps]
        )
        return np.hstack([densities, densities / np.maximum(densities.sum(axis=0), LEAST_FILLED)])


def _mean_of_sides(cells: np.ndarray) -> np.ndarray:
    return (cells + cells[::-1])[: len(cells) // 2] / 2
