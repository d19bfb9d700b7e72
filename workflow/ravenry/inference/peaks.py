"""The local maxima of a map, with their coordinates and the atlas's names."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from skimage.feature import peak_local_max

from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume, move

PEAK_SEPARATION = 8.0  # mm
MOST_PEAKS = 30
INSIDE_A_REGION = 2.0  # mm from a labelled voxel


class RegionNames:
    """Names any point by the atlas. One outside every region is "near" the closest."""

    def __init__(self, template: Template) -> None:
        labelled = np.nonzero(template.atlas.data)
        points = move(template.atlas.affine, np.array(labelled, float)).T
        self._tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        self._labels, self._names = template.atlas.data[labelled], template.names

    def __call__(self, points: np.ndarray) -> list[str]:
        """The names of (n, 3) points in mm."""
        distances, nearest = self._tree.query(points)
        return [
            ("near " if distance > INSIDE_A_REGION else "")
            + self._names.get(label, f"label {label}")
            for distance, label in zip(distances, self._labels[nearest].tolist(), strict=True)
        ]


def find_peaks(heights: Volume, names: RegionNames) -> tuple[tuple[np.ndarray, ...], pd.DataFrame]:
    """The highest positive local maxima: their indices, and a table of x, y, z and region."""
    indices = peak_local_max(
        heights.data,
        min_distance=max(round(PEAK_SEPARATION / heights.grid.spacing.mean()), 1),
        threshold_abs=0,
        exclude_border=False,
        num_peaks=MOST_PEAKS,
    ).T
    points = move(heights.affine, indices.astype(float)).T
    table = pd.DataFrame(points.round(1), columns=["x", "y", "z"]).assign(region=names(points))
    return tuple(indices), table
