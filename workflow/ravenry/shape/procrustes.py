"""The rotation that best lays one shape on another."""

import numpy as np


def best_rotation(products: np.ndarray) -> np.ndarray:
    """The rotations Q, never reflections, that bring A @ Q closest to B, given AᵀB (..., 3, 3)."""
    left, _, right = np.linalg.svd(products)
    left[..., -1] *= np.linalg.det(left @ right)[..., None]
    return left @ right
