"""Fitting the shapes of a batch of scans, since a process for each would cost more than the fit."""

import traceback
from collections.abc import Callable
from pathlib import Path

from ravenry.cohort.files import read_json
from ravenry.cohort.jobs import ScanJob
from ravenry.pipeline.attempts import Call, attempting, failure, remove_results, write_record
from ravenry.pipeline.scan_job import load_scan, obstacle
from ravenry.pipeline.stages import FIT, FIT_SETTINGS
from ravenry.pipeline.workspace import Workspace, locked, why_outdated

Fit = Callable[[list[ScanJob]], None]
NO_SEGMENTATION = {"status": "excluded", "reason": "no segmentation was given"}


def _results(job: ScanJob) -> list[Path]:
    surfaces = job.files.surface("*")
    return [job.files.record("shape"), *surfaces.parent.glob(f"{surfaces.stem}.*")]


def _fit_scan(name: str, call: Call, fit: Fit, from_atlas: bool) -> None:
    job, spec = load_scan(name, FIT_SETTINGS, call.threads)
    record, root, basis = job.files.record(FIT), job.layout.root, spec["basis"][FIT]
    note = job.files.work / "fit-attempt.json"
    with locked(job.files.work / "lock"):
        if not why_outdated(record, basis, root):
            return
        remove_results(record, root, _results(job))
        if call.gives_up:
            outcome = failure(note, FIT)
        else:
            with attempting(note, FIT):
                if from_atlas:
                    outcome = obstacle(job, spec, "measure") or {}
                else:
                    outcome = {} if "segmentation" in job.inputs else NO_SEGMENTATION
                if not outcome:
                    fit([job])
        write_record(record, outcome, basis, root, _results(job))


def run_batch(fit: Fit) -> None:
    """Fit the batch's outdated scans. One that fails does not cost the others their fit."""
    call, failed = Call.from_command_line(), []
    graph = read_json(Workspace(Path.cwd()).graph)
    for name in graph["batches"][int(call.subject)]:
        try:
            _fit_scan(name, call, fit, graph["fits_from_atlas"])
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise SystemExit(f"The fit failed for {', '.join(failed)}.")
