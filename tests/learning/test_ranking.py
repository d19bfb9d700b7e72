import numpy as np
import pytest

from ravenry.features.store import FeatureStore
from ravenry.inference.design import Design
from ravenry.learning.problems import problems_of
from ravenry.learning.ranking import best_features
from ravenry.learning.splits import Scheme


def plain_merit(X, y, regression):
    if regression:
        return np.abs((y - y.mean()) @ (X - X.mean(0))) / X.std(0)
    a, b = X[y == 0], X[y == 1]
    return np.abs(a.mean(0) - b.mean(0)) / (a.std(0) + b.std(0))


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("confounded", [False, True])
def test_one_pass_ranks_as_a_pass_for_each_training_set(regression, confounded):
    rng = np.random.default_rng(0)
    X = 50 + rng.normal(size=(37, 2, 1500))
    confounds = (
        {"covariates": rng.normal(size=37), "sites": np.arange(37) % 2} if confounded else {}
    )
    y = rng.normal(size=37) if regression else np.arange(37) < 15
    design, store = Design.from_arrays(y, regression=regression, **confounds), FeatureStore.of(X)
    splits = Scheme(folds=3, inner_folds=4).splits(design, rng)
    problems = [problems_of(design, split, store.take(np.arange(500)))[0] for split in splits]
    for problem, ranking in zip(problems, best_features(store, problems, 30), strict=True):
        values = store.take(np.arange(3000))
        if confounded:
            problem.confounds.remove(values)
        for fold, best in enumerate(ranking):
            rows = problem.split.train & (problem.split.folds != fold)
            merit = plain_merit(values[rows].astype(float), problem.y[rows], regression)
            expected = -np.sort(-merit.reshape(2, -1))[:, :30].T
            np.testing.assert_allclose(merit[best], expected, rtol=1e-4)
            assert (best // 1500 == [0, 1]).all()


def test_constant_and_equal_features_rank_in_their_order():
    rng = np.random.default_rng(0)
    y = np.arange(12) % 2
    X = np.zeros((12, 1, 3000))
    X[:, 0, 2000:2500] = (y + rng.normal(size=12))[:, None]
    design = Design.from_arrays(y)
    split = Scheme(inner_folds=0).training(design, y >= 0, y < 0, rng)
    problems = problems_of(design, split, X[:, 0])
    assert list(best_features(FeatureStore.of(X), problems, 20)[0, -1, :, 0]) == list(
        range(2000, 2020)
    )
    many = best_features(FeatureStore.of(X), problems, 600)[0, -1, :, 0]
    assert list(many) == [*range(2000, 2500), *range(100)]
