"""Fitting the shapes of a batch of scans, since a process for each would cost more than the fit."""

import traceback
from collections.abc import Callable
from pathlib import Path

from ravenry.outputs.files import read_json
from ravenry.outputs.jobs import ScanJob
from ravenry.pipeline.attempts import Call, attempting, failure, remove_results, write_record
from ravenry.pipeline.scan_job import check_reach, load_scan, obstacle
from ravenry.pipeline.stages import FIT, FIT_SETTINGS
from ravenry.pipeline.workspace import Workspace, locked, why_outdated

type Fit = Callable[[list[ScanJob]], None]
NO_SEGMENTATION = {"status": "excluded", "reason": "no segmentation was given"}


def _results(job: ScanJob) -> list[Path]:
    patterns = (job.files.surface("*"), job.files.coefficients("*"))
    return [job.files.record("shape"), *(f for p in patterns for f in p.parent.glob(p.name))]


def _note(name: str) -> Path:
    """It exists if the scan's last fit was begun and did not finish."""
    return Workspace(Path.cwd()).scan_spec(name).with_name("fit-attempt.json")


def _fit_scan(name: str, call: Call, fit: Fit, from_atlas: bool) -> None:
    job, spec = load_scan(name, FIT_SETTINGS, call.threads)
    record, root, basis = job.files.record(FIT), job.layout.root, spec["basis"][FIT]
    note = _note(name)
    with locked(job.files.work / "lock"):
        if not why_outdated(record, basis, root):
            return
        remove_results(record, root, _results(job))
        if call.gives_up and note.exists():
            outcome = failure(note, FIT)
        else:
            with attempting(note, FIT):
                check_reach(job, spec, ("segmentation",))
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
    # A scan that ended an earlier attempt goes last, so that the others get their turn.
    for name in sorted(graph["batches"][int(call.subject)], key=lambda n: _note(n).exists()):
        try:
            _fit_scan(name, call, fit, graph["fits_from_atlas"])
        except Exception:
            traceback.print_exc()
            if call.gives_up:  # no attempt follows, so record the failure now
                _fit_scan(name, call, fit, graph["fits_from_atlas"])
            else:
                failed.append(name)
    if failed:
        raise SystemExit(f"The fit failed for {', '.join(failed)}.")
