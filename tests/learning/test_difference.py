import numpy as np
import pytest

from ravenry.features.store import FeatureStore
from ravenry.inference.design import Design
from ravenry.learning.classifier import SearchGrid
from ravenry.learning.difference import mean_path
from ravenry.learning.splits import Scheme
from ravenry.learning.validation import Procedure


def fitted(X, y, width):
    procedure = Procedure(
        FeatureStore.of(X[:, None]), SearchGrid((0,), (10.0,), (width,)), Scheme()
    )
    (problem,), (fit,) = procedure.fit(Design.from_arrays(y), np.random.default_rng(0))
    return problem, fit


def test_the_path_crosses_the_gap_in_the_features_own_units():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = 0.1 * rng.normal(size=(200, 3)) + np.outer(y, [0, -5, 0])
    np.testing.assert_allclose(mean_path(*fitted(X, y, 8.0)), [0, -5, 0], atol=0.4)


def test_curved_paths_equal_small_steps_along_numerical_gradients():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (80, 2))
    y = (X[:, 1] > X[:, 0] ** 2 + 0.5 * X[:, 0] - 0.3).astype(int)
    problem, fit = fitted(X, y, 0.7)

    def score(points):
        return fit.svm.scores(points, None, None)

    points, sides = X[fit.support_rows].copy(), y[fit.support_rows]
    signs, goals = 1 - 2 * sides, np.array([np.median(score(X[y == 1 - side])) for side in sides])
    for _ in range(1500):
        gradient = np.stack([score(points + h) - score(points - h) for h in 1e-4 * np.eye(2)], 1)
        direction = gradient / fit.svm.gain**2
        going = signs * (signs * (goals - score(points)) > 0)
        points += 0.002 * going[:, None] * direction / np.linalg.norm(direction, axis=1)[:, None]
    expected = signs @ (points - X[fit.support_rows]) / len(points)
    assert mean_path(problem, fit) == pytest.approx(expected, abs=0.1 * np.linalg.norm(expected))
