"""Reorderings of people under the null hypothesis, and p-values from them."""

from dataclasses import dataclass

import numpy as np

from ravenry.imaging.compiled import loop

# Equal statistics must count as ties although their sums were taken in another order.
TIE_TOLERANCE = 1e-6
SWEEPS = 200
SIGNIFICANT = 0.05


@dataclass(frozen=True)
class PermutationResult:
    """A test that rejects for large statistics. `null` has one statistic a permutation."""

    statistic: float
    null: np.ndarray

    @property
    def p_value(self) -> float:
        return float(p_values(np.asarray(self.statistic), self.null))


def p_values(statistics: np.ndarray, null: np.ndarray) -> np.ndarray:
    """P(null >= statistic), with the observed order counted as one more permutation."""
    smaller = np.searchsorted(np.sort(null), statistics - TIE_TOLERANCE * np.abs(statistics))
    return (1 + len(null) - smaller) / (1 + len(null))


def permutations_within(blocks: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, rows) indices, in which each row is replaced by one of its own block."""
    orders = np.empty((count, len(blocks)), np.intp)
    for block in np.unique(blocks):
        rows = np.flatnonzero(blocks == block)
        orders[:, rows] = rng.permuted(np.tile(rows, (count, 1)), axis=1)
    return orders


def orders_to_test(blocks: np.ndarray, permutations: int, seed: int) -> np.ndarray:
    """(1 + permutations, rows) indices: the observed order, then permutations within blocks."""
    shuffled = permutations_within(blocks, permutations, np.random.default_rng(seed))
    return np.vstack([np.arange(len(blocks)), shuffled])


def conditional_permutation(
    statistics: np.ndarray, tendencies: np.ndarray, blocks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A reordering within blocks that keeps the target's relation to the covariates.

    Row i takes row j's target with a probability proportional to exp(statistics[j] @
    tendencies[i]), as in an exponential family. This is the pairwise sampler of Berrett et al.,
    "The conditional permutation test for independence while controlling for confounders" (2020).
    """
    order = permutations_within(blocks, 1, rng)[0]
    if tendencies.any():
        partners = permutations_within(blocks, SWEEPS, rng)
        _exchange(order, partners, rng.logistic(size=partners.shape), statistics, tendencies)
    return order


@loop
def _exchange(
    order: np.ndarray,
    partners: np.ndarray,
    hurdles: np.ndarray,
    statistics: np.ndarray,
    tendencies: np.ndarray,
) -> None:
    for sweep in range(len(partners)):
        for a in range(len(order)):
            b, gain = partners[sweep, a], 0.0
            for k in range(statistics.shape[1]):
                change = statistics[order[b], k] - statistics[order[a], k]
                gain += change * (tendencies[a, k] - tendencies[b, k])
            if gain > hurdles[sweep, a]:
                order[a], order[b] = order[b], order[a]
