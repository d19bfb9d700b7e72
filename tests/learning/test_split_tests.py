import numpy as np
import pytest
from scipy import stats

from ravenry.cohort.errors import InputError
from ravenry.inference.design import Design
from ravenry.learning.split_tests import mean_difference_test, split_results, split_tests

TESTS = ["distance", "flda_permutation", "flda_bootstrap", "kfda_permutation", "kfda_bootstrap"]


def table(features, outcome, covariates=None, seed=0):
    return split_tests(features @ features.T, outcome, covariates, seed=seed, permutations=199)


def test_a_shift_is_found_by_every_test():
    group = np.arange(353) < 180
    features = np.random.default_rng(0).normal(size=(353, 20)) + 0.3 * group[:, None]
    (row,) = table(features, np.where(group, "male", "female"))
    assert (row["groups"], row["n_train"], row["n_test"]) == (["female", "male"], 150, 203)
    assert max(row[test] for test in TESTS) <= 0.005


def test_only_kfda_tells_concentric_classes_apart():
    outer = np.arange(120) % 2
    features = np.random.default_rng(1).normal(size=(120, 3))
    features *= (1 + outer[:, None]) / np.linalg.norm(features, axis=1, keepdims=True)
    (row,) = table(features, outer)
    assert max(row["kfda_permutation"], row["kfda_bootstrap"]) < 1e-10
    assert min(row["distance"], row["flda_permutation"]) > 0.05


def test_a_covariates_effect_is_not_taken_for_the_groups():
    rng = np.random.default_rng(2)
    group = np.arange(80) % 2
    age = 2 * group + rng.normal(size=80)
    features = rng.normal(size=(80, 10)) + age[:, None]
    assert max(table(features, group)[0][test] for test in TESTS) < 0.01
    assert min(table(features, group, age)[0][test] for test in TESTS) > 0.05


def test_p_values_are_uniform_under_the_null():
    rng = np.random.default_rng(3)
    rows = [table(rng.normal(size=(32, 40)), np.arange(32) < 12, seed=i)[0] for i in range(100)]
    for test in TESTS:
        assert stats.kstest([row[test] for row in rows], "uniform").pvalue > 0.005


def test_continuous_targets_and_several_classes_have_their_contrasts():
    rng = np.random.default_rng(4)
    value = rng.normal(size=60)
    features = rng.normal(size=(60, 5)) + value[:, None]
    (row,) = table(features, value)
    assert row["groups"] == ["low", "high"]
    assert row["flda_permutation"] < 0.01
    rows = table(features, np.repeat(["a", "b", "c", "rare"], [19, 19, 19, 3]))
    assert [row["groups"] for row in rows] == [["the rest", name] for name in "abc"]


def test_identical_people_give_no_difference():
    (row,) = table(np.ones((20, 3)), np.arange(20) % 2)
    assert min(row[test] for test in TESTS) > 0.2


def test_too_few_people_are_refused():
    with pytest.raises(InputError, match="10 people in each group"):
        table(np.eye(10), np.arange(10) % 2)


def test_the_distance_test_is_the_permutation_test_of_the_distance():
    features = np.random.default_rng(5).normal(size=(11, 4))
    exact = stats.permutation_test(
        (np.arange(4), np.arange(4, 11)),
        lambda a, b: np.linalg.norm(features[a].mean(0) - features[b].mean(0)),
        alternative="greater",
    )
    design = Design.from_arrays(np.arange(11) < 4)
    found = mean_difference_test(features @ features.T, design, permutations=20_000)
    assert found.p_value == pytest.approx(exact.pvalue, abs=0.012)


def test_sites_of_unequal_noise_and_prevalence_give_no_false_positives():
    rng, site = np.random.default_rng(0), np.arange(60) < 30
    design = Design.from_arrays(np.where(site, np.arange(60) % 2, np.arange(60) > 56), sites=site)
    tables = []
    for seed in range(40):
        features = rng.normal(size=(60, 100)) * np.where(site, 1.6, 1)[:, None]
        tables += split_results(features @ features.T, design, seed=seed, permutations=39)[
            "split_tests"
        ]
    for name in ("distance", "flda_permutation", "kfda_permutation"):
        assert sum(table[name] <= 0.05 for table in tables) <= 5


def test_rescans_and_a_gram_matrix_of_other_rows_are_refused():
    y = np.arange(40) // 20
    with pytest.raises(ValueError, match="one row a person"):
        mean_difference_test(np.eye(40), Design.from_arrays(y, people=np.arange(40) // 2))
    with pytest.raises(ValueError, match="for an outcome of"):
        split_tests(np.eye(50), y)
