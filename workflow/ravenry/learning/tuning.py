"""Choosing a kernel and a cost in the inner folds, and calibrating the scores there."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ravenry.learning.problems import Problem
from ravenry.learning.svm import ridge_regressions, support_vector_machines

type Kernels = Callable[[int], Iterable[np.ndarray]]
"""The candidate (scans, scans) kernels, built without the inner fold of this number."""

LEAST_CORRELATION = 1e-3


@dataclass(frozen=True)
class Choice:
    """The index of the chosen kernel, its cost, and the calibration of its scores.

    slope * decision + offset is the log odds for equally likely classes, or the target's value. A
    slope of None leaves the SVM's own decision values.
    """

    candidate: int
    cost: float
    slope: float | None = None
    offset: float = 0.0


def choose(
    problem: Problem, kernels: Kernels, costs: tuple[float, ...], favoured: int = 0
) -> Choice:
    """The candidate whose scores in the inner folds correlate best with the target.

    The correlation is far less noisy than a count of errors. The first `favoured` candidates are
    simpler, so another must beat them by a standard error. Without inner folds, the first is taken.
    """
    split, rising = problem.split, np.sort(np.array(costs, float))
    if not split.inner_folds:
        return Choice(0, costs[0])
    train = np.flatnonzero(split.train)
    parts = []
    for fold in range(split.inner_folds):
        inside = split.folds[train] != fold
        rows, held_out = train[inside], train[~inside]
        # The same total cost on fewer scans, so that the scores keep their scale.
        path = _CostPath(problem, rows, rising * len(train) / len(rows))
        parts.append(np.vstack([path.centred_scores(each, held_out) for each in kernels(fold)]))
    scores = np.hstack(parts)
    order = train[np.argsort(split.folds[train], kind="stable")]
    y, weights = problem.y[order], problem.weights(order)
    weights = weights / weights.sum()
    if problem.confounds:
        # The confounds were fitted on all inner folds together. That gives each fold's scores a
        # negative correlation with the part of the target that the confounds explain. Scores of
        # truly held-out scans have none, so regress the confounds out of these.
        explained = (
            scores
            @ problem.confounds.pseudoinverse[:, order].T
            @ problem.confounds.regressors[order].T
        )
        scores -= explained - explained.mean(axis=1, keepdims=True)

    means, y_mean = scores @ weights, y @ weights
    spreads = np.sqrt((scores - means[:, None]) ** 2 @ weights) + 1e-9
    y_spread = np.sqrt((y - y_mean) ** 2 @ weights)
    correlations = scores @ (weights * (y - y_mean)) / (spreads * y_spread + 1e-30)
    merits = np.arctanh(correlations.round(5).clip(-0.99999, 0.99999))
    # 1/√n is about the standard error of Fisher's z, for n people.
    merits[: favoured * len(rising)] += 1 / np.sqrt(problem.scan_weights[train].sum())
    best = int(np.argmax(merits))
    # A negative correlation is chance, so it gives a slope near 0 and does not flip the scores.
    r = max(correlations[best], LEAST_CORRELATION)
    if problem.regression:
        slope, centre = r * y_spread / spreads[best], y_mean
    else:
        # The log odds of two normal classes with equal variance. The term 4/n keeps them finite
        # when a few scans separate perfectly.
        slope, centre = 2 * r / (spreads[best] * (1 - r**2 + 4 / len(train))), 0.0
    candidate, cost = divmod(best, len(rising))
    return Choice(candidate, float(rising[cost]), float(slope), float(centre - slope * means[best]))


def fit(problem: Problem, kernel: np.ndarray, choice: Choice) -> tuple[np.ndarray, float]:
    """Coefficients for all scans, 0 outside the support, and the intercept of calibrated scores."""
    rows = np.flatnonzero(problem.split.train)
    path = _CostPath(problem, rows, np.array([choice.cost], float))
    solutions, intercepts, means = path.solve(kernel)
    coefficients = np.zeros(len(kernel))
    if choice.slope is None:
        coefficients[rows] = solutions[0]
        return coefficients, float(intercepts[0])
    coefficients[rows] = choice.slope * solutions[0]
    return coefficients, float(choice.offset - choice.slope * means[0])


class _CostPath:
    """Fits an SVM or ridge regression for each of several costs, on the same rows."""

    def __init__(self, problem: Problem, rows: np.ndarray, costs: np.ndarray) -> None:
        self.solver = ridge_regressions if problem.regression else support_vector_machines
        self.rows, self.costs = rows, costs
        self.y, self.weights = problem.y[rows], problem.weights(rows)
        self.shares = (self.weights / self.weights.sum()).astype(np.float32)

    def solve(self, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coefficients, intercepts, and each fit's mean score on its rows without intercept."""
        own = kernel.take(self.rows, 0).take(self.rows, 1)
        solutions, intercepts = self.solver(own, self.y, self.weights, self.costs)
        return solutions, intercepts, solutions @ (own @ self.shares)

    def centred_scores(self, kernel: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """(costs, held-out scans) scores, less the mean score of the training rows."""
        # A soft margin leaves the SVM's own intercept loose, so it would differ between folds.
        solutions, _, means = self.solve(kernel)
        return solutions @ kernel.take(held_out, 1).take(self.rows, 0) - means[:, None]
