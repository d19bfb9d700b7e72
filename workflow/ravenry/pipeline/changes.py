"""Naming the earlier results that a run replaced, and those that it left out of date."""

from collections.abc import Iterable, Iterator

from ravenry.cohort.wording import listing
from ravenry.outputs.jobs import Record
from ravenry.outputs.records import read_record
from ravenry.pipeline.fingerprints import digest
from ravenry.pipeline.planning import Plan

MOST_LISTED = 20


def _places(names: Iterable[str], target: str) -> Iterator[str]:
    """Public files in few words: an analysis's by their folders, and no sidecars or charts."""
    for name in names:
        *folders, file = name.split("/")
        if folders[:1] == ["work"]:
            continue
        if target in folders[1:]:
            yield "/".join(folders[: len(folders) - folders[::-1].index(target)]) + "/"
        elif folders[:2] == ["group", "shape"]:
            yield "group/shape/"
        elif "figures" not in folders and not file.endswith(".json"):
            yield name


def _unasked_and_outdated(plan: Plan, planned: set[object]) -> Iterator[str]:
    """The results of earlier runs that the scans or the table, as they now are, would not give."""
    tables = plan.record_path(plan.jobs["tables"][""])
    now = {"the scans": digest(read_record(tables).get("key"))}
    if plan.study["columns"]:  # they are read only when a run has a target
        now["columns"] = digest(plan.study["columns"])
    for path in set(tables.parent.glob("*.json")) - planned:
        record, target = read_record(path), path.stem.rpartition(".")[0]
        asked = plan.jobs.get("figures", {}).get(target)
        parts = now | ({"variables": asked.key["variables"]} if asked else {})
        key = record.get("key")
        stale = not key or any(key.get(part, value) != value for part, value in parts.items())
        yield from _places(record.get("files" if stale else "outdated", ()), target)


def _split(record: Record, key: object) -> tuple[list[str], list[str]]:
    """The files that a job has replaced, and those that are still an earlier run's."""
    files = list(record.get("files", ()))
    old = record.get("outdated", []) if record.get("key") == key else files
    return [name for name in files if name not in old], old


def changes(plan: Plan) -> list[str]:
    """A line for each of the two kinds, if there are any."""
    planned = {
        plan.record_path(j)
        for n, s in plan.steps.items()
        if s.scope != "scan"
        for j in plan.jobs[n].values()
    }
    places: tuple[set[str], set[str]] = set(), set(_unasked_and_outdated(plan, set(planned)))
    scans: tuple[set[str], set[str]] = set(), set()
    for job in (job for job in plan.pending if job.replaces):
        record = read_record(plan.record_path(job))
        for kind, names in enumerate(_split(record, job.key)):
            if job.step.scope != "scan":
                places[kind].update(_places(names, job.subject))
            elif names or (kind == 0 and record.get("status") == "excluded"):
                scans[kind].add(job.subject)
    lines = []
    for title, whose, where in zip(
        ("Replaced", "Out of date, and kept"), scans, places, strict=True
    ):
        named = [f"files of {listing(sorted(whose), 3)}"] * bool(whose) + sorted(where)
        lines += [f"{title}: {listing(named, MOST_LISTED)}"] if named else []
    return lines
