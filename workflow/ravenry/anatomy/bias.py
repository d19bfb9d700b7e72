"""The smooth shading of a scan, as a penalised sum of cosines."""

import numpy as np

from ravenry.imaging.sampling import sample
from ravenry.imaging.volume import Volume, move, upright_grid

CELL_MM = 8.0
SHORTEST_WAVE_MM = 70.0
# Waves of this length are fitted at half strength where white matter is dense.
HALF_STRENGTH_MM = 70.0


class BiasModel:
    """Fits a log shading field to noisy readings at fixed points (3, n).

    `to_template` takes the points to the template's axes, so that the fit turns with the head.
    """

    def __init__(self, points: np.ndarray, to_template: np.ndarray) -> None:
        self.points = points
        aligned = move(to_template, points)
        inside = upright_grid(aligned, CELL_MM)
        # Cosines are flat at the ends of their box, so it reaches well past the brain.
        cells = inside.window(tuple(slice(-4, size + 4) for size in inside.shape))
        self.shape, self.affine = cells.shape, np.linalg.solve(to_template, cells.affine)
        indices = np.rint(move(np.linalg.inv(cells.affine), aligned)).astype(int)
        self.cell = np.ravel_multi_index(tuple(indices), cells.shape)
        self.bases, frequencies = [], []
        for size in cells.shape:
            orders = np.arange(int(2 * size * CELL_MM / SHORTEST_WAVE_MM) + 1)
            self.bases.append(np.cos(np.pi * np.outer(np.arange(size) + 0.5, orders) / size))
            frequencies.append(orders / (2 * size * CELL_MM))
        squared = sum(axis**2 for axis in np.meshgrid(*frequencies, indexing="ij"))
        self.roughness = np.ravel(squared * HALF_STRENGTH_MM**2) ** 2

    def fit(self, readings: np.ndarray, weights: np.ndarray) -> Volume:
        """The log shading that best explains log ratios (n,) of seen to expected intensity."""

        def by_cell(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.cell, values, int(np.prod(self.shape))).reshape(self.shape)

        pairs = [basis[:, :, None] * basis[:, None, :] for basis in self.bases]
        normal = np.einsum("xyz,xad,ybe,zcf->abcdef", by_cell(weights), *pairs, optimize=True)
        seen = np.einsum(
            "xyz,xa,yb,zc->abc", by_cell(weights * readings), *self.bases, optimize=True
        )
        normal = normal.reshape(seen.size, seen.size) + np.diag(self.roughness * weights.sum() / 8)
        amounts = np.linalg.solve(normal, seen.ravel()).reshape(seen.shape)
        field = np.einsum("abc,xa,yb,zc->xyz", amounts, *self.bases, optimize=True)
        return Volume(field.astype(np.float32), self.affine)


def shading_at(log_shading: Volume, points: np.ndarray) -> np.ndarray:
    return np.exp(sample(log_shading, points, extend=True))
