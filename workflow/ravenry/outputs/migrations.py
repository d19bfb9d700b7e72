"""Bringing the cache of an earlier release up to date. Public files need no migration."""

import shutil

from ravenry.outputs.files import write_json
from ravenry.outputs.layout import Layout
from ravenry.outputs.records import read_record


def migrate(layout: Layout) -> None:
    """Release 0.1 had stamp files, one job for each target, and jobs that served all targets.

    Today other jobs own those jobs' files, so the old records must not have them removed.
    """
    work = layout.root / "work"
    if not (work / "graph.json").exists():
        return
    steps = work / "steps"
    for old in steps.glob("*.target.json"):
        old.rename(old.with_name(old.name.replace(".target.", ".metrics.")))
    for path in steps.glob("*.json"):
        if "basis" in (record := read_record(path)):
            write_json(path, record | {"shared": True})
    for journal in steps.glob("*.written"):
        journal.unlink()
    shutil.rmtree(work / "done", ignore_errors=True)
    (work / "graph.json").unlink()
