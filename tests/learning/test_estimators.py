import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from ravenry.learning.estimators import KFDA, QSelector, WaveletFeatures


@parametrize_with_checks(
    [WaveletFeatures(), QSelector(k=2), QSelector(k=2, regression=True), KFDA()]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("wavelet", ["db1", "db2", "db4"])
def test_wavelets_keep_the_masked_maps_and_their_inner_products(wavelet):
    rng = np.random.default_rng(0)
    mask = np.linalg.norm(np.indices((21, 30, 17)) - 9, axis=0) < 7
    maps = rng.random((4, 2, *mask.shape))
    transformer = WaveletFeatures(mask, wavelet, levels=3)
    features = transformer.fit_transform(maps.reshape(4, -1))
    masked = (maps * mask).reshape(4, -1)
    assert features.shape[1] < masked.shape[1]
    np.testing.assert_allclose(features @ features.T, masked @ masked.T, rtol=1e-5)
    np.testing.assert_allclose(transformer.inverse_transform(features), masked, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_q_is_the_papers_in_any_unit(unit):
    rng = np.random.default_rng(1)
    X, y = unit * (100 + rng.normal(size=(31, 40))), np.arange(31) < 11
    expected = 3 * (X[y].std(0) + X[~y].std(0)) / np.abs(X[y].mean(0) - X[~y].mean(0))
    X[:, 0], expected[0] = unit, np.inf
    selector = QSelector(k=3, tissues=2).fit(X, y)
    np.testing.assert_allclose(selector.q_, expected, rtol=1e-3)
    best = [*np.argsort(expected[:20])[:3], *20 + np.argsort(expected[20:])[:3]]
    assert list(selector.get_support(indices=True)) == sorted(best)


def test_q_of_a_continuous_target_follows_the_correlation():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(30, 20)), 50 + 10 * rng.normal(size=30)
    r = np.corrcoef(X.T, y)[-1, :-1]
    q = QSelector(regression=True).fit(X, y).q_
    np.testing.assert_allclose(q, 3 * np.sqrt(1 - r**2) / np.abs(r), rtol=1e-3)


def test_kfda_separates_concentric_circles_along_a_unit_direction():
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    assert cross_val_score(KFDA(), X, y).mean() > 0.98
    fitted = KFDA().fit(X, y)
    assert fitted.alpha_[:, 0] @ fitted.transform(X)[:, 0] == pytest.approx(1)


def test_the_papers_pipeline_finds_a_planted_cube():
    rng = np.random.default_rng(3)
    maps, y = rng.normal(size=(30, 16, 16, 16)), np.arange(30) % 2
    maps[y == 1, 4:8, 4:8, 4:8] += 1.5
    pipeline = make_pipeline(WaveletFeatures(np.ones((16, 16, 16))), QSelector(k=10), SVC())
    assert cross_val_score(pipeline, maps.reshape(30, -1), y).mean() > 0.9
