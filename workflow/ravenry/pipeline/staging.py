"""What a run does to OUT before and after its jobs."""

import time
from pathlib import Path
from typing import IO

from ravenry.cohort.errors import Busy
from ravenry.outputs.files import locked
from ravenry.outputs.layout import LOCK, PROVENANCE
from ravenry.outputs.migrations import migrate
from ravenry.outputs.placeholders import remove_placeholders
from ravenry.outputs.provenance import add_origins, describe_run
from ravenry.pipeline.commands import expose_package
from ravenry.pipeline.planning import Plan
from ravenry.pipeline.specifications import write_specifications

CLOCK_SLACK = 60  # seconds


def claim(root: Path) -> IO[str]:
    """Lock OUT for as long as the returned file is open."""
    try:
        return locked(root / LOCK, wait=False)
    except BlockingIOError:
        raise Busy(f"Another run is using {root}. Wait for it to end, or stop it.") from None


def _clear_future_dates(root: Path) -> None:
    """After a copy between time zones, Snakemake would take every result for a new one."""
    soon = time.time() + CLOCK_SLACK
    if (root / PROVENANCE).exists() and (root / PROVENANCE).stat().st_mtime > soon:
        for file in root.rglob("*"):
            if file.is_file(follow_symlinks=False) and file.stat().st_mtime > time.time():
                file.touch()


def start(plan: Plan) -> None:
    """Write the plan into OUT, whose lock the caller holds. No result is touched."""
    layout = plan.steps.setup.layout
    migrate(layout)
    _clear_future_dates(layout.root)
    remove_placeholders(layout.root)  # those of a run that was killed
    layout.ants_python.unlink(missing_ok=True)  # it may name an environment that has gone
    layout.checked.unlink(missing_ok=True)
    describe_run(layout, plan.request.settings, plan.hashes, changes_files=bool(plan.pending))
    write_specifications(plan)
    if plan.request.conda:
        expose_package(layout.root)
    plan.started = True


def finish(plan: Plan) -> None:
    remove_placeholders(plan.request.root)
    add_origins(plan.steps.setup.layout)
