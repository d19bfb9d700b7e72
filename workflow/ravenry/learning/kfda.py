"""Kernel Fisher discriminant analysis, and the test of whether groups differ.

Mika et al., "Fisher discriminant analysis with kernels" (1999), as used by Zhou et al., "A study
of hippocampal shape difference between genders by efficient hypothesis test and discriminative
deformation".
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from scipy import linalg

from ravenry.inference.design import Design, for_testing, standardised
from ravenry.inference.permutations import PermutationResult, permutation_orders
from ravenry.learning.kernels import median_distance, rbf, squared_distances

__all__ = ["fisher_direction", "kfda_test", "regional_kfda_test"]


def fisher_direction(kernel: np.ndarray, positive: np.ndarray, mu: float) -> np.ndarray:
    """The coefficients α of the direction that best separates two groups.

    `kernel` is (rows, rows) and `positive` marks one group. α ∝ (N + μI)⁻¹(m₁ − m₀), with N the
    within-group scatter and αᵀKα = 1. A point projects to k(x, ·) @ α, higher for `positive`.
    """
    positive = np.asarray(positive, bool)
    high, low = kernel[:, positive].mean(axis=1), kernel[:, ~positive].mean(axis=1)
    within = kernel - np.where(positive, high[:, None], low[:, None])
    alpha = np.linalg.solve(within @ within.T + mu * np.eye(len(kernel)), high - low)
    length = alpha @ kernel @ alpha
    return alpha / np.sqrt(length) if length > 0 else alpha


def leave_one_out_matrix(kernel: np.ndarray, mu: float) -> np.ndarray:
    """A, such that (A @ y)[i] is row i's projection on the discriminant of all other rows."""
    hat = linalg.solve(kernel + mu * np.eye(len(kernel)), kernel, assume_a="pos")
    leverage = np.diagonal(hat)
    return (hat - np.diag(leverage)) / (1 - leverage)[:, None]


def kfda_test(
    gram: np.ndarray, design: Design, *, permutations: int = 9999, seed: int = 0
) -> PermutationResult:
    """Test whether the features depend on the target, beyond the sites and covariates.

    The statistic is yᵀAy, the agreement between the target and its leave-one-out KFDA projections,
    summed over the target's orthonormal contrasts. The kernel's width (the median distance) and μ
    (its mean eigenvalue) do not depend on the target, so one A refits every permutation exactly.
    The target's residuals are permuted within sites (Freedman and Lane).

    Parameters
    ----------
    gram : (people, people) array
        X @ X.T, for features X that were chosen without the target. Their unit does not matter.
    design : Design
        With one row a person, in the order of `gram`.
    permutations : int
    seed : int
        Of the permutations.

    Returns
    -------
    PermutationResult
        Its `statistic`, `p_value`, and `null`, the (permutations,) permuted statistics.
    """
    design = for_testing(design)
    agreements = _kfda_statistics(gram, design, permuted_contrasts(design, permutations, seed))
    return PermutationResult(float(agreements[0]), agreements[1:])


def regional_kfda_test(
    whole: np.ndarray,
    regions: Iterable[np.ndarray],
    design: Design,
    *,
    permutations: int = 9999,
    seed: int = 0,
) -> PermutationResult:
    """`kfda_test` of the whole brain and of its best region, as one test.

    A difference in one small place is lost in the whole brain's kernel. So each Gram matrix, of the
    `whole` and of the `regions`, gives a z-score among the permutations, and the regions' largest
    is made a z-score again. The statistic is the larger of that and the whole's. Every permutation
    takes the same maxima, so the p-value allows for the search.
    """
    design = for_testing(design)
    contrasts = permuted_contrasts(design, permutations, seed)

    def scores(gram: np.ndarray) -> np.ndarray:
        return standardised(_kfda_statistics(gram, design, contrasts))

    best = reduce(np.maximum, map(scores, regions))
    statistics = np.maximum(scores(whole), standardised(best))
    return PermutationResult(float(statistics[0]), statistics[1:])


def permuted_contrasts(design: Design, permutations: int, seed: int) -> np.ndarray:
    """(rows, 1 + permutations, contrasts): the target, unpermuted first and then permuted.

    Each is orthonormal, and has the sites and covariates regressed out.
    """
    residuals = design.residuals(
        design.contrast[permutation_orders(design.sites, permutations, seed)]
    )
    directions, lengths, _ = np.linalg.svd(residuals, full_matrices=False)
    return np.ascontiguousarray((directions * (lengths[:, None] > 1e-6)).transpose(1, 0, 2))


def _kfda_statistics(gram: np.ndarray, design: Design, contrasts: np.ndarray) -> np.ndarray:
    """yᵀAy for each target y in `contrasts`, which is from `permuted_contrasts`."""
    squared = squared_distances(design.residual_gram(np.asarray(gram, float)))
    kernel = design.residual_gram(rbf(squared, median_distance(squared)))
    agreement = leave_one_out_matrix(kernel, max(np.trace(kernel) / len(kernel), 1e-9))
    if design.nuisance.shape[1] > 1:
        agreement = _with_zero_diagonal(agreement, design)
    projections = (agreement @ contrasts.reshape(len(design), -1)).reshape(contrasts.shape)
    return np.einsum("rpc,rpc->p", contrasts, projections)


def _with_zero_diagonal(agreement: np.ndarray, design: Design) -> np.ndarray:
    """Adjust A so that its diagonal is still zero once the covariates are regressed out.

    Otherwise the statistic holds each person's squared residual. Its size follows the covariates
    when they predict the group, and permutations do not reproduce that.
    """
    residual_maker = design.residuals(np.eye(len(design)))
    own = np.diagonal(design.residual_gram(agreement))
    correction = np.linalg.solve(residual_maker**2 + 1e-8 * np.eye(len(design)), own)
    return agreement - np.diag(correction)
