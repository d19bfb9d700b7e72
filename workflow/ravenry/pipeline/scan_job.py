"""Running a stage on one scan. Every scan pays for these imports four times, so they are few."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ravenry.cohort.errors import UnusableScan
from ravenry.outputs.files import read_json
from ravenry.outputs.jobs import Record, ScanJob
from ravenry.outputs.layout import Layout
from ravenry.pipeline.attempts import Call, attempting, failure, remove_results, write_record
from ravenry.pipeline.stages import STAGES
from ravenry.pipeline.workspace import ANTS_PYTHON, Workspace, locked, read_record

type Spec = dict[str, Any]


def load_scan(name: str, settings: tuple[str, ...], threads: int) -> tuple[ScanJob, Spec]:
    root = Path.cwd()
    spec = read_json(Workspace(root).scan_spec(name))
    inputs = {role: Path(path) for role, path in spec["inputs"].items()}
    layout = Layout(root, spec["settings"]["template"]["name"])
    told = {key: spec["settings"][key] for key in settings}
    chosen = told.get("registration")
    if chosen and chosen["engine"] == "ants" and (root / ANTS_PYTHON).exists():
        chosen["ants_python"] = os.fsdecode((root / ANTS_PYTHON).read_bytes().removesuffix(b"\n"))
    return ScanJob(name, inputs, told, layout, threads), spec


def obstacle(job: ScanJob, spec: Spec, earlier: str) -> Record | None:
    """The outcome that the scan inherits, if an earlier stage could not use it."""
    record = read_record(job.files.record(earlier))
    if record.get("basis") != spec["basis"][earlier]:
        raise RuntimeError(f"the result of the {earlier} stage is missing or out of date")
    return None if record["status"] == "ok" else {key: record[key] for key in ("status", "reason")}


def check_reach(job: ScanJob, spec: Spec, roles: tuple[str, ...]) -> None:
    """A file that planning could read, and this machine cannot, is no fault of the scan."""
    for role in filter(job.inputs.__contains__, roles):
        was_read = re.fullmatch("[0-9a-f]{64}", spec["hashes"][role])
        if was_read and not os.access(job.inputs[role], os.R_OK):
            raise OSError(f"the job's machine cannot read {job.inputs[role]}")


def _outcome(job: ScanJob, parts: tuple[Callable[[ScanJob], Record], ...]) -> Record:
    try:
        return {key: value for part in parts for key, value in part(job).items()}
    except UnusableScan as error:
        print(f"The scan cannot be used: {error}")
        return {"status": "excluded", "reason": " ".join(str(error).split())}


def run_stage(name: str, *parts: Callable[[ScanJob], Record]) -> None:
    """Run `parts`, which make up the stage, on the scan that the command line names."""
    call = Call.from_command_line()
    place = [stage.name for stage in STAGES].index(name)
    settings = tuple(key for stage in STAGES[: place + 1] for key in stage.settings)
    job, spec = load_scan(call.subject, settings, call.threads)
    record, note = job.files.record(name), job.files.work / "attempt.json"
    root, outputs = job.layout.root, STAGES[place].outputs(job.files)

    # A job of a killed run may still be at work on this scan.
    with locked(job.files.work / "lock"):
        remove_results(record, root, outputs)
        if call.gives_up:
            outcome = failure(note, name)
        else:
            with attempting(note, name):
                check_reach(job, spec, STAGES[place].inputs)
                inherited = obstacle(job, spec, STAGES[place - 1].name) if place else None
                outcome = inherited or _outcome(job, parts)
        if "reason" in outcome:
            remove_results(record, root, outputs)
        write_record(record, outcome, spec["basis"][name], root, outputs)
