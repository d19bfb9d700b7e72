"""Ranking features by Q, for many training sets in one pass over the cohort.

Q = η(σ₀ + σ₁)/|m₁ − m₀| (Davatzikos et al.), and the best features have the smallest. For a
continuous target, σ is the spread about the regression line, and m₁ − m₀ is the line's rise over
two standard deviations of the target.
"""

import numpy as np

from ravenry.features import loops
from ravenry.features.store import FeatureStore
from ravenry.learning.problems import Problem
from ravenry.learning.splits import Split


def q_values(features: np.ndarray, y: np.ndarray, *, regression: bool = False) -> np.ndarray:
    """Q of each column of (scans, features), for 0/1 labels or values. Infinite if useless."""
    scans = len(features)
    problem = Problem(
        y, regression, Split(np.zeros(scans, bool), np.zeros(scans, int)), np.ones(scans)
    )
    quartets, values, sizes = _fold_layout(problem, 1)
    block = np.zeros((scans + 1, features.shape[1]), np.float32)
    block[:scans] = features - features.mean(axis=0)
    with np.errstate(divide="ignore"):
        return 1 / loops.merits(block, quartets, values, sizes[-1], regression)


def best_features(store: FeatureStore, problems: list[Problem], count: int) -> np.ndarray:
    """(problems, inner folds + 1, count, tissues) feature indices, the best first.

    Entry [p, f] is ranked without inner fold f, and [p, -1] on the problem's whole training set. No
    training set needs a pass of its own: its class sums are the total's less one fold's.
    """
    folds = max(max(problem.split.inner_folds for problem in problems), 1)
    layouts = _stacked([_fold_layout(problem, folds) for problem in problems])
    confounds = (
        _stacked([problem.confounds.arrays for problem in problems if problem.confounds]) or None
    )
    sets, capacity = (len(problems), folds + 1), 2 * count + loops.BATCH
    best = np.empty((*sets, count, store.tissues), np.int32)
    for tissue in range(store.tissues):
        values = np.zeros((*sets, capacity), np.float32)
        features = np.zeros(values.shape, np.int32)
        states = np.tile(np.array([0, -1], np.float32), (*sets, 1))
        for first, chunk in store.chunks(tissue):
            lists = values, features, states
            loops.screen(chunk, first, layouts, problems[0].regression, confounds, lists)
        values[np.arange(capacity) >= states[..., :1]] = -1
        # Positive floats sort as their bits do. With the merit in the high half of an integer and
        # the feature in the low half, one sort ranks by merit and breaks ties by feature.
        keys = np.sort((-values.view(np.int32).astype(np.int64) << 32) + features)
        best[..., tissue] = keys[..., :count] & 0x7FFFFFFF
    return best


def _fold_layout(problem: Problem, folds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A problem as the compiled ranking takes it.

    That is its training scans in quartets of one inner fold and class, the centred target, and the
    sizes of the training set without each fold and whole. An incomplete quartet is filled with the
    index one past the last scan, which is a row of zeros.
    """
    scans, train, at_once = len(problem.y), problem.split.train, loops.ROWS_AT_ONCE
    y = problem.y - problem.y[train].mean()
    sides = np.zeros(scans, int) if problem.regression else problem.y.astype(int)
    quartets = np.full((scans // at_once + 2 * folds, at_once + 2), -1)
    filled = 0
    for fold, side in np.ndindex(folds, 2):
        own = np.flatnonzero((problem.split.folds == fold) & (sides == side))
        rows = np.append(own, [scans] * (-len(own) % at_once)).reshape(-1, at_once)
        quartets[filled : filled + len(rows), :at_once] = rows
        quartets[filled : filled + len(rows), at_once:] = fold, side
        filled += len(rows)
    sizes = np.zeros((folds + 1, 3), np.float32)
    for fold in [*range(problem.split.inner_folds), folds]:
        rows = train & (problem.split.folds != fold)
        if problem.regression:
            sizes[fold] = rows.sum(), y[rows].mean(), y[rows].std() or np.inf
        else:
            sizes[fold, :2] = np.bincount(sides[rows], minlength=2)
    return quartets, np.append(y, 0).astype(np.float32), sizes


def _stacked(arrays: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.stack, zip(*arrays, strict=True)))
