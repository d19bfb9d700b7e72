import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as peer

from ravenry.inference.design import Design
from ravenry.learning import metrics

RNG = np.random.default_rng(0)
PEOPLE = np.repeat(np.arange(45), np.arange(45) % 4 + 1)
WEIGHTS = {"sample_weight": 1 / np.bincount(PEOPLE)[PEOPLE]}


def test_two_classes_equal_scikit_learn_with_people_weighing_alike():
    y = PEOPLE < 15
    scores = (y + RNG.normal(size=len(y))).round(1)[:, None] - 0.55
    figures = metrics.summary(Design.from_arrays(y, people=PEOPLE), scores, RNG)
    assert figures.balanced_accuracy == pytest.approx(
        peer.balanced_accuracy_score(y, scores > 0, **WEIGHTS)
    )
    assert figures.auc == pytest.approx(peer.roc_auc_score(y, scores, **WEIGHTS))
    assert figures.sensitivity == pytest.approx(peer.recall_score(y, scores > 0, **WEIGHTS))
    assert figures.specificity == pytest.approx(peer.recall_score(~y, scores < 0, **WEIGHTS))


def test_three_classes_and_values_equal_scikit_learn():
    y = PEOPLE % 3
    scores = np.eye(3)[y] + RNG.normal(size=(len(y), 3))
    figures = metrics.summary(Design.from_arrays(y, people=PEOPLE), scores, RNG)
    chances = special.softmax(scores, axis=1)
    assert figures.auc == pytest.approx(
        peer.roc_auc_score(y, chances, multi_class="ovr", **WEIGHTS)
    )
    figures = metrics.summary(
        Design.from_arrays(y, people=PEOPLE, regression=True), scores[:, :1], RNG
    )
    assert figures.mae == pytest.approx(peer.mean_absolute_error(y, scores[:, 0], **WEIGHTS))
    assert figures.r2 == pytest.approx(peer.r2_score(y, scores[:, 0], **WEIGHTS))


def test_copies_of_a_scan_do_not_narrow_the_intervals():
    y = np.arange(45) < 15
    scores = (y + RNG.normal(size=45))[:, None] - 0.5
    once = metrics.summary(Design.from_arrays(y), scores, np.random.default_rng(1))
    copied = metrics.summary(
        Design.from_arrays(y[PEOPLE], people=PEOPLE), scores[PEOPLE], np.random.default_rng(1)
    )
    for name in ("balanced_accuracy_interval", "auc_interval", "sensitivity_interval"):
        assert getattr(copied, name) == pytest.approx(getattr(once, name))


@pytest.mark.parametrize(("right", "people"), [(0, 7), (5, 8), (13, 16), (13, 13), (30, 30)])
def test_a_recalls_interval_is_scipys_wilson_interval(right, people):
    y = np.arange(people + 5) < people
    scores = np.where(np.arange(len(y)) < right, 1.0, -1.0)[:, None]
    low, high = metrics.summary(Design.from_arrays(y), scores, RNG).sensitivity_interval
    assert (low, high) == pytest.approx(
        stats.binomtest(right, people).proportion_ci(0.95, "wilson")
    )
    assert low <= right / people <= high


def test_a_perfect_result_on_few_people_has_a_wide_interval():
    y = np.arange(12) % 2
    figures = metrics.summary(Design.from_arrays(y), y[:, None] - 0.5, RNG)
    assert figures.balanced_accuracy == figures.auc == 1
    assert 0.6 < figures.balanced_accuracy_interval[0] < 0.8 and figures.auc_interval[0] < 0.8


def test_the_interval_covers_the_true_balanced_accuracy(monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 2)
    rng, y = np.random.default_rng(0), np.arange(50) < 12
    design, truth = Design.from_arrays(y), special.ndtr(1.0)
    draws = (2.0 * y - 1 + rng.normal(size=(400, 50)))[..., None]
    low, high = np.transpose(
        [metrics.summary(design, each, rng).balanced_accuracy_interval for each in draws]
    )
    assert 0.92 < np.mean((low < truth) & (truth < high)) < 0.99


def test_calibration_undoes_overconfidence():
    rng, y = np.random.default_rng(0), np.arange(4000) < 1000
    log_odds = 2 * (2.0 * y - 1 + rng.normal(size=4000))
    factor = metrics.calibration(Design.from_arrays(y), 3 * log_odds[None, :, None])
    assert factor == pytest.approx(1 / 3, rel=0.1)
