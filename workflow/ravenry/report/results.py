"""What the cohort's steps left in OUT, gathered for the summary and the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from ravenry.cohort.identity import scan_name
from ravenry.cohort.terms import ICV, USABLE, IcvSource, Target
from ravenry.inference.design import usable_scans
from ravenry.outputs.analysis_files import ERROR, TargetFiles
from ravenry.outputs.files import as_text, has_content
from ravenry.outputs.jobs import Study
from ravenry.outputs.layout import Layout
from ravenry.outputs.measurements import Measurements
from ravenry.outputs.metrics import AnalysisError, Metrics
from ravenry.outputs.model_description import ModelDescription
from ravenry.outputs.records import read_record
from ravenry.outputs.shape_metrics import (
    ShapeMetrics,
    ShapeSummary,
    SkippedShapeTest,
    StructureSummary,
    read_shape_metrics,
)
from ravenry.report.phrases import significant
from ravenry.shape import results as shape

CLASS_COLUMNS = ("observed", "predicted", "contrast")
WORDS = ("participant_id", "session_id", "scan", "status", "reason", "region", "tissue")


def read_table(path: Path, classes: Sequence[str] = ()) -> pd.DataFrame:
    """An output table. IDs stay as they are spelt, and so do the names of these classes."""
    class_columns = CLASS_COLUMNS if classes else ()
    table = pd.read_csv(
        path,
        sep="\t",
        dtype=dict.fromkeys((*WORDS, *class_columns), str),
        keep_default_na=False,
        na_values=["n/a"],
    )
    for column in table.columns.intersection(list(class_columns)):
        table[column] = table[column].map({as_text(name): name for name in classes})
    return table


def by_scan(table: pd.DataFrame) -> pd.DataFrame:
    """Indexed by the names of the scans' files, which lack the punctuation of their IDs."""
    names = map(scan_name, table["participant_id"], table["session_id"].fillna(""), strict=True)
    return table.set_axis(list(names))


@dataclass(frozen=True)
class MapResult:
    """One target's analysis of the RAVENS maps."""

    target: Target
    anchor: str
    files: TargetFiles
    metrics: Metrics

    @classmethod
    def read(cls, layout: Layout, target: Target, anchor: str = "") -> MapResult | None:
        """None if there is no analysis, or only an earlier one beside today's error."""
        files = layout.target(target.folder)
        if has_content(files.error) or not has_content(files.metrics):
            return None
        return cls(target, anchor, files, Metrics.read(files.metrics))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return read_table(self.files.predictions, self.metrics.classes)

    @cached_property
    def peaks(self) -> pd.DataFrame:
        return read_table(self.files.peaks, self.metrics.classes)

    @cached_property
    def voxelwise_peaks(self) -> pd.DataFrame:
        return read_table(self.files.voxelwise_peaks)


@dataclass(frozen=True)
class ShapeTest:
    """One target's analysis of one structure."""

    folder: Path
    metrics: ShapeMetrics

    @classmethod
    def read(
        cls, layout: Layout, structure: str, target: Target
    ) -> ShapeTest | SkippedShapeTest | None:
        folder = layout.structure(structure) / target.folder
        if has_content(folder / ERROR):  # any metrics beside it are an earlier run's
            reason = " ".join(AnalysisError.read(folder / ERROR).problems)
            return SkippedShapeTest(
                structure=structure, target=target.column, kind=target.kind, reason=reason
            )
        if not has_content(folder / shape.METRICS):
            return None
        metrics = read_shape_metrics(folder / shape.METRICS)
        return cls(folder, metrics) if isinstance(metrics, ShapeMetrics) else metrics

    @property
    def found(self) -> bool:
        return significant(self.metrics.p_value_holm)


@dataclass(frozen=True)
class Structure:
    name: str
    anchor: str
    from_atlas: bool
    regions: list[str]
    folder: Path
    fits: pd.DataFrame
    tests: dict[Target, ShapeTest | SkippedShapeTest]
    site: str | None
    icv_source: IcvSource | None = None

    @property
    def fitted(self) -> int:
        return int(self.fits["status"].isin(USABLE).sum())

    def adjusted_for(self, metrics: ShapeMetrics) -> list[str | None]:
        return [*metrics.covariates, self.site]


@dataclass(frozen=True)
class Results:
    """Only what this command made: OUT may hold more, from earlier commands."""

    study: Study

    @property
    def command(self) -> str:
        return self.study.settings["command"]

    @property
    def group_level(self) -> bool:
        return self.study.settings["level"] == "group"

    @property
    def analysed(self) -> bool:
        return self.group_level and bool(self.usable)

    @cached_property
    def usable(self) -> list[str]:
        return usable_scans(self.study)

    @cached_property
    def measured(self) -> dict[str, Measurements]:
        """What was measured in each T1 scan that got so far, whether usable or not."""
        if self.command == "shape":
            return {}
        # Only scans.tsv tells who was measured in this run. Others may have an older record.
        table = by_scan(read_table(self.study.layout.scans_table))
        names = table.reindex(columns=["stripped"]).dropna().index
        return {name: Measurements.read(self.study.layout.scan(name)) for name in names}

    @cached_property
    def usable_measured(self) -> dict[str, Measurements]:
        """What was measured in each usable T1 scan."""
        return {name: self.measured[name] for name in self.usable if name in self.measured}

    @cached_property
    def volumes(self) -> pd.DataFrame:
        """The usable scans' tissue and regional volumes, in mm³."""
        volumes = pd.DataFrame.from_dict(
            {name: scan.volumes for name, scan in self.usable_measured.items()}, orient="index"
        )
        own = self.study.own_icv
        return volumes.assign(**{ICV: pd.Series(own)}) if own else volumes

    @cached_property
    def maps(self) -> dict[Target, MapResult]:
        targets = self.study.targets if self.command == "run" and self.analysed else ()
        return {
            target: result
            for index, target in enumerate(targets)
            if (result := MapResult.read(self.study.layout, target, f"target-{index}"))
        }

    def problems(self, target: Target) -> list[str]:
        """Why a target's maps could not be analysed."""
        path = self.study.layout.target(target.folder).error
        wanted = self.command == "run" and self.group_level
        return AnalysisError.read(path).problems if wanted and has_content(path) else []

    @cached_property
    def structures(self) -> list[Structure]:
        path = self.study.layout.shapes / shape.SUMMARY
        if not (self._has_shapes and self.analysed and has_content(path)):
            return []
        entries = ShapeSummary.read(path).structures
        return [self._structure(index, entry) for index, entry in enumerate(entries)]

    @property
    def _has_shapes(self) -> bool:
        settings = self.study.settings["shape"]
        if "source" in settings:
            return bool(settings["structures"])
        # The first release stored the settings as given, where no structures mean the default ones.
        return self.command == "shape" or (self.command == "run" and settings["enabled"])

    def _structure(self, index: int, entry: StructureSummary) -> Structure:
        layout = self.study.layout
        return Structure(
            name=entry.name,
            anchor=f"shape-{index}",
            from_atlas=entry.source == "atlas",
            regions=entry.regions,
            folder=layout.structure(entry.name),
            fits=by_scan(read_table(layout.structure(entry.name) / shape.FITS)),
            tests={
                target: test
                for target in self.study.targets
                if (test := ShapeTest.read(layout, entry.name, target))
            },
            site=self.study.settings["site"],
            icv_source=self.study.icv_source,
        )

    @cached_property
    def predict_problems(self) -> list[str]:
        """Why `predict` could not apply its model. Any predictions in OUT are then earlier ones."""
        if self.command != "predict" or not self.group_level:
            return []
        return read_record(self.study.layout.record("cohort", "predict")).get("problems", [])

    @cached_property
    def model(self) -> ModelDescription | None:
        """What `predict` recorded of its model."""
        path = self.study.layout.predictions.with_suffix(".json")
        wanted = self.command == "predict" and self.group_level and not self.predict_problems
        return ModelDescription.read(path) if wanted and has_content(path) else None

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The table of `predict`."""
        classes = self.model.classes if self.model else ()
        return by_scan(read_table(self.study.layout.predictions, classes))
