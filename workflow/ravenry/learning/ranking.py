"""Ranking features by Q, for many training sets in one pass over the cohort.

Q = η(σ₀ + σ₁)/|m₁ − m₀| (Davatzikos et al.), and the best features have the smallest. For a
continuous target, σ is the spread about the regression line, and m₁ − m₀ is the line's rise over
two standard deviations of the target.
"""

import numpy as np

from ravenry.features import blocks
from ravenry.features.store import FeatureStore
from ravenry.learning.problems import Problem
from ravenry.learning.splits import Split


def q_values(features: np.ndarray, y: np.ndarray, *, regression: bool = False) -> np.ndarray:
    """Q of each column of (scans, features), for 0/1 labels or values. Infinite if useless."""
    scans = len(features)
    task = Problem(
        y, regression, Split(np.zeros(scans, bool), np.zeros(scans, int)), np.ones(scans)
    )
    quads, values, sizes = _cells(task, 1)
    block = np.zeros((scans + 1, features.shape[1]), np.float32)
    block[:scans] = features - features.mean(axis=0)
    with np.errstate(divide="ignore"):
        return 1 / blocks.merits(block, quads, values, sizes[-1], regression)


def best_features(store: FeatureStore, tasks: list[Problem], count: int) -> np.ndarray:
    """(tasks, inner folds + 1, count, tissues) feature indices, the best first.

    Entry [t, f] is ranked without inner fold f, and [t, -1] on the task's whole training set. No
    training set needs a pass of its own: its class sums are the total's less one fold's.
    """
    folds = max(max(task.split.inner_folds for task in tasks), 1)
    cells = _stacked([_cells(task, folds) for task in tasks])
    confounds = _stacked([task.confounds.arrays for task in tasks if task.confounds]) or None
    sets, room = (len(tasks), folds + 1), 2 * count + blocks.RUN
    best = np.empty((*sets, count, store.tissues), np.int32)
    for tissue in range(store.tissues):
        values = np.zeros((*sets, room), np.float32)
        features = np.zeros(values.shape, np.int32)
        states = np.tile(np.array([0, -1], np.float32), (*sets, 1))
        for first, chunk in store.chunks(tissue):
            lists = values, features, states
            blocks.screen(chunk, first, cells, tasks[0].regression, confounds, lists)
        values[np.arange(room) >= states[..., :1]] = -1
        # Merits sort as their bits do, and one sort of integers also settles ties.
        keys = np.sort((-values.view(np.int32).astype(np.int64) << 32) + features)
        best[..., tissue] = keys[..., :count] & 0x7FFFFFFF
    return best


def _cells(task: Problem, folds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The task as `blocks` takes it: scans in fours, the target, and each set's sizes."""
    scans, train, at_once = len(task.y), task.split.train, blocks.ROWS_AT_ONCE
    y = task.y - task.y[train].mean()
    sides = np.zeros(scans, int) if task.regression else task.y.astype(int)
    quads = np.full((scans // at_once + 2 * folds, at_once + 2), -1)
    filled = 0
    for fold, side in np.ndindex(folds, 2):
        own = np.flatnonzero((task.split.folds == fold) & (sides == side))
        rows = np.append(own, [scans] * (-len(own) % at_once)).reshape(-1, at_once)
        quads[filled : filled + len(rows), :at_once] = rows
        quads[filled : filled + len(rows), at_once:] = fold, side
        filled += len(rows)
    sizes = np.zeros((folds + 1, 3), np.float32)
    for fold in [*range(task.split.inner_folds), folds]:
        rows = train & (task.split.folds != fold)
        if task.regression:
            sizes[fold] = rows.sum(), y[rows].mean(), y[rows].std() or np.inf
        else:
            sizes[fold, :2] = np.bincount(sides[rows], minlength=2)
    return quads, np.append(y, 0).astype(np.float32), sizes


def _stacked(arrays: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.stack, zip(*arrays, strict=True)))
