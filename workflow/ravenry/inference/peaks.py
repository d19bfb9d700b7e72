"""The local maxima of a map, with their coordinates and the atlas's names."""

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree

from ravenry.imaging.template import Atlas
from ravenry.imaging.volume import Volume, apply_affine

PEAK_SEPARATION = 8.0  # mm
MOST_PEAKS = 30
INSIDE_A_REGION = 2.0  # mm from a labelled voxel


class RegionNames:
    """Names any point by the atlas. One outside every region is "near" the closest."""

    def __init__(self, atlas: Atlas) -> None:
        labelled = np.nonzero(atlas.labels.data)
        points = apply_affine(atlas.labels.affine, np.array(labelled, float)).T
        self._tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        self._labels, self._names = atlas.labels.data[labelled], atlas.names

    def __call__(self, points: np.ndarray) -> list[str]:
        """The names of (n, 3) points in mm."""
        distances, nearest = self._tree.query(points)
        return [
            ("near " if distance > INSIDE_A_REGION else "")
            + self._names.get(label, f"label {label}")
            for distance, label in zip(distances, self._labels[nearest].tolist(), strict=True)
        ]


def local_maxima(heights: np.ndarray, reach: int, count: int) -> np.ndarray:
    """(n, 3) indices of the highest positive voxels that none within `reach` voxels exceeds.

    scikit-image's `peak_local_max` is deprecated in 0.27, and 0.26 lacks its successor.
    """
    highest = heights == ndimage.maximum_filter(heights, 2 * reach + 1, mode="nearest")
    candidates = np.argwhere(highest & (heights > 0))
    candidates = candidates[np.argsort(-heights[tuple(candidates.T)], kind="stable")]
    peaks: list[np.ndarray] = []
    while len(candidates) and len(peaks) < count:
        peaks.append(candidates[0].copy())
        # Every voxel of a plateau is a candidate.
        candidates = candidates[np.abs(candidates - peaks[-1]).max(axis=1) >= reach]
    return np.array(peaks, int).reshape(-1, heights.ndim)


def find_peaks(heights: Volume, names: RegionNames) -> tuple[tuple[np.ndarray, ...], pd.DataFrame]:
    """The highest positive local maxima: their indices, and a table of x, y, z and region."""
    reach = max(round(PEAK_SEPARATION / heights.grid.spacing.mean()), 1)
    indices = local_maxima(heights.data, reach, MOST_PEAKS).T
    points = apply_affine(heights.affine, indices.astype(float)).T
    table = pd.DataFrame(points.round(1), columns=["x", "y", "z"]).assign(region=names(points))
    return tuple(indices), table
