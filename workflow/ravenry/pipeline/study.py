"""The study as plain data for its specification file, and as the tables that cohort stages take."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ravenry.cohort.tables import column_key
from ravenry.cohort.terms import BY_REQUEST, ICV, Settings, Target
from ravenry.outputs.files import read_json
from ravenry.outputs.jobs import Study
from ravenry.outputs.layout import Layout
from ravenry.pipeline.workspace import Workspace

if TYPE_CHECKING:
    from ravenry.cohort.cohort import Cohort

type Spec = dict[str, Any]
SCAN_COLUMNS = ["participant_id", "session_id", "status", "reason"]


def describe_study(settings: Settings, cohort: Cohort) -> Spec:
    """The cohort before any image is read: a scan that will be processed is `ok` so far."""
    role = cohort.roster.role
    absent = "no T1w image" if role == "t1w" else "no segmentation"
    scans = {}
    for scan in cohort.scans:
        dropped = scan.name in cohort.dropped
        reason = BY_REQUEST if dropped else None if role in scan.inputs else f"{absent} was found"
        values = (scan.participant, scan.session, "excluded" if reason else "ok", reason)
        scans[scan.name] = dict(zip(SCAN_COLUMNS, values, strict=True))
    return {
        "settings": settings,
        "scans": scans,
        "kept": sorted(cohort.kept),
        "variables": cohort.variables,
        "columns": cohort.columns,
        "targets": [asdict(target) for target in cohort.targets],
    }


def for_target(spec: Spec, folder: str) -> Spec:
    """The study as if this were its only target, so that the others cannot change its result."""
    target = next(target for target in spec["targets"] if target["folder"] == folder)
    used = {target["column"], *spec["settings"]["covariates"], spec["settings"]["site"], ICV}
    variables = {name: values for name, values in spec["variables"].items() if name in used}
    return spec | {"targets": [target], "variables": variables}


def assemble_study(spec: Spec, root: Path, threads: int = 1) -> Study:
    import pandas as pd

    scans = pd.DataFrame.from_dict(spec["scans"], orient="index")[SCAN_COLUMNS]
    columns = {name: pd.Series(values) for name, values in spec["variables"].items()}
    variables = pd.DataFrame(columns, index=scans.index)
    asked = set(map(column_key, columns))
    rest = {key: pd.Series(values) for key, values in spec["columns"].items() if key not in asked}
    others = pd.DataFrame(rest, index=scans.index)
    targets = tuple(Target(**target) for target in spec["targets"])
    layout = Layout(root, spec["settings"]["template"]["name"])
    return Study(scans, variables, targets, spec["settings"], layout, threads, others)


def load_study(root: Path, threads: int = 1, target: str | None = None) -> Study:
    """The study in an output folder, once its per-scan stages and tables are done."""
    workspace = Workspace(root)
    spec, outcome = read_json(workspace.study), read_json(workspace.step_record("tables"))
    spec["scans"] = outcome["scans"]
    if spec["settings"]["command"] != "shape":
        spec["variables"][ICV] = outcome[ICV]
    return assemble_study(for_target(spec, target) if target else spec, root, threads)
