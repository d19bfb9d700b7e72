"""Where the groups differ, as the classifier sees it (Davatzikos et al., "Displaying group
differences")."""

import numpy as np

from ravenry.features.space import FeatureSpace
from ravenry.features.store import FeatureStore
from ravenry.imaging.filters import smooth
from ravenry.imaging.sampling import resample
from ravenry.imaging.volume import Volume
from ravenry.learning.classifier import Fit
from ravenry.learning.problems import Problem

STEPS_ACROSS = 12  # a path that is straight takes this many steps between the two groups
MOST_STEPS = 60
LONGEST_STEP = 0.1  # in kernel widths, within which the gradient holds
SMOOTHING = 3.0  # mm, a Gaussian's σ: a few wavelets alone ring
EVIDENCE_SMOOTHING, WAVELET_REACH = 5.0, 16.0  # mm, also σ


def mean_path(task: Problem, fit: Fit) -> np.ndarray:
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
    if fit.relevance is not None:
        # Undoing the weights too would give the cells that the machine ignores their full noise.
        weighted = change * fit.relevance
        change = weighted * (change @ change) / max(weighted @ change, 1e-300)
    return np.divide(change, machine.gain, out=np.zeros_like(change), where=machine.gain > 0)


def difference_maps(
    space: FeatureSpace, store: FeatureStore, task: Problem, fit: Fit
) -> np.ndarray:
    """(tissues, x, y, z) changes of density. The inverse transform is linear, so runs once."""
    change = _in_rows(store, fit.machine.features, mean_path(task, fit))
    here = _squared_difference(space, store, task)
    if fit.relevance is None:
        maps, elsewhere = space.maps(change), smooth(here, WAVELET_REACH)
    else:
        cells, usual = np.s_[:, store.wavelet_count :], store.mean.reshape(change.shape)
        maps = _on_both_sides(space, change[cells], usual[cells])
        mirror = np.diag([-1.0, 1, 1, 1])
        mirror[0, 3] = 2 * space.cells.grid.corners()[0].mean()
        elsewhere = resample(here, space.grid, mirror, extend=True)
    # A wavelet cannot say where in its reach a change lies, nor a cell on which side. The maps can.
    maps *= 2 * here.data / np.maximum(here.data + elsewhere.data, 1e-30)
    smoothed = [smooth(Volume(each, space.grid.affine), SMOOTHING).data for each in maps]
    return np.stack(smoothed) * space.basis.mask


def _in_rows(store: FeatureStore, features: np.ndarray, values: np.ndarray) -> np.ndarray:
    flat = np.zeros(len(store.mean), np.float32)
    flat[features] = values
    return flat.reshape(store.tissues, -1)


def _on_both_sides(space: FeatureSpace, change: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Changes of density from a change of the bilateral cells' `usual` features."""
    (densities, shares), cells = np.split(change, 2, axis=1), space.cells
    half = np.zeros((len(change), *cells.kept.shape), np.float32)
    half[:, cells.kept] = (densities + shares * usual[:, : cells.size // 2].sum(axis=0)) / 2
    both = np.concatenate([half, half[:, ::-1]], axis=1)
    return np.stack([resample(Volume(each, cells.grid.affine), space.grid).data for each in both])


def _squared_difference(space: FeatureSpace, store: FeatureStore, task: Problem) -> Volume:
    """How much the adjusted maps themselves go with the target, around each voxel."""
    values, rows = store.take(store.coarse), np.flatnonzero(task.split.train)
    if task.confounds:
        task.confounds.remove(values)
    weights = task.weights(rows)
    contrast = weights * (task.y[rows] - np.average(task.y[rows], weights=weights))
    maps = space.maps(_in_rows(store, store.coarse, contrast @ values[rows]))
    return smooth(Volume((maps**2).sum(axis=0), space.grid.affine), EVIDENCE_SMOOTHING)
