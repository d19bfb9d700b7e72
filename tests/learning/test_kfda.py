from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from ravenry.inference.design import Design
from ravenry.learning.kfda import (
    fisher_direction,
    kfda_test,
    leave_one_out_matrix,
    regional_kfda_test,
)


def test_a_linear_kernel_gives_fishers_direction():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 4)) @ rng.normal(size=(4, 4)), np.arange(50) < 20
    expected = LinearDiscriminantAnalysis().fit(X, y).coef_[0]
    direction = X.T @ fisher_direction(X @ X.T, y, 1e-6)
    np.testing.assert_allclose(direction, expected / np.linalg.norm(expected), atol=1e-3)


def test_one_matrix_equals_refitting_without_each_row():
    rng = np.random.default_rng(0)
    kernel, y = rbf_kernel(rng.normal(size=(15, 3))), rng.normal(size=15)
    expected = cross_val_predict(
        KernelRidge(0.3, kernel="precomputed"), kernel, y, cv=LeaveOneOut()
    )
    np.testing.assert_allclose(leave_one_out_matrix(kernel, 0.3) @ y, expected)


def null_cohort(case, rng, n=40, features=200):
    X, age, site = rng.normal(size=(n, features)), rng.normal(size=n), np.arange(n) % 3
    if case == "unequal":
        return X, Design.from_arrays(np.arange(n) < 6)
    if case == "site":
        y = rng.random(n) < np.array([0.15, 0.5, 0.85])[site]
        X = X * (1 + site[:, None]) + 2 * rng.normal(size=(3, features))[site]
        return X, Design.from_arrays(y, sites=site)
    latent = stats.rankdata(age + rng.normal(size=n))
    y = {"covariate": latent > 30, "three": latent // 14, "values": latent}[case]
    X += np.outer(age, rng.normal(size=features))
    return X, Design.from_arrays(y, covariates=age, regression=case == "values")


@pytest.mark.parametrize("case", ["unequal", "site", "covariate", "three", "values"])
def test_p_is_uniform_under_the_null_and_small_under_an_effect(case):
    rng, p = np.random.default_rng(0), []
    for seed in range(300):
        X, design = null_cohort(case, rng)
        p.append(kfda_test(X @ X.T, design, permutations=99, seed=seed).p_value)
    assert stats.kstest(p, "uniform").pvalue > 0.005
    assert np.mean(np.array(p) <= 0.05) < 0.085
    X[:, :50] += stats.zscore(design.y)[:, None] * 1.5
    assert kfda_test(X @ X.T, design, permutations=99).p_value == 0.01


def test_the_best_of_many_regions_is_paid_for_and_finds_a_focal_effect():
    def p_value(X, design, seed=0):
        regions = [part @ part.T for part in np.split(X, 10, axis=1)]
        return regional_kfda_test(X @ X.T, regions, design, permutations=99, seed=seed).p_value

    rng = np.random.default_rng(0)
    p = [p_value(*null_cohort("site", rng), seed) for seed in range(200)]
    assert stats.kstest(p, "uniform").pvalue > 0.005 and np.mean(np.array(p) <= 0.05) < 0.09
    X, design = null_cohort("unequal", rng)
    X[:, :20] += design.y[:, None]
    assert p_value(X, design) == 0.01


def test_a_confounded_covariate_with_a_curved_effect_is_not_taken_for_the_target():
    rng, p = np.random.default_rng(0), []
    for _ in range(100):
        age = rng.normal(size=100)
        design = Design.from_arrays(age + 0.5 * rng.normal(size=100) > 0.5, covariates=age)
        X = rng.normal(size=(100, 100)) + 0.6 * np.outer(
            np.maximum(age, 0) ** 2, rng.normal(size=100)
        )
        designs = replace(design, curves=False), design
        p.append([kfda_test(X @ X.T, each, permutations=39).p_value for each in designs])
    straight, bent = np.mean(np.array(p) <= 0.05, axis=0)
    assert bent <= 0.1 < straight


def test_rescans_are_refused():
    design = Design.from_arrays([0, 0, 1, 1], people=[0, 0, 1, 2])
    with pytest.raises(ValueError, match="one row a person"):
        kfda_test(np.eye(4), design)
