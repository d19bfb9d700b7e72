"""Making OUT ready for Snakemake: the lock, the specifications and the stamps."""

import os
import shutil
import time
from dataclasses import asdict
from pathlib import Path
from typing import IO

from ravenry.cohort.errors import Busy
from ravenry.cohort.settings import merged
from ravenry.outputs.files import update_json
from ravenry.pipeline.checking import Request
from ravenry.pipeline.fingerprints import FileHashes
from ravenry.pipeline.graph import Graph
from ravenry.pipeline.planning import Plan, make_plan
from ravenry.pipeline.provenance import write_provenance
from ravenry.pipeline.stages import FIT, FIT_SETTINGS, STAGES
from ravenry.pipeline.workspace import Workspace, locked

SCAN_SETTINGS = sorted({*FIT_SETTINGS, *(key for stage in STAGES for key in stage.settings)})
CLOCK_SLACK = 3600  # seconds by which a node's clock may be behind


def claim(root: Path) -> IO[str]:
    """Lock OUT for as long as the returned file is open."""
    try:
        return locked(Workspace(root).lock, wait=False)
    except BlockingIOError:
        raise Busy(f"Another run is using {root}. Wait for it to end, or stop it.") from None


def plan_run(request: Request, dry_run: bool) -> Plan:
    workspace = Workspace(request.root)
    hashes = FileHashes(workspace.hashes)
    try:
        return make_plan(request, hashes, dry_run)
    finally:
        if workspace.folder.is_dir():
            hashes.save()


def _write_specifications(plan: Plan) -> None:
    settings, workspace, ants = plan.request.settings, plan.workspace, plan.request.ants
    told = merged(settings, {"registration": {"ants_python": ants and ants.path}})
    inputs = {}
    for scan in plan.request.cohort.active:
        spec = {
            "inputs": {role: str(path) for role, path in scan.inputs.items()},
            "hashes": {role: plan.hashes[path] for role, path in scan.inputs.items()},
            "settings": {key: told[key] for key in SCAN_SETTINGS},
            "basis": {rule: job.basis for rule, job in plan.scans[scan.name].items()},
        }
        update_json(workspace.scan_spec(scan.name), spec)
        inputs[scan.name] = spec["hashes"]
    steps = {name: job.basis for name, job in plan.steps.items()}
    update_json(workspace.study, plan.study | {"basis": steps, "hashes": inputs})
    write_provenance(workspace.root, settings, plan.hashes, ants.version if ants else None)


def _set_stamps(plan: Plan) -> None:
    """Leave a stamp for each job that need not run, and no other."""
    current = {job.name for job in plan.jobs if not job.why and job.rule != FIT}
    fitted = set(range(len(plan.batches))).difference(plan.pending_batches)
    current.update(f"{number}.{FIT}" for number in fitted)
    folder = plan.workspace.stamps
    folder.mkdir(parents=True, exist_ok=True)
    present = {path.name for path in folder.iterdir()}
    for name in present - current:
        (folder / name).unlink()
    for name in current - present:
        (folder / name).touch()
    # One date for all, so that Snakemake finds none newer than another.
    now = time.time() - CLOCK_SLACK
    for name in current:
        os.utime(f"{folder}/{name}", (now, now))


def _forget_earlier_runs(root: Path) -> None:
    """Snakemake's notes of a killed run would stop this one, and its others add nothing to ours."""
    for name in ("locks", "incomplete", "metadata"):
        shutil.rmtree(root / ".snakemake" / name, ignore_errors=True)


def _graph(plan: Plan) -> Graph:
    settings = plan.request.settings
    with_images = {name: jobs for name, jobs in plan.scans.items() if STAGES[-1].name in jobs}
    return Graph(
        scans=list(with_images),
        batches=plan.batches,
        steps=list(plan.steps),
        fits_from_atlas=plan.request.fits_from_atlas,
        pending_scans=sum(bool(jobs[STAGES[-1].name].why) for jobs in with_images.values()),
        engine=settings["registration"]["engine"],
        ants_from_conda=settings["registration"]["engine"] == "ants" and not plan.request.ants,
    )


def stage(plan: Plan, dry_run: bool = False) -> None:
    """Write the plan into OUT, whose lock the caller holds. No result is touched."""
    if not dry_run:
        _write_specifications(plan)
    update_json(plan.workspace.graph, asdict(_graph(plan)))
    _forget_earlier_runs(plan.workspace.root)
    _set_stamps(plan)
