"""One target's part of the page: prediction, tests and maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ravenry.imaging.io import read_image
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume
from ravenry.outputs.layout import TISSUES
from ravenry.report import charts, tables
from ravenry.report import phrases as say
from ravenry.report.brain_maps import THRESHOLD, BrainMap, Scale, still
from ravenry.report.claims import adjusted_in_tests, direction
from ravenry.report.figures import Gallery, Saved
from ravenry.report.results import MapResult, Metrics
from ravenry.report.tables import Column, Table

PEAKS_IN_A_STILL = 3
CORRECTION_FILES = {"max_t": "maxT", "tfce": "tfce"}


@dataclass(frozen=True)
class Viewer:
    """`corrections` are the choices for voxel-wise maps, and `data` is for the page's script."""

    labels: list[str]
    corrections: list[str]
    data: dict[str, Any]
    peaks: Table
    stills: list[Saved]


@dataclass(frozen=True)
class TargetSection:
    result: MapResult
    prediction_charts: list[Saved]
    figures: Table
    test_charts: list[Saved]
    split_tests: Table | None
    confounds: Table
    voxelwise: Viewer | None
    extents: Table | None
    difference: Viewer | None
    left_out: Table


def build(result: MapResult, template: Template, gallery: Gallery) -> TargetSection:
    metrics = result.metrics
    voxelwise = metrics["voxelwise"]
    return TargetSection(
        result=result,
        prediction_charts=_prediction_charts(result, gallery),
        figures=_figures(metrics),
        test_charts=_test_charts(result, gallery),
        split_tests=tables.split_tests(metrics),
        confounds=_confounds(metrics),
        voxelwise=_voxelwise(result, template, gallery) if voxelwise else None,
        extents=_extents(voxelwise["tissues"]) if voxelwise else None,
        difference=_difference(result, template, gallery) if metrics["beats_chance"] else None,
        left_out=tables.left_out({row["scan"]: row["reason"] for row in metrics["left_out"]}),
    )


def _prediction_charts(result: MapResult, gallery: Gallery) -> list[Saved]:
    metrics, predictions = result.metrics, result.predictions
    if classes := metrics["classes"]:
        which = f"for telling {classes[1]} from {classes[0]}"
        if len(classes) > 2:
            which = "of each class against the rest"
        saved = [
            gallery.chart(
                "roc", charts.roc(predictions, classes), f"ROC curve {which}. Dotted: chance."
            ),
            gallery.chart(
                "confusion",
                charts.confusion(predictions, classes),
                "Confusion matrix, in scans. The shading is the share of the row.",
            ),
        ]
    else:
        figure = charts.predicted_against_observed(predictions, metrics["target"])
        caption = "Predicted against observed, in the table's units. Dotted: no error."
        saved = [gallery.chart("predicted", figure, caption)]
    caption = "The model and its baselines on the same folds, with 95% intervals."
    return [*saved, gallery.chart("baselines", charts.against_baselines(metrics), caption)]


def _test_charts(result: MapResult, gallery: Gallery) -> list[Saved]:
    metrics = result.metrics
    with np.load(result.files.nulls) as nulls:
        test, accuracy = nulls["test"], nulls["accuracy"]
    figure = charts.null_distribution(test, metrics["test"]["statistic"], metrics["p_value"])
    caption = f"The whole-brain test's null distribution, from {len(test):,} permutations."
    saved = [gallery.chart("null_test", figure, caption)]
    if len(accuracy):
        caption = (
            f"The prediction's null distribution, from {len(accuracy):,} permutations. Like them, "
            "the observed value is that of one round of cross-validation."
        )
        figure = charts.accuracy_null(accuracy, metrics)
        saved.append(gallery.chart("null_prediction", figure, caption))
    return saved


def _figures(metrics: Metrics) -> Table:
    models = charts.models_of(metrics)
    columns = [
        Column(
            label,
            [f"{say.figure(own, name)} ({say.interval(own, name)})" for own in models.values()],
            unit="95% interval",
        )
        for name, (label, _) in say.FIGURES.items()
        if metrics.get(name) is not None
    ]
    return Table([tables.words("Model", models, "name"), *columns])


def _confounds(metrics: Metrics) -> Table:
    rows = metrics["confounds"]
    in_tests = adjusted_in_tests(metrics)

    def in_prediction(row: Metrics) -> str:
        partly = row["column"] == metrics["site"] and not row["adjusted_in_prediction"]
        return "in part" if partly else _yes(row["adjusted_in_prediction"])

    return Table(
        [
            tables.words("Variable", (say.variable(row["column"]) for row in rows)),
            Column("Target's variance explained", [say.percent(row["explained"]) for row in rows]),
            tables.p_values("Association", (row["p_value"] for row in rows)),
            tables.words("Adjusted in tests", (_yes(row["column"] in in_tests) for row in rows)),
            tables.words("In prediction", map(in_prediction, rows)),
        ]
    )


def _yes(true: bool) -> str:
    return "yes" if true else "no"


def _extents(tissues: dict[str, Metrics]) -> Table:
    rows = pd.DataFrame(tissues).T
    columns = [tables.words("Tissue", map(_tissue_label, rows.index))]
    for key, name in say.CORRECTION_NAMES.items():
        columns += [
            tables.p_values(name, rows[f"{key}_p"], "smallest corrected p"),
            tables.numbers(name, rows[f"{key}_mm3"], "significant mm³", decimals=0),
        ]
    return Table(columns)


def _tissue_label(tissue: str) -> str:
    return say.upper_first(say.TISSUE_NAMES[tissue])


def _limit(volumes: Sequence[Volume]) -> float:
    return max(float(np.abs(volume.data).max()) for volume in volumes) or 1.0


def _voxelwise(result: MapResult, template: Template, gallery: Gallery) -> Viewer:
    metrics, files, peaks = result.metrics, result.files, result.voxelwise_peaks
    statistic = metrics["voxelwise"]["statistic"]
    values = [read_image(files.voxelwise(tissue, "stat")) for tissue in TISSUES]
    if statistic == "t":
        scale = Scale(
            _limit(values), "t", f"less {direction(metrics)}", f"more {direction(metrics)}"
        )
    else:
        scale = Scale(_limit(values), statistic, "", "the groups differ")
    maps = [
        BrainMap(
            _tissue_label(tissue),
            volume,
            scale,
            {
                key: read_image(files.voxelwise(tissue, kind))
                for key, kind in CORRECTION_FILES.items()
            },
        )
        for tissue, volume in zip(TISSUES, values, strict=True)
    ]
    peaks = peaks.assign(map=peaks["tissue"].map(TISSUES.index))
    columns = [tables.numbers(statistic, peaks["statistic"], decimals=1)]
    stills = []
    for key, name in say.CORRECTION_NAMES.items():
        columns.append(tables.p_values(name, peaks[f"{key}_p"], "corrected p"))
        tops = peaks[peaks[f"{key}_p"] <= say.ALPHA].drop_duplicates("tissue")
        if len(tops):
            figure = still(template, _rows(maps, tops), key)
            stills.append(gallery.picture(f"voxelwise_{key}", figure, f"Figure by {name}"))
    # The viewer opens on TFCE only where max-T has nothing to show.
    by_cluster = len(peaks) > 0 and not (peaks["max_t_p"] <= say.ALPHA).any()
    data = _viewer_data(maps, peaks) | {"correction": int(by_cluster)}
    corrections = list(say.CORRECTION_NAMES.values())
    return Viewer([own.label for own in maps], corrections, data, _peaks(peaks, columns), stills)


def _difference(result: MapResult, template: Template, gallery: Gallery) -> Viewer:
    metrics = result.metrics
    contrasts = [entry["contrast"] for entry in metrics["difference_maps"]]
    several = len(contrasts) > 1
    peaks = result.peaks
    contrast = peaks["contrast"].map(contrasts.index) if several else 0
    peaks = peaks.assign(map=contrast * len(TISSUES) + peaks["tissue"].map(TISSUES.index))
    maps: list[BrainMap] = []
    stills = []
    for index, name in enumerate(contrasts):
        values = [
            read_image(result.files.tissue_difference(tissue, index if several else None))
            for tissue in TISSUES
        ]
        towards = direction(metrics, name)
        scale = Scale(_limit(values), "Change of density", f"less {towards}", f"more {towards}")
        versus = f", {name} against the rest" if several else ""
        maps += [
            BrainMap(_tissue_label(tissue) + versus, volume, scale, {})
            for tissue, volume in zip(TISSUES, values, strict=True)
        ]
        tops = peaks[peaks["map"] // len(TISSUES) == index].head(PEAKS_IN_A_STILL)
        if len(tops):
            figure = still(template, _rows(maps, tops))
            file = f"difference_class-{index}" if several else "difference"
            stills.append(gallery.picture(file, figure, f"Figure{versus}"))
    decimals = say.decimals_for(peaks["value"].abs().max())
    columns = [
        tables.numbers("Change", peaks["value"], "density", decimals=decimals),
        tables.numbers("Strength", peaks["strength"], "all tissues; the top peak is 1", decimals=2),
        *([tables.words("Class", peaks["contrast"])] if several else []),
    ]
    data = _viewer_data(maps, peaks) | {"threshold": 100 * THRESHOLD}
    return Viewer([own.label for own in maps], [], data, _peaks(peaks, columns), stills)


def _points(peaks: pd.DataFrame) -> list[list[float]]:
    return peaks[["x", "y", "z"]].to_numpy(float).tolist()


def _rows(maps: list[BrainMap], peaks: pd.DataFrame) -> list[tuple[BrainMap, list[float], str]]:
    return [
        (maps[index], point, f"{maps[index].label}: {region}".removesuffix(": "))
        for index, point, region in zip(
            peaks["map"], _points(peaks), peaks["region"].fillna(""), strict=True
        )
    ]


def _viewer_data(maps: list[BrainMap], peaks: pd.DataFrame) -> dict[str, Any]:
    """The viewer opens at the first peak, or else in the middle of the brain."""
    middle = maps[0].values.grid.corners().mean(axis=1).round().tolist()
    return {
        "maps": [own.for_page() for own in maps],
        "first": int(peaks["map"].iloc[0]) if len(peaks) else 0,
        "start": _points(peaks)[0] if len(peaks) else middle,
    }


def _peaks(peaks: pd.DataFrame, measures: list[Column]) -> Table:
    columns = [
        Column("Peak", [str(rank + 1) for rank in range(len(peaks))], "button"),
        tables.words("Region", peaks["region"]),
        tables.words("Tissue", map(_tissue_label, peaks["tissue"])),
        *(Column(axis, [*map(say.coordinate, peaks[axis])], unit="mm") for axis in "xyz"),
    ]
    return Table([*columns, *measures], {"point": _points(peaks), "map": peaks["map"].tolist()})
