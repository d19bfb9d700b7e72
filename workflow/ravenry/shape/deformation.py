"""Discriminative deformation: moving a point towards the other group, through KFDA pre-images.

After Zhou et al., "A study of hippocampal shape difference between genders by efficient hypothesis
test and discriminative deformation" (2007). Their closed form holds for small steps only, so a
path is many such steps, and ends at a chosen score.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ravenry.learning.kernels import rbf, squared_distances
from ravenry.learning.kfda import fisher_direction

__all__ = ["Discriminant"]

_STEPS_PER_GAP = 20
_MAX_STEPS = 400


@dataclass(frozen=True)
class Discriminant:
    """The unit direction Σ αᵢ Φ(xᵢ) in the feature space of an RBF kernel."""

    points: np.ndarray
    positive: np.ndarray
    alpha: np.ndarray
    sigma: float

    @classmethod
    def fit(cls, points: np.ndarray, positive: np.ndarray, sigma: float, mu: float) -> Discriminant:
        """Fit the kernel Fisher discriminant of two groups.

        Parameters
        ----------
        points : (n, d) array
        positive : (n,) boolean array
            Marks the group that is to score higher.
        sigma : float
            The RBF kernel's width, in the units of `points`.
        mu : float
            Added to the diagonal of the within-group scatter.

        Returns
        -------
        Discriminant
        """
        kernel = rbf(squared_distances(points @ points.T), sigma)
        return cls(
            points, np.asarray(positive, bool), fisher_direction(kernel, positive, mu), sigma
        )

    def score(self, points: np.ndarray) -> np.ndarray:
        """The projections (k,) of points (k, d) on the discriminant."""
        return self._kernel(points) @ self.alpha

    @cached_property
    def own_scores(self) -> np.ndarray:
        return self.score(self.points)

    @cached_property
    def gap(self) -> float:
        """The difference between the groups' mean scores."""
        return float(self.own_scores[self.positive].mean() - self.own_scores[~self.positive].mean())

    def deformed(self, starts: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Move points along the discriminant. A path ends early at a peak of the score.

        Parameters
        ----------
        starts : (k, d) array
        changes : (k,) array
            How much each point's score is to change. `gap` is the distance between the groups.

        Returns
        -------
        (k, d) array
            The moved points.
        """
        points = np.array(starts, np.float64)
        kernel = self._kernel(points)
        scores = kernel @ self.alpha
        goals, signs = scores + changes, np.sign(changes)
        moving = np.arange(len(points))
        for _ in range(_MAX_STEPS if self.gap > 0 else 0):
            steps = signs[moving] * self.gap / _STEPS_PER_GAP
            moves = self._preimages(points[moving], kernel, steps) - points[moving]
            kernel = self._kernel(points[moving] + moves)
            gains = kernel @ self.alpha - scores[moving]
            rising = gains * signs[moving] > 0
            shares = np.where(rising, goals[moving] - scores[moving], 0) / np.where(
                rising, gains, 1
            )
            points[moving] += np.minimum(shares, 1)[:, None] * moves
            scores[moving] += gains
            moving, kernel = moving[shares > 1], kernel[shares > 1]
            if not moving.size:
                break
        return points

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        # A matrix product is faster than scipy's cdist.
        squared = (points**2).sum(1)[:, None] + (self.points**2).sum(1) - 2 * points @ self.points.T
        return rbf(squared, self.sigma)

    def _preimages(self, points: np.ndarray, kernel: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The points whose images in feature space are nearest to Φ(x) + λw, for λ in `steps`.

        This is equation 2 of the paper. Each weight in it is 2 less a squared distance in feature
        space.
        """
        step, scores = steps[:, None], (kernel @ self.alpha)[:, None]
        own = 2 - step**2
        others = step * self.alpha * (2 * kernel + 2 * step * (self.own_scores - scores) - step**2)
        return (own * points + others @ self.points) / (own + others.sum(1, keepdims=True))
