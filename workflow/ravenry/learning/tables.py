"""Scores as the columns of predictions.tsv."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ravenry.learning.metrics import predicted, probabilities


def score_columns(scores: np.ndarray, classes: Sequence[str], scans: list[str]) -> pd.DataFrame:
    """`predicted` and `score` of (scans, contrasts) scores, and each class's if there are many."""
    guesses = predicted(scores, regression=not classes)
    if not classes:
        return pd.DataFrame({"predicted": guesses, "score": guesses}, index=scans)
    chances = probabilities(scores)
    table = pd.DataFrame({"predicted": np.array(classes)[guesses]}, index=scans)
    if len(classes) == 2:
        return table.assign(score=chances[:, 1])
    each = {f"score_{name}": own for name, own in zip(classes, chances.T, strict=True)}
    return table.assign(score=chances.max(axis=1), **each)
