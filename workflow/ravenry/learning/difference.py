"""Where the groups differ, as the classifier sees it (Davatzikos et al., "Displaying group
differences")."""

import numpy as np

from ravenry.cohort.layout import TISSUES
from ravenry.imaging.filters import smooth
from ravenry.imaging.volume import Volume
from ravenry.learning.machine import Fit
from ravenry.learning.space import FeatureSpace
from ravenry.learning.tasks import Task

STEPS_ACROSS = 12  # a path that is straight takes this many steps between the two groups
MOST_STEPS = 60
LONGEST_STEP = 0.1  # in kernel widths, within which the gradient holds
SMOOTHING = 3.0  # mm, a Gaussian's σ: a few wavelets alone ring


def mean_path(task: Task, fit: Fit) -> np.ndarray:
    """The support vectors' mean change on their way to the higher side, in `features`' units.

    Each follows the score's gradient across the boundary, to the other group's median score. The
    paths from the higher side are reversed. In a regression, each scan moves towards the middle
    by the standard deviation of the scores.
    """
    machine, start = fit.machine, fit.scores[fit.support_rows]
    trained, y = fit.scores[task.split.train], task.y[task.split.train]
    if task.regression:
        gap = trained.std()
        signs = np.where(start < np.median(trained), 1.0, -1.0)
        goals = start + signs * gap
    else:
        low, high = np.median(trained[y == 0]), np.median(trained[y == 1])
        signs = 1 - 2 * task.y[fit.support_rows]
        gap, goals = abs(high - low), np.where(signs > 0, high, low)

    # Every gradient is a mixture of support vectors, so a point is a row of weights on them.
    gram = (machine.support @ machine.support.T).astype(float)
    points, products = np.eye(len(gram)), gram.copy()
    moving = np.arange(len(gram))
    for step in range(MOST_STEPS):
        here, inner = points[moving], products[moving]
        squared = (here * inner).sum(axis=1)[:, None] + np.diagonal(gram) - 2 * inner
        terms = machine.coefficients * np.exp(-machine.gamma * squared)
        remaining = signs[moving] * (goals[moving] - terms.sum(axis=1) - machine.intercept)
        gradients = 2 * machine.gamma * (terms - terms.sum(axis=1)[:, None] * here)
        along = gradients @ gram
        slopes = np.sqrt(np.maximum((gradients * along).sum(axis=1), 1e-30))
        lengths = np.minimum(gap / STEPS_ACROSS / slopes, LONGEST_STEP / np.sqrt(2 * machine.gamma))
        going = (remaining > 0) | (step == 0)
        shares = (going * signs[moving] * lengths / slopes)[:, None]
        points[moving] += shares * gradients
        products[moving] += shares * along
        moving = moving[going]
        if not len(moving):
            break
    change = signs @ (points - np.eye(len(gram))) / len(gram) @ machine.support
    return np.divide(change, machine.gain, out=np.zeros_like(change), where=machine.gain > 0)


def difference_maps(space: FeatureSpace, task: Task, fit: Fit) -> np.ndarray:
    """(tissues, x, y, z) changes of density. The inverse transform is linear, so runs once."""
    coefficients = np.zeros(len(TISSUES) * space.basis.size, np.float32)
    coefficients[fit.machine.features] = mean_path(task, fit)
    maps = [smooth(Volume(each, space.grid.affine), SMOOTHING) for each in space.maps(coefficients)]
    return np.stack([each.data * space.basis.mask for each in maps])
