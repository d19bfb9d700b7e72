"""The paper's classifier: features ranked by Q, standardised, under an RBF kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ravenry.features.bilateral import BilateralCells
from ravenry.features.blocks import standardise
from ravenry.features.store import FeatureStore
from ravenry.imaging.filters import smooth_voxels
from ravenry.inference.design import Design
from ravenry.learning import tuning
from ravenry.learning.confounds import Confounds, has_confounds
from ravenry.learning.kernels import squared_distances
from ravenry.learning.problems import Problem
from ravenry.learning.ranking import best_features
from ravenry.learning.svm import ridge_regressions

UNRANKED = 0
"""As a feature count: no ranking, but all bilateral cells, weighted by their relevance."""

# Nothing weeds out the nearly constant cells, so this share of the mean spread is added to each.
SPREAD_FLOOR = 0.1
POOLING_CELLS = 1.0  # a Gaussian's σ
PILOT_COST = 30.0  # for a kernel scaled to a mean variance of 1


@dataclass(frozen=True)
class Search:
    """What the inner folds choose from. Widths are in typical distances between training scans."""

    feature_counts: tuple[int, ...]
    costs: tuple[float, ...]
    kernel_widths: tuple[float, ...]


@dataclass(frozen=True)
class KernelSVM:
    """A fitted score, as plain arrays.

    A scan's `features`, less `mean`, become x. Then z = ((x - regressors @ effects) *
    site_gains[site] - centre) * gain, and the score is intercept + Σ coefficients *
    exp(-gamma |z - support|²). `effects` is empty without covariates and sites.
    """

    features: np.ndarray
    mean: np.ndarray
    effects: np.ndarray
    site_gains: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    support: np.ndarray
    coefficients: np.ndarray
    intercept: float
    gamma: float

    def scores(self, flat: np.ndarray, regressors: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """From (scans, all features), with the scans' `confounds.Regressors` and their sites."""
        x = flat[:, self.features] - self.mean
        if len(self.effects):
            x = (x - regressors @ self.effects) * self.site_gains[sites]
        z = ((x - self.centre) * self.gain).astype(float)
        squared = (z**2).sum(axis=1)[:, None] + self._norms - 2 * z @ self.support.T
        return np.exp(-self.gamma * squared) @ self.coefficients + self.intercept

    @cached_property
    def _norms(self) -> np.ndarray:
        return np.einsum("sf,sf->s", self.support, self.support, dtype=float)


@dataclass(frozen=True)
class Fit:
    """A machine, the settings that were chosen for it, and its score of every scan.

    `relevance` is the part of the machine's `gain` that weights bilateral cells.
    """

    SETTINGS = ("feature_count", "cost", "kernel_width")

    machine: KernelSVM
    support_rows: np.ndarray
    scores: np.ndarray
    feature_count: int
    cost: float
    kernel_width: float
    relevance: np.ndarray | None


@dataclass(frozen=True)
class _Prepared:
    """Features of all scans, adjusted and standardised as one training set says."""

    features: np.ndarray
    values: np.ndarray
    effects: np.ndarray
    site_gains: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    variances: np.ndarray
    relevance: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        store: FeatureStore,
        task: Problem,
        features: np.ndarray,
        rows: np.ndarray,
        floor: float = 0.0,
    ) -> _Prepared:
        values = store.take(features)
        nothing = np.empty((0, len(features)), np.float32)
        effects, site_gains = task.confounds.remove(values) if task.confounds else (nothing,) * 2
        scaling = standardise(values, np.flatnonzero(rows), floor)
        return cls(features, values, effects, site_gains, *scaling)

    @cached_property
    def _linear_kernel(self) -> np.ndarray:
        return self.values @ self.values.T / (self.typical_squared_distance() / 2)

    def by_relevance(self, store: FeatureStore, task: Problem, rows: np.ndarray) -> _Prepared:
        """Each feature times the mean squared weight around it, in a linear fit to these rows."""
        if store.cells is None:
            return self
        own = np.flatnonzero(rows)
        kernel, pilot = self._linear_kernel[np.ix_(own, own)], np.zeros(len(rows), np.float32)
        pilot[own] = ridge_regressions(
            kernel, task.y[own], task.weights(own), np.array([PILOT_COST])
        )[0][0]
        weights = pilot @ self.values
        relevance = _pooled(store.cells, (weights / (np.abs(weights).max() or 1)) ** 2)
        return replace(
            self,
            values=self.values * relevance,
            gain=self.gain * relevance,
            variances=self.variances * relevance**2,
            relevance=relevance,
        )

    def typical_squared_distance(self, count: int | None = None) -> float:
        return 2 * float(self.variances[:count].sum()) or 1.0

    def distances(self, counts: list[int]) -> Iterator[np.ndarray]:
        """Squared distances, in typical ones, on each count of leading features."""
        gram = np.zeros((len(self.values),) * 2, np.float32)
        for start, stop in zip([0, *counts], counts, strict=False):
            part = self.values[:, start:stop]
            gram += part @ part.T
            yield squared_distances(gram) / self.typical_squared_distance(stop)


def fit_svms(store: FeatureStore, tasks: list[Problem], search: Search) -> Iterator[Fit]:
    """Rank, tune and fit each task. Only its training scans' targets are ever read."""
    counts = sorted(
        {min(count, store.wavelet_count) for count in search.feature_counts} - {UNRANKED}
    )
    rankings = best_features(store, tasks, counts[-1]) if counts else [np.empty(0)] * len(tasks)
    for task, ranking in zip(tasks, rankings, strict=True):
        yield _fit(store, task, search, counts, ranking)


def coarse_features(store: FeatureStore, rows: np.ndarray, design: Design) -> np.ndarray:
    """These rows' coarse features, adjusted and standardised without the target."""
    values = store.take(store.coarse)[rows]
    if has_confounds(design):
        Confounds.fit(design, np.ones(len(rows), bool), values).remove(values)
    standardise(values, np.arange(len(rows)), 0.0)
    return values


@lru_cache(maxsize=1)
def _coverage(cells: BilateralCells) -> tuple[np.ndarray, np.ndarray]:
    """The kept cells' flat indices, and the share of each one's surroundings that is kept."""
    return np.flatnonzero(cells.kept), smooth_voxels(cells.kept, POOLING_CELLS)[cells.kept]


def _pooled(cells: BilateralCells, values: np.ndarray) -> np.ndarray:
    """A value for each feature of the kept cells, averaged with its like in the nearby cells."""
    places, coverage = _coverage(cells)
    rows = values.reshape(-1, len(places))
    images = np.zeros((cells.kept.size, len(rows)), np.float32)
    images.T[:, places] = rows
    sums = smooth_voxels(images.reshape(*cells.kept.shape, -1), POOLING_CELLS)
    return (sums.reshape(images.shape).take(places, axis=0).T / coverage).ravel()


def _kernel(distances: np.ndarray, width: float) -> np.ndarray:
    # Times width², a cost is as strict at every width. The constant changes no machine.
    # exp(x) - 1 is 2t / (1 - t) with t = tanh(x / 2), which numpy vectorises, unlike expm1.
    t = np.tanh(distances * np.float32(-0.25 / width**2))
    t /= 1 - t
    t *= np.float32(2 * width**2)
    return t


def _fit(
    store: FeatureStore, task: Problem, search: Search, counts: list[int], ranking: np.ndarray
) -> Fit:
    split, widths = task.split, search.kernel_widths
    cells = None
    if UNRANKED in search.feature_counts:
        # No target goes into their scaling, so the inner folds share it.
        cells = _Prepared.of(store, task, store.unranked, split.train, SPREAD_FLOOR)

    def kernels(fold: int) -> Iterator[np.ndarray]:
        rows, distances = split.train & (split.folds != fold), list[np.ndarray]()
        if cells:
            distances += cells.by_relevance(store, task, rows).distances([len(cells.features)])
        if counts:
            ranked = _Prepared.of(store, task, ranking[fold].ravel(), rows)
            distances += ranked.distances([count * store.tissues for count in counts])
        return (_kernel(each, width) for each in distances for width in widths)

    choice = tuning.choose(task, kernels, search.costs, favoured=len(widths) if cells else 0)
    which, width = divmod(choice.candidate, len(widths))
    count = ([UNRANKED, *counts] if cells else counts)[which]
    if cells and count == UNRANKED:
        chosen = cells.by_relevance(store, task, split.train)
    else:
        chosen = _Prepared.of(store, task, ranking[-1, :count].ravel(), split.train)
    (distances,) = chosen.distances([len(chosen.features)])
    kernel = _kernel(distances, widths[width])
    coefficients, intercept = tuning.fit(task, kernel, choice)
    support = np.flatnonzero(coefficients)
    machine = KernelSVM(
        features=chosen.features,
        mean=store.mean[chosen.features],
        effects=chosen.effects,
        site_gains=chosen.site_gains,
        centre=chosen.centre,
        gain=chosen.gain,
        support=chosen.values[support],
        coefficients=coefficients[support] * widths[width] ** 2,
        intercept=intercept,
        gamma=0.5 / (widths[width] ** 2 * chosen.typical_squared_distance()),
    )
    scores = kernel @ coefficients + intercept
    return Fit(machine, support, scores, count, choice.cost, widths[width], chosen.relevance)
