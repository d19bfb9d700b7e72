"""Distances and RBF kernels from inner products."""

import numpy as np


def squared_distances(gram: np.ndarray) -> np.ndarray:
    """(rows, rows) squared distances from (rows, rows) inner products."""
    norms = np.diagonal(gram)
    return np.maximum(norms[:, None] + norms - 2 * gram, 0)


def median_distance(squared: np.ndarray) -> float:
    """The median distance between distinct points, or 1 where all coincide."""
    apart = squared[squared > 1e-12 * squared.max()]
    return float(np.sqrt(np.median(apart))) if apart.size else 1.0


def rbf(squared: np.ndarray, sigma: float) -> np.ndarray:
    """exp(-d² / 2σ²) of squared distances."""
    return np.exp(squared * (-0.5 / sigma**2))
