"""The bias field, a scan's smooth shading, as a sum of cosines with a roughness penalty."""

import numpy as np

from ravenry.imaging.sampling import sample
from ravenry.imaging.volume import Volume, apply_affine, bounding_grid

BIN_MM = 8.0  # points are pooled in cubes of this side, which makes the fit cheap
SHORTEST_WAVE_MM = 70.0
# Where white matter is dense, the penalty halves the amplitude of cosines of this wavelength.
HALF_STRENGTH_MM = 70.0


class BiasModel:
    """Fits the log of the bias field to noisy values at fixed points (3, n).

    `to_template` takes the points to the template's axes, so that the fit turns with the head.
    """

    def __init__(self, points: np.ndarray, to_template: np.ndarray) -> None:
        self.points = points
        aligned = apply_affine(to_template, points)
        inside = bounding_grid(aligned, BIN_MM)
        # Cosines are flat at the ends of their box, so it reaches well past the brain.
        bins = inside.window(tuple(slice(-4, size + 4) for size in inside.shape))
        self.shape, self.affine = bins.shape, np.linalg.solve(to_template, bins.affine)
        indices = np.rint(apply_affine(np.linalg.inv(bins.affine), aligned)).astype(int)
        self.bin_of_point = np.ravel_multi_index(tuple(indices), bins.shape)
        self.cosines, frequencies = [], []
        for size in bins.shape:
            orders = np.arange(int(2 * size * BIN_MM / SHORTEST_WAVE_MM) + 1)
            self.cosines.append(np.cos(np.pi * np.outer(np.arange(size) + 0.5, orders) / size))
            frequencies.append(orders / (2 * size * BIN_MM))
        squared = sum(axis**2 for axis in np.meshgrid(*frequencies, indexing="ij"))
        self.roughness = np.ravel(squared * HALF_STRENGTH_MM**2) ** 2

    def fit(self, log_ratios: np.ndarray, weights: np.ndarray) -> Volume:
        """The log bias that best explains log ratios (n,) of seen to expected intensity."""

        def by_bin(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.bin_of_point, values, int(np.prod(self.shape))).reshape(
                self.shape
            )

        pairs = [waves[:, :, None] * waves[:, None, :] for waves in self.cosines]
        normal = np.einsum("xyz,xad,ybe,zcf->abcdef", by_bin(weights), *pairs, optimize=True)
        right_side = np.einsum(
            "xyz,xa,yb,zc->abc", by_bin(weights * log_ratios), *self.cosines, optimize=True
        )
        normal = normal.reshape(right_side.size, right_side.size) + np.diag(
            self.roughness * weights.sum() / 8
        )
        amounts = np.linalg.solve(normal, right_side.ravel()).reshape(right_side.shape)
        field = np.einsum("abc,xa,yb,zc->xyz", amounts, *self.cosines, optimize=True)
        return Volume(field.astype(np.float32), self.affine)


def bias_at(log_bias: Volume, points: np.ndarray) -> np.ndarray:
    """The factor by which the bias field brightens the scan at points (3, n)."""
    return np.exp(sample(log_bias, points, extend=True))
