"""Baselines on the same folds: a linear SVM on all voxels, and one on head size alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ravenry.learning import tuning
from ravenry.learning.problems import Problem
from ravenry.learning.validation import Scorer

# The SVM's costs C to choose from, for a kernel scaled to a mean variance of 1.
VOXEL_COSTS = (0.1, 1.0, 10.0, 100.0)
HEAD_SIZE_COSTS = (1.0,)


def linear_voxels(gram: np.ndarray) -> Scorer:
    """A linear SVM on all voxels, given the maps' (scans, scans) inner products.

    Covariates and the sites' means are removed in each fold.
    """

    def scores(problems: list[Problem]) -> Iterator[np.ndarray]:
        for problem in problems:
            adjusted = problem.confounds.residual_gram(gram) if problem.confounds else gram
            yield _linear_scores(problem, adjusted, VOXEL_COSTS)

    return scores


def head_size(volumes: np.ndarray) -> Scorer:
    """A linear SVM on the intracranial volumes, without any adjustment."""
    gram = np.outer(volumes - volumes.mean(), volumes - volumes.mean())
    return lambda problems: (
        _linear_scores(replace(problem, confounds=None), gram, HEAD_SIZE_COSTS)
        for problem in problems
    )


def chance_scores(problems: list[Problem]) -> Iterator[np.ndarray]:
    """The training set's median value, for every scan."""
    return (
        np.full(len(problem.y), np.median(problem.y[problem.split.train])) for problem in problems
    )


def _linear_scores(problem: Problem, gram: np.ndarray, costs: tuple[float, ...]) -> np.ndarray:
    own = gram[np.ix_(problem.split.train, problem.split.train)]
    variance = np.diagonal(own).mean() - own.mean()
    kernel = (gram / (variance if variance > 0 else 1)).astype(np.float32)
    choice = tuning.choose(problem, lambda fold: [kernel], costs)
    coefficients, intercept = tuning.fit(problem, kernel, choice)
    return kernel @ coefficients + intercept
