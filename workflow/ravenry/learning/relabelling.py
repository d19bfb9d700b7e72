"""Targets as they might have been, were they unrelated to the brain given sites and covariates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from ravenry.inference.design import Design, standardised
from ravenry.inference.permutations import conditional_permutation

# Only strong enough to keep the fit finite where a covariate separates the groups.
LOGISTIC_COST = 100.0


def relabellings(design: Design, count: int, rng: np.random.Generator) -> Iterator[Design]:
    """Designs whose targets are exchanged between whole people of one site.

    The exchanges keep the target's relation to the covariates and to the number of a person's
    scans. A continuous target keeps its changes between a person's sessions.
    """
    first, sessions = design.first_rows, np.bincount(design.people)
    y = design.y[first] if design.classes else np.bincount(design.people, design.y) / sessions
    covariates = standardised(np.column_stack([design.covariates[first], sessions]))
    people = replace(design.take(first), y=y, covariates=covariates)
    statistics = np.eye(len(design.classes))[people.y] if design.classes else y.reshape(-1, 1)
    tendencies = _tendencies(people) if covariates.any() else np.zeros_like(statistics)
    for _ in range(count):
        order = conditional_permutation(statistics, tendencies, people.sites, rng)
        yield replace(design, y=y[order][design.people] + (design.y - y[design.people]))


def _tendencies(people: Design) -> np.ndarray:
    """Natural parameters of the target given the covariates, by logistic or linear regression."""
    if not people.classes:
        residuals = people.residuals(people.y)
        variance = residuals @ residuals / max(len(people) - people.nuisance.shape[1], 1)
        return (people.y - residuals).reshape(-1, 1) / max(variance, 1e-9 * people.y.var())
    regressors = np.hstack([people.site_indicators, people.covariates])
    model = LogisticRegression(C=LOGISTIC_COST, max_iter=5000).fit(regressors, people.y)
    logits = model.decision_function(regressors)
    return logits if logits.ndim == 2 else np.column_stack([np.zeros(len(people)), logits])
