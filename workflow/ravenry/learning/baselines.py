"""Simple rivals on the same folds: a linear machine on all voxels, and head size alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ravenry.learning import tuning
from ravenry.learning.problems import Problem
from ravenry.learning.validation import Scorer

# For a kernel scaled to a mean variance of 1.
VOXEL_COSTS = (0.1, 1.0, 10.0, 100.0)
HEAD_SIZE_COSTS = (1.0,)


def linear_voxels(gram: np.ndarray) -> Scorer:
    """From the maps' inner products. Covariates and the sites' means are removed in each fold."""

    def scores(tasks: list[Problem]) -> Iterator[np.ndarray]:
        for task in tasks:
            adjusted = task.confounds.residual_gram(gram) if task.confounds else gram
            yield _linear_scores(task, adjusted, VOXEL_COSTS)

    return scores


def head_size(volumes: np.ndarray) -> Scorer:
    """From the intracranial volumes as they are."""
    gram = np.outer(volumes - volumes.mean(), volumes - volumes.mean())
    return lambda tasks: (
        _linear_scores(replace(task, confounds=None), gram, HEAD_SIZE_COSTS) for task in tasks
    )


def chance_scores(tasks: list[Problem]) -> Iterator[np.ndarray]:
    """The training set's median value, for every scan."""
    return (np.full(len(task.y), np.median(task.y[task.split.train])) for task in tasks)


def _linear_scores(task: Problem, gram: np.ndarray, costs: tuple[float, ...]) -> np.ndarray:
    own = gram[np.ix_(task.split.train, task.split.train)]
    variance = np.diagonal(own).mean() - own.mean()
    kernel = (gram / (variance if variance > 0 else 1)).astype(np.float32)
    choice = tuning.choose(task, lambda fold: [kernel], costs)
    coefficients, intercept = tuning.fit(task, kernel, choice)
    return kernel @ coefficients + intercept
