"""The removal of sites, against ComBat written out from its equations.

Johnson, Li and Rabinovic, "Adjusting batch effects in microarray expression data using empirical
Bayes methods" (2007), with parametric priors.
"""

from typing import NamedTuple

import numpy as np
import pytest

from ravenry.inference.design import Design
from ravenry.learning.confounds import Confounds


class ComBat(NamedTuple):
    """(scans, features) arrays. The harmonised data are `residuals` + `kept`."""

    residuals: np.ndarray
    kept: np.ndarray
    unremoved_mean: np.ndarray
    scale: np.ndarray


def combat(Y, sites, covariates, shrink_means=True):
    """One feature and one site at a time, with nothing from Ravenry."""
    scans, features = Y.shape
    members = [np.flatnonzero(sites == site) for site in np.unique(sites)]
    X = np.column_stack([sites[:, None] == np.unique(sites), covariates])

    # Standardise. The sites' effects, weighted by their sizes, sum to zero.
    kept, sigma = np.empty_like(Y), np.empty(features)
    for g in range(features):
        fitted = np.linalg.solve(X.T @ X, X.T @ Y[:, g])
        alpha = sum(len(rows) * fitted[i] for i, rows in enumerate(members)) / scans
        kept[:, g] = alpha + covariates @ fitted[len(members) :]
        sigma[g] = np.sqrt(np.mean((Y[:, g] - X @ fitted) ** 2))
    Z = (Y - kept) / sigma

    residuals, unremoved_mean, scale = (np.empty_like(Y) for _ in range(3))
    for rows in members:
        # A normal prior on the site's means and an inverse gamma on its variances, by moments.
        n, gamma_hat, delta2_hat = len(rows), Z[rows].mean(axis=0), Z[rows].var(axis=0, ddof=1)
        gamma_bar, tau2 = gamma_hat.mean(), gamma_hat.var(ddof=1)
        v, s2 = delta2_hat.mean(), delta2_hat.var(ddof=1)
        lam, theta = (v**2 + 2 * s2) / s2, (v**3 + v * s2) / s2
        for g in range(features):
            # Each posterior mean depends on the other, so they are iterated.
            gamma, delta2 = gamma_hat[g], delta2_hat[g]
            for _ in range(50):
                if shrink_means:
                    gamma = (n * tau2 * gamma_hat[g] + delta2 * gamma_bar) / (n * tau2 + delta2)
                delta2 = (theta + np.sum((Z[rows, g] - gamma) ** 2) / 2) / (n / 2 + lam - 1)
            residuals[rows, g] = sigma[g] * (Z[rows, g] - gamma) / np.sqrt(delta2)
            unremoved_mean[rows, g] = sigma[g] * (gamma_hat[g] - gamma)
            scale[rows, g] = np.sqrt(delta2)
    return ComBat(residuals, kept, unremoved_mean, scale)


def cohort(sizes, site_effect, covariate_count=2, features=60):
    rng = np.random.default_rng(0)
    sites = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    covariates = rng.normal(size=(len(sites), covariate_count)) + 0.3 * sites[:, None]
    spreads = rng.uniform(0.7, 1.4, (len(sizes), features)) * (1 + np.arange(len(sizes)))[:, None]
    Y = rng.normal(size=(len(sites), features)) * spreads[sites]
    Y += site_effect * rng.normal(size=spreads.shape)[sites]
    Y += 5 + covariates @ rng.normal(size=(covariate_count, features))
    return Y * rng.uniform(0.1, 1, features), sites, covariates


def ours(Y, sites, covariates):
    """The adjusted features, and the δ* by which each was divided."""
    given = covariates if covariates.size else None
    design = Design.from_arrays(np.arange(len(Y)) % 2, covariates=given, sites=sites)
    values = Y.astype(np.float32)
    _, gains = Confounds.fit(design, np.ones(len(Y), bool), values).remove(values)
    return values, 1 / gains[sites]


@pytest.mark.parametrize("sizes", [(30, 20, 12), (25, 4), (6, 6, 6, 6)])
@pytest.mark.parametrize("covariate_count", [0, 2])
def test_equals_combat_without_shrunken_means_and_with_nothing_added_back(sizes, covariate_count):
    data = cohort(sizes, 1.0, covariate_count)
    (values, scale), expected = ours(*data), combat(*data, shrink_means=False)
    np.testing.assert_allclose(scale, expected.scale, rtol=1e-5)
    np.testing.assert_allclose(values, expected.residuals, atol=2e-5)


def test_departs_from_combat_by_the_site_means_that_shrinkage_leaves():
    data = cohort((30, 20, 12), 0.5)
    (values, scale), theirs = ours(*data), combat(*data)
    assert np.abs(theirs.unremoved_mean).max() > 0.3
    np.testing.assert_allclose(
        values * scale + theirs.unremoved_mean, theirs.residuals * theirs.scale, atol=2e-5
    )
    # A sum of squares is least about the site's own mean.
    assert (scale <= theirs.scale * (1 + 1e-5)).all()
    np.testing.assert_allclose(scale, theirs.scale, rtol=0.1)


def test_equals_combat_itself_where_sites_differ_too_much_to_be_shrunk():
    data = cohort((60, 50, 40), 100.0)
    np.testing.assert_allclose(ours(*data)[0], combat(*data).residuals, atol=0.005)
