"""The part of the page for `predict`."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from ravenry.outputs.model_description import ModelDescription
from ravenry.report import charts, tables
from ravenry.report.figures import Chart, Gallery, Saved
from ravenry.report.tables import Table

DISTANCE = "The distance is to the model's training scans; 1 is typical of them."
PROBABILITY = (
    "Probabilities take the groups to be equally common beforehand, so they overstate a group "
    "that is rare among your scans."
)


@dataclass(frozen=True)
class PredictionSection:
    charts: list[Saved]
    table: Table
    key: str


def build(
    model: ModelDescription, predictions: pd.DataFrame, gallery: Gallery
) -> PredictionSection:
    if not model.classes:
        label = f"Predicted {model.target}"
        columns = [tables.numbers(label, predictions["predicted"])]
    else:
        label = f"Probability of {model.positive_class or 'the predicted class'}"
        columns = [
            tables.words("Predicted", predictions["predicted"]),
            tables.numbers(label, predictions["score"], decimals=3),
        ]
    distance = tables.numbers("Distance", predictions["distance"], decimals=2)
    saved = []
    if len(scores := predictions["score"].dropna()) > 1:
        draw = partial(charts.predicted_values, scores, label, (0, 1) if model.classes else None)
        saved.append(
            gallery.save(Chart("predictions", "The model's output for the new scans.", draw))
        )
    key = f"{PROBABILITY} {DISTANCE}" if model.classes else DISTANCE
    table = Table([*tables.scan_columns(predictions), *columns, distance])
    return PredictionSection(saved, table, key)
