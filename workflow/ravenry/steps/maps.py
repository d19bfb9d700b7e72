"""Writing maps and finding their peaks, for the prediction and the voxelwise step."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ravenry.features.space import FeatureSpace
from ravenry.imaging.io import write_image
from ravenry.imaging.template import load_atlas, load_template
from ravenry.imaging.volume import Volume
from ravenry.inference.peaks import RegionNames, find_peaks
from ravenry.outputs.jobs import Study


@dataclass(frozen=True)
class AnalysisGrid:
    """The grid on which the cohort's maps are analysed, and the names of its regions."""

    space: FeatureSpace
    names: RegionNames

    @classmethod
    def of(cls, study: Study) -> AnalysisGrid:
        folder = study.layout.template
        space = FeatureSpace.of(load_template(folder), study.settings)
        return cls(space, RegionNames(load_atlas(folder)))

    def volume(self, data: np.ndarray) -> Volume:
        return Volume(data.astype(np.float32), self.space.grid.affine)

    def write(self, path: Path, data: np.ndarray) -> None:
        write_image(path, self.volume(data))

    def write_mask(self, path: Path, mask: np.ndarray) -> None:
        write_image(path, Volume(mask, self.space.grid.affine))

    def peaks(self, heights: np.ndarray, fluid: bool | np.ndarray) -> tuple[Any, pd.DataFrame]:
        """An index of the peaks' voxels, and a table of their places and regions.

        `fluid` is true where the map is of CSF.
        """
        return find_peaks(self.volume(heights), self.names, fluid)
