"""Permuted targets for the test of accuracy, which keep their ties to sites and covariates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from ravenry.inference.design import Design, standardised, with_polynomials
from ravenry.inference.permutations import SIGNIFICANT, conditional_permutation

# Only strong enough to keep the fit finite where a covariate separates the groups.
LOGISTIC_PENALTY = 0.01


def relabellings(people: Design, count: int, rng: np.random.Generator) -> Iterator[Design]:
    """Designs, of one row a person, whose targets are exchanged within sites.

    The exchanges keep the target's relation to the covariates, also a curved one.
    """
    statistics = (
        np.eye(len(people.classes))[people.y] if people.classes else people.y.reshape(-1, 1)
    )
    adjusted = people.covariates.size
    parameters = (
        _natural_parameters(with_polynomials(people)) if adjusted else np.zeros_like(statistics)
    )
    for _ in range(count):
        order = conditional_permutation(statistics, parameters, people.sites, rng)
        yield replace(people, y=people.y[order])


def too_few_relabellings(people: Design) -> bool:
    """Whether relabellings equal the true labels so often that no accuracy could be significant."""
    others = relabellings(people, 400, np.random.default_rng(0))
    return bool(np.mean([np.array_equal(other.y, people.y) for other in others]) > SIGNIFICANT)


def _natural_parameters(people: Design) -> np.ndarray:
    """Natural parameters of the target given the covariates, by logistic or linear regression."""
    if not people.classes:
        residuals = people.residuals(people.y)
        variance = residuals @ residuals / max(len(people) - people.nuisance.shape[1], 1)
        return (people.y - residuals).reshape(-1, 1) / max(variance, 1e-9 * people.y.var())
    regressors = np.hstack([people.site_indicators, standardised(people.covariates)])
    model = LogisticRegression(alpha=LOGISTIC_PENALTY, max_iter=5000).fit(regressors, people.y)
    logits = model.decision_function(regressors)
    return logits if logits.ndim == 2 else np.column_stack([np.zeros(len(people)), logits])
