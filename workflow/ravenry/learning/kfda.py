"""Kernel Fisher discriminant analysis, and the test of whether groups differ.

Mika et al., "Fisher discriminant analysis with kernels" (1999), as used by Zhou et al., "A study
of hippocampal shape difference between genders by efficient hypothesis test and discriminative
deformation".
"""

import numpy as np
from scipy import linalg

from ravenry.inference.design import Design
from ravenry.inference.permutations import PermutationResult, permutations_within
from ravenry.learning.kernels import median_distance, rbf, squared_distances

PERMUTATIONS_AT_ONCE = 500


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
    """Do the features depend on the target, beyond the sites and covariates?

    `gram` is X @ X.T, for features chosen without the target, one row a person. The statistic is
    the agreement yᵀAy between the target and its leave-one-out KFDA projections, summed over the
    target's orthonormal contrasts. The kernel's width (the median distance) and μ (its mean
    eigenvalue) do not depend on the target, so one A refits every permutation exactly. The
    target's residuals are permuted within sites (Freedman and Lane).
    """
    if len(design.first_rows) < len(design):
        raise ValueError("The test takes one row a person.")
    squared = squared_distances(design.residual_gram(np.asarray(gram, float)))
    kernel = design.residual_gram(rbf(squared, median_distance(squared)))
    agreement = leave_one_out_matrix(kernel, max(np.trace(kernel) / len(kernel), 1e-9))
    if design.nuisance.shape[1] > 1:
        agreement = _without_own_terms(agreement, design)

    def statistics(contrasts: np.ndarray) -> np.ndarray:
        count, rows, columns = contrasts.shape
        side_by_side = design.residuals(contrasts.transpose(1, 0, 2).reshape(rows, -1))
        left = side_by_side.reshape(rows, count, columns)
        right = (agreement @ side_by_side).reshape(left.shape)
        scatter = np.einsum("rpa,rpb->pab", left, left) + 1e-12 * np.eye(columns)
        shared = np.einsum("rpa,rpb->pab", left, right)
        return np.trace(np.linalg.solve(scatter, shared), axis1=1, axis2=2)

    rng = np.random.default_rng(seed)
    null = [np.empty(0)]
    for done in range(0, permutations, PERMUTATIONS_AT_ONCE):
        count = min(PERMUTATIONS_AT_ONCE, permutations - done)
        null.append(statistics(design.contrast[permutations_within(design.sites, count, rng)]))
    return PermutationResult(float(statistics(design.contrast[None])[0]), np.concatenate(null))


def _without_own_terms(agreement: np.ndarray, design: Design) -> np.ndarray:
    """Restore the empty diagonal, which the regression on covariates fills again.

    Otherwise the statistic holds each person's squared residual. Its size follows the covariates
    when they predict the group, and permutations do not reproduce that.
    """
    residual_maker = design.residuals(np.eye(len(design)))
    own = np.diagonal(design.residual_gram(agreement))
    correction = np.linalg.solve(residual_maker**2 + 1e-8 * np.eye(len(design)), own)
    return agreement - np.diag(correction)
