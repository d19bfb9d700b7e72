"""What a job is told: one scan for a per-scan stage, the study for a cohort stage."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ravenry.cohort.layout import Layout, ScanFiles

if TYPE_CHECKING:
    import pandas as pd

type Settings = dict[str, Any]
type Record = dict[str, Any]

USABLE = ("ok", "flagged")
ICV = "icv"  # the covariate that is measured rather than read from the table
BY_REQUEST = "excluded in the settings"


def portable(settings: Settings) -> Settings:
    """Without the place of ANTsPy's Python, which belongs to a machine and changes no result."""
    kept = {key: value for key, value in settings["registration"].items() if key != "ants_python"}
    return settings | {"registration": kept}


@dataclass(frozen=True)
class ScanJob:
    """One scan. `inputs` maps `t1w`, `brain_mask`, `tissues` and `segmentation` to those given."""

    name: str
    inputs: dict[str, Path]
    settings: Settings
    layout: Layout
    threads: int = 1

    @property
    def files(self) -> ScanFiles:
        return self.layout.scan(self.name)


@dataclass(frozen=True)
class Target:
    """A column to analyse. `folder` is its name in OUT, which no other output has."""

    column: str
    folder: str
    kind: Literal["classification", "regression"]


@dataclass(frozen=True)
class Study:
    """The cohort after the per-scan stages.

    `scans` and `variables` are indexed by scan name, a person's first session first. `scans` has
    `participant_id`, `session_id` (missing without sessions), `status` and `reason`, for every
    scan. `variables` has the targets, the covariates, the site and, with T1 scans, `icv` in mm³.
    There, numbers are floats, classes and sites are strings as the table spells them, and a
    missing value is NaN. `others` has, likewise, the tables' other usable columns by their keys.
    Nothing is adjusted for them, but a target may go with one.
    """

    scans: pd.DataFrame
    variables: pd.DataFrame
    targets: tuple[Target, ...]
    settings: Settings
    layout: Layout
    threads: int = 1
    others: pd.DataFrame | None = None
