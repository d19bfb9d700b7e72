"""How far a scan is from those that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from ravenry.features.store import FeatureStore
from ravenry.imaging.filters import MAD_TO_SD

# Added to each feature's spread, so that nearly constant ones at the brain's edge do not decide.
LEAST_SPREAD = 0.25  # of the median spread
FAR = 4.0  # the limit, in robust standard deviations of the training scans' log distances
NEAREST_LIMIT = 1.25  # the limit is never lower than this


@dataclass(frozen=True)
class Novelty:
    """Measures a scan's distance from a training set, as the RMS z-score of its coarse features.

    `features` are their indices. `gain` is scaled so that a typical unseen scan has a distance of
    1, and a scan beyond `limit` is flagged.
    """

    features: np.ndarray
    mean: np.ndarray
    gain: np.ndarray
    limit: float

    @classmethod
    def of(cls, store: FeatureStore) -> Novelty:
        squares, scans = store.take(store.coarse) ** 2, store.scans
        totals = squares.sum(axis=0)
        floor = max(LEAST_SPREAD**2 * float(np.median(totals)) / (scans - 1), 1e-12)
        stretch = scans / (scans - 1)
        # Leave-one-out distances, so that each training scan is measured as a new scan would be.
        distances = np.sqrt(
            [
                np.mean(
                    stretch**2 * own / (np.maximum(totals - stretch * own, 0) / (scans - 2) + floor)
                )
                for own in squares
            ]
        ).clip(1e-6)
        logs = np.log(distances)
        spread = MAD_TO_SD * np.median(np.abs(logs - np.median(logs)))  # scipy.stats loads slowly
        gain = 1 / (np.sqrt(totals / (scans - 1) + floor) * np.median(distances))
        limit = max(float(np.exp(FAR * spread)), NEAREST_LIMIT)
        return cls(store.coarse, store.mean[store.coarse], gain.astype(np.float32), limit)

    def distances(self, flat: np.ndarray) -> np.ndarray:
        """The distance of each row of (scans, all features)."""
        return np.sqrt((((flat[:, self.features] - self.mean) * self.gain) ** 2).mean(axis=1))
