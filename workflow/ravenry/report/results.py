"""What the cohort's stages left in OUT, gathered for the summary and the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ravenry.cohort.identity import scan_name
from ravenry.cohort.terms import USABLE, Target
from ravenry.inference.design import usable_scans
from ravenry.outputs.analysis_files import TargetFiles
from ravenry.outputs.files import as_text, read_json
from ravenry.outputs.jobs import Record, Study
from ravenry.shape import results as shape

type Metrics = dict[str, Any]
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

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return read_table(self.files.predictions, self.metrics["classes"])

    @cached_property
    def peaks(self) -> pd.DataFrame:
        return read_table(self.files.peaks, self.metrics["classes"])

    @cached_property
    def voxelwise_peaks(self) -> pd.DataFrame:
        return read_table(self.files.voxelwise_peaks)


@dataclass(frozen=True)
class ShapeTest:
    """One target's analysis of one structure."""

    folder: Path
    metrics: Metrics
    site: str | None

    @property
    def ran(self) -> bool:
        return self.metrics["status"] == "ok"

    @property
    def adjusted_for(self) -> list[str | None]:
        return [*self.metrics["covariates"], self.site]


@dataclass(frozen=True)
class Structure:
    name: str
    anchor: str
    from_atlas: bool
    regions: list[str]
    folder: Path
    fits: pd.DataFrame
    tests: dict[Target, ShapeTest]

    @property
    def fitted(self) -> int:
        return int(self.fits["status"].isin(USABLE).sum())


@dataclass(frozen=True)
class Results:
    """Only what this command made: OUT may hold more, from earlier commands."""

    study: Study

    @property
    def command(self) -> str:
        return self.study.settings["command"]

    @property
    def analysed(self) -> bool:
        return self.study.settings["level"] == "group" and bool(self.usable)

    @cached_property
    def usable(self) -> list[str]:
        return usable_scans(self.study)

    @cached_property
    def measured(self) -> dict[str, Record]:
        """What was measured in each T1 scan that got so far, whether usable or not."""
        if self.command == "shape":
            return {}
        # The table says which records are of this run: a scan left out may have an older one.
        table = by_scan(read_table(self.study.layout.scans_table))
        names = table.reindex(columns=["stripped"]).dropna().index
        return {name: read_json(self.study.layout.scan(name).record("measure")) for name in names}

    @cached_property
    def records(self) -> dict[str, Record]:
        """What was measured in each usable T1 scan."""
        return {name: self.measured[name] for name in self.usable if name in self.measured}

    @cached_property
    def volumes(self) -> pd.DataFrame:
        """The usable scans' tissue and regional volumes, in mm³."""
        return pd.DataFrame.from_dict(
            {name: record["volumes"] for name, record in self.records.items()}, orient="index"
        )

    @cached_property
    def maps(self) -> dict[Target, MapResult]:
        found = {}
        for index, target in enumerate(self.study.targets if self.command == "run" else ()):
            files = self.study.layout.target(target.folder)
            if self.analysed and files.metrics.exists():
                found[target] = MapResult(
                    target, f"target-{index}", files, read_json(files.metrics)
                )
        return found

    def problems(self, target: Target) -> list[str]:
        """Why a target's maps could not be analysed."""
        path = self.study.layout.target(target.folder).folder / "error.json"
        wanted = self.command == "run" and self.study.settings["level"] == "group"
        return read_json(path)["problems"] if wanted and path.exists() else []

    @cached_property
    def structures(self) -> list[Structure]:
        wanted = self.command == "shape" or (
            self.command == "run" and self.study.settings["shape"]["enabled"]
        )
        summary = shape.read_summary(self.study.layout) if wanted and self.analysed else None
        entries = summary["structures"] if summary else []
        return [self._structure(index, entry) for index, entry in enumerate(entries)]

    def _structure(self, index: int, entry: dict[str, Any]) -> Structure:
        folder = self.study.layout.structure(entry["name"])
        tests = {
            target: ShapeTest(path.parent, read_json(path), self.study.settings["site"])
            for target in self.study.targets
            if (path := folder / target.folder / shape.METRICS).exists()
        }
        fits = by_scan(read_table(folder / shape.FITS))
        origin = entry["source"] == "atlas", entry["regions"]
        return Structure(entry["name"], f"shape-{index}", *origin, folder, fits, tests)

    @cached_property
    def model(self) -> Metrics | None:
        """What `predict` recorded of its model."""
        path = self.study.layout.predictions.with_suffix(".json")
        wanted = self.command == "predict" and self.study.settings["level"] == "group"
        return read_json(path) if wanted and path.exists() else None

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The table of `predict`."""
        classes = self.model["classes"] if self.model else ()
        return by_scan(read_table(self.study.layout.predictions, classes))
