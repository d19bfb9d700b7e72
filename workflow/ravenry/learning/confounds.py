"""Removing covariates and sites from features, as learnt on training scans and never their target.

Sites follow ComBat (Johnson, Li and Rabinovic, "Adjusting batch effects in microarray expression
data using empirical Bayes methods", 2007), but their means are removed in full: shrinkage leaves a
part of the strongest site effects, and a classifier finds it.
"""

from dataclasses import dataclass

import numpy as np

from ravenry.features.blocks import MIN_SPREAD, remove_confounds
from ravenry.inference.design import Design

FEWEST_AT_A_SITE = 3


@dataclass(frozen=True)
class Regressors:
    """How a scan's site and covariates enter the regression, as fixed by a training set.

    `site_shares` is each site's share of the training scans; 0 marks a site with too few of them.
    A scan from such a site, or from an unknown one (code -1), counts as from the average site.
    """

    site_shares: np.ndarray
    covariate_means: np.ndarray
    covariate_gains: np.ndarray

    def harmonised_sites(self, sites: np.ndarray) -> np.ndarray:
        """Each scan's row of the gains; the last row, of ones, is for the average site."""
        known = (sites >= 0) & (self.site_shares[sites] > 0) & (self.site_shares[sites] < 1)
        return np.where(known, sites, -1) % (self.harmonised + 1)

    @property
    def harmonised(self) -> int:
        return len(self.site_shares) if len(self.site_shares) > 1 else 0

    def __call__(self, sites: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        choices = np.vstack([np.eye(self.harmonised, len(self.site_shares)), self.site_shares])
        scaled = (covariates - self.covariate_means) * self.covariate_gains
        return np.hstack([choices[self.harmonised_sites(sites)], scaled]).astype(np.float32)


@dataclass(frozen=True)
class Confounds:
    """One training set's adjustment, for all scans of a design.

    A feature's `effects` are `solver @ x`, and x becomes (x - regressors @ effects) * gain[site].
    The gain is 1/δ*, with δ*² = priors[site, 0] + priors[site, 1] * (the site's sum of squared
    residuals over their pooled variance).
    """

    coding: Regressors
    regressors: np.ndarray
    solver: np.ndarray
    sites: np.ndarray
    train: np.ndarray
    priors: np.ndarray

    @classmethod
    def fit(cls, design: Design, train: np.ndarray, sample: np.ndarray) -> Confounds:
        """`train` marks the training scans. The priors come from `sample`, (scans, features)."""
        site_count = design.sites.max() + 1
        visits = np.unique(np.stack([design.sites, design.people])[:, train], axis=1)[0]
        enough = np.bincount(visits, minlength=site_count) >= FEWEST_AT_A_SITE
        sizes = np.bincount(design.sites[train], minlength=site_count)
        sizes = sizes * enough if enough.any() else np.eye(site_count)[0]
        known = design.covariates[train]
        spreads = np.where(np.ptp(known, axis=0) > 0, known.std(axis=0), np.inf)
        coding = Regressors(sizes / sizes.sum(), known.mean(axis=0), 1 / spreads)

        regressors = coding(design.sites, design.covariates)
        solver = np.zeros(regressors.shape[::-1], np.float32)
        solver[:, train] = np.linalg.pinv(regressors[train].astype(float), rcond=1e-5)
        sites = coding.harmonised_sites(design.sites)
        priors = np.zeros((coding.harmonised, 2), np.float32)
        if coding.harmonised:
            squares = (sample[train] - regressors[train] @ (solver @ sample)) ** 2
            pooled = squares.mean(axis=0)
            relative = squares[:, pooled > MIN_SPREAD**2] / pooled[pooled > MIN_SPREAD**2]
            priors[:] = [_scale_prior(relative[sites[train] == site]) for site in range(site_count)]
        return cls(coding, regressors, solver, sites, train, priors)

    def remove(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Adjust (scans, features) in place, and return the effects and gains that were fitted."""
        effects = np.empty((len(self.solver), block.shape[1]), np.float32)
        gains = np.empty((len(self.priors) + 1, block.shape[1]), np.float32)
        remove_confounds(block, *self.arrays, effects, gains, block)
        return effects, gains

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.regressors, self.solver, self.sites, self.train, self.priors

    def residual_gram(self, gram: np.ndarray) -> np.ndarray:
        """Inner products after the regression. The sites' scales cannot be reached this way."""
        half = gram - self.regressors @ (self.solver @ gram)
        return half - (half @ self.solver.T) @ self.regressors.T


def has_confounds(design: Design) -> bool:
    return bool(design.covariates.shape[1] or design.sites.max())


def small_sites(design: Design) -> list[str]:
    """The sites that a training set cannot harmonise once one of their people is held out."""
    people = np.bincount(np.unique(np.stack([design.sites, design.people]), axis=1)[0])
    return [name for code, name in enumerate(design.site_names) if people[code] <= FEWEST_AT_A_SITE]


def _scale_prior(squares: np.ndarray) -> tuple[float, float]:
    """The two terms of a site's posterior variance, from an inverse gamma fitted by moments."""
    scans, features = squares.shape
    if scans < 2 or features < 2:
        return 1.0, 0.0
    variances = squares.sum(axis=0, dtype=float) / (scans - 1)
    mean, spread = max(variances.mean(), 1e-6), max(variances.var(ddof=1), 1e-12)
    shape, scale = 2 + mean**2 / spread, mean + mean**3 / spread
    weight = scans / 2 + shape - 1
    return scale / weight, 0.5 / weight
