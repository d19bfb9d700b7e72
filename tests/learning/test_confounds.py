import numpy as np

from ravenry.inference.design import Design
from ravenry.learning.confounds import Confounds


def cohort(sizes=(30, 20, 12)):
    rng = np.random.default_rng(0)
    sites = np.repeat(np.arange(len(sizes)), sizes)
    age = rng.uniform(20, 80, len(sites)) + 5 * sites
    noise = rng.normal(size=(len(sites), 300)) * rng.uniform(0.7, 1.4, (len(sizes), 300))[sites]
    X = (
        noise * (1 + sites[:, None])
        + 3 * rng.normal(size=(len(sizes), 300))[sites]
        + 0.1 * age[:, None]
    )
    design = Design.from_arrays(np.arange(len(sites)) % 2, covariates=age, sites=sites)
    return X.astype(np.float32), design


def adjusted(X, design, train):
    values = X.copy()
    Confounds.fit(design, train, X).remove(values)
    return values


def test_equals_least_squares_and_combats_posterior_scales():
    X, design = cohort()
    train = np.arange(len(X)) % 5 > 0
    columns = np.hstack([design.site_indicators, design.covariates])
    residuals = X - columns @ np.linalg.lstsq(columns[train], X[train])[0]
    z = residuals / np.sqrt((residuals[train] ** 2).mean(axis=0))
    expected = residuals.copy()
    for site in range(3):
        own = z[train & (design.sites == site)]
        variances = own.var(axis=0, ddof=1)
        m, s2 = variances.mean(), variances.var(ddof=1)
        a, b = (2 * s2 + m**2) / s2, (m * s2 + m**3) / s2
        posterior = (0.5 * (own**2).sum(axis=0) + b) / (len(own) / 2 + a - 1)
        expected[design.sites == site] /= np.sqrt(posterior)
    np.testing.assert_allclose(adjusted(X, design, train), expected, atol=1e-3)


def test_sites_end_with_one_mean_and_nearly_one_spread():
    X, design = cohort()
    values = adjusted(X, design, np.ones(len(X), bool))
    by_site = [values[design.sites == site] for site in range(3)]
    assert max(np.abs(own.mean(axis=0)).max() for own in by_site) < 1e-3
    spreads = [own.std(axis=0, ddof=1).mean() for own in by_site]
    assert max(spreads) / min(spreads) < 1.05


def test_a_held_out_scan_changes_no_other():
    X, design = cohort()
    train = np.arange(len(X)) > 1
    changed = X.copy()
    changed[0] *= 100
    np.testing.assert_array_equal(
        adjusted(X, design, train)[1:], adjusted(changed, design, train)[1:]
    )


def test_an_unseen_site_counts_as_the_average_one():
    X, design = cohort()
    train = design.sites < 2
    columns = np.hstack([design.site_indicators[:, :2], design.covariates])
    columns[~train, :2] = 0.6, 0.4
    expected = X - columns @ np.linalg.lstsq(columns[train], X[train])[0]
    np.testing.assert_allclose(adjusted(X, design, train)[~train], expected[~train], atol=1e-3)


def test_sites_too_small_to_learn_stay_finite():
    for sizes in [(20, 1, 2), (2, 2, 2, 2)]:
        X, design = cohort(sizes)
        X[:, 0] = 1
        assert np.isfinite(adjusted(X, design, np.ones(len(X), bool))).all()
