"""The grid and the wavelets on which a cohort's RAVENS maps are analysed."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ravenry.cohort.terms import Settings
from ravenry.features.bilateral import BilateralCells
from ravenry.features.wavelets import WaveletBasis
from ravenry.imaging.rebin import rebin
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Grid, Volume
from ravenry.outputs.layout import TISSUES

COARSE_VOXEL = 8.0  # mm: the "coarse" coefficients hold a map at this voxel size
REGION_SIDE = 40.0  # mm, of the cubes in which the KFDA test looks for a local difference


@dataclass(frozen=True)
class FeatureSpace:
    """Turns RAVENS maps into features and back.

    A scan's features have a row for each tissue: the map's coefficients in the wavelet basis, and
    then the features of the bilateral cells.
    """

    grid: Grid
    basis: WaveletBasis
    bilateral: BilateralCells

    @classmethod
    def of(cls, template: Template, settings: Settings) -> FeatureSpace:
        features = settings["features"]
        grid = template.grid.at(max(features["resolution"], settings["resolution"]))
        brain = Volume(np.asarray(template.mask.data, np.float32), template.mask.affine)
        brain = rebin(brain, grid)
        basis = WaveletBasis(brain.data > 1e-3, features["wavelet"], features["levels"])
        return cls(grid, basis, BilateralCells.of(brain))

    @property
    def voxel_size(self) -> float:
        return float(np.mean(self.grid.spacing))

    @property
    def coarse_count(self) -> int:
        """How many of a tissue's leading coefficients hold its map in voxels of about 8 mm."""
        return self.basis.coarser_than(max(round(np.log2(COARSE_VOXEL / self.voxel_size)), 0))

    def coarse_regions(self) -> np.ndarray:
        """The number of the cube that each coarse coefficient lies in, tissue after tissue."""
        positions = self.basis.positions()[:, : self.coarse_count] * self.voxel_size
        cubes = np.unique(positions // REGION_SIDE, axis=1, return_inverse=True)[1]
        return np.tile(cubes.ravel(), len(TISSUES))

    def features(self, maps: Iterable[Volume]) -> np.ndarray:
        """The features of one scan's RAVENS maps, in the order of TISSUES."""
        inside = [rebin(volume, self.grid).data * self.basis.mask for volume in maps]
        bilateral = self.bilateral.features([Volume(each, self.grid.affine) for each in inside])
        return np.hstack([np.stack([self.basis.forward(each) for each in inside]), bilateral])

    def map(self, row: np.ndarray) -> np.ndarray:
        """One tissue's map on `grid`, from the wavelets among its features."""
        return self.basis.inverse(row[: self.basis.size])

    def maps(self, features: np.ndarray) -> np.ndarray:
        """(tissues, x, y, z) maps on `grid`, from features."""
        return np.stack([self.map(row) for row in features.reshape(len(TISSUES), -1)])
