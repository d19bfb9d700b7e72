"""Choosing a kernel and a cost in the inner folds, and calibrating the scores there."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ravenry.learning.problems import Problem
from ravenry.learning.svm import ridge_regressions, support_vector_machines

type Kernels = Callable[[int], Iterable[np.ndarray]]
"""The candidate (scans, scans) kernels, built without the inner fold of this number."""

LEAST_AGREEMENT = 1e-3


@dataclass(frozen=True)
class Choice:
    """A candidate and its cost. The calibrated score is slope * decision + offset.

    That is the log odds of equally likely sides, or the target's value. A slope of None leaves
    the machine's own decision values.
    """

    candidate: int
    cost: float
    slope: float | None = None
    offset: float = 0.0


def choose(task: Problem, kernels: Kernels, costs: tuple[float, ...], favoured: int = 0) -> Choice:
    """The candidate whose scores in the inner folds correlate best with the target.

    The correlation is far less noisy than a count of errors. The first `favoured` candidates are
    simpler, so another must beat them by a standard error. Without inner folds, the first is taken.
    """
    split, rising = task.split, np.sort(np.array(costs, float))
    if not split.inner_folds:
        return Choice(0, costs[0])
    train = np.flatnonzero(split.train)
    parts = []
    for fold in range(split.inner_folds):
        inside = split.folds[train] != fold
        rows, held_out = train[inside], train[~inside]
        # The same total cost on fewer scans, so that the scores keep their scale.
        machines = _Machines(task, rows, rising * len(train) / len(rows))
        parts.append(np.vstack([machines.centred_scores(each, held_out) for each in kernels(fold)]))
    scores = np.hstack(parts)
    order = train[np.argsort(split.folds[train], kind="stable")]
    y, weights = task.y[order], task.weights(order)
    weights = weights / weights.sum()
    if task.confounds:
        # The confounds were fitted on the inner folds together. That makes a fold's scores run
        # against the part of the target that they explain, which held-out scans' scores do not.
        explained = scores @ task.confounds.solver[:, order].T @ task.confounds.regressors[order].T
        scores -= explained - explained.mean(axis=1, keepdims=True)

    means, y_mean = scores @ weights, y @ weights
    spreads = np.sqrt((scores - means[:, None]) ** 2 @ weights) + 1e-9
    y_spread = np.sqrt((y - y_mean) ** 2 @ weights)
    correlations = scores @ (weights * (y - y_mean)) / (spreads * y_spread + 1e-30)
    merits = np.arctanh(correlations.round(5).clip(-0.99999, 0.99999))
    merits[: favoured * len(rising)] += 1 / np.sqrt(task.scan_weights[train].sum())
    best = int(np.argmax(merits))
    # Scores that run against the target in the inner folds mean nothing; they are never flipped.
    r = max(correlations[best], LEAST_AGREEMENT)
    if task.regression:
        slope, centre = r * y_spread / spreads[best], y_mean
    else:
        # Two normal classes of one variance; 4/n keeps few separable scans from giving certainty.
        slope, centre = 2 * r / (spreads[best] * (1 - r**2 + 4 / len(train))), 0.0
    candidate, cost = divmod(best, len(rising))
    return Choice(candidate, float(rising[cost]), float(slope), float(centre - slope * means[best]))


def fit(task: Problem, kernel: np.ndarray, choice: Choice) -> tuple[np.ndarray, float]:
    """Coefficients for all scans, 0 outside the support, and the intercept of calibrated scores."""
    rows = np.flatnonzero(task.split.train)
    machines = _Machines(task, rows, np.array([choice.cost], float))
    solutions, intercepts, means = machines.solve(kernel)
    coefficients = np.zeros(len(kernel))
    if choice.slope is None:
        coefficients[rows] = solutions[0]
        return coefficients, float(intercepts[0])
    coefficients[rows] = choice.slope * solutions[0]
    return coefficients, float(choice.offset - choice.slope * means[0])


class _Machines:
    """Machines of several costs on the same rows."""

    def __init__(self, task: Problem, rows: np.ndarray, costs: np.ndarray) -> None:
        self.solver = ridge_regressions if task.regression else support_vector_machines
        self.rows, self.costs = rows, costs
        self.y, self.weights = task.y[rows], task.weights(rows)
        self.shares = (self.weights / self.weights.sum()).astype(np.float32)

    def solve(self, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coefficients, intercepts, and each machine's mean score on its rows without intercept."""
        own = kernel.take(self.rows, 0).take(self.rows, 1)
        solutions, intercepts = self.solver(own, self.y, self.weights, self.costs)
        return solutions, intercepts, solutions @ (own @ self.shares)

    def centred_scores(self, kernel: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        # A soft margin leaves the SVM's own intercept loose, so it would differ between folds.
        solutions, _, means = self.solve(kernel)
        return solutions @ kernel.take(held_out, 1).take(self.rows, 0) - means[:, None]
