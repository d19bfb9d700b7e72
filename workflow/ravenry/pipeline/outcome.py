"""How a run went: what it had to do without, what it replaced, and what is now out of date."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from ravenry.cohort.terms import BY_REQUEST
from ravenry.cohort.wording import counted, listing
from ravenry.outputs.jobs import Record, Study
from ravenry.outputs.records import attempt_note, read_record
from ravenry.pipeline.fingerprints import digest
from ravenry.pipeline.planning import Job, Plan
from ravenry.pipeline.staging import finish
from ravenry.pipeline.study import load_study
from ravenry.steps.declarations import Steps
from ravenry.steps.step import Setup

MOST_LISTED = 20


def record_of(plan: Plan, job: Job) -> Record:
    """The job's record, or an empty one if it is still an earlier run's."""
    record = read_record(job.step.record(plan.steps.setup, job.subject))
    return record if record.get("key") == job.key else {}


def _omitted_scans(plan: Plan, study: Study) -> list[str]:
    """A line for each scan that the user wanted and did not get."""
    from ravenry.report.results import Results

    scans, results = study.scans, Results(study)
    left = scans[scans["status"].isin(("excluded", "failed")) & (scans["reason"] != BY_REQUEST)]
    lines = [f"{row.Index} {row.status}: {row.reason}" for row in left.itertuples()]
    if results.model:
        usable = results.predictions.loc[results.usable]
        refused = usable.loc[usable["status"] == "excluded", "reason"]
        lines += [f"{name} excluded: {reason}" for name, reason in refused.items()]
    fits = plan.jobs.get("fit", {})
    tried = {
        name: record_of(plan, fits[name])
        for name in results.usable
        if name in fits and fits[name].why
    }
    return lines + [
        f"{name} has no shapes: {r['reason']}"
        for name, r in tried.items()
        if r.get("status") == "failed"
    ]


def omissions(plan: Plan, study: Study) -> list[str]:
    """The last lines for the terminal; none if every scan was used."""
    if not (left := _omitted_scans(plan, study)):
        return []
    heading = f"Done without {counted(len(left), 'scan')}; see {study.layout.scans_table}:"
    rest = [f"and {len(left) - MOST_LISTED:,} more"] if len(left) > MOST_LISTED else []
    return [heading, *(f"  {line}" for line in left[:MOST_LISTED] + rest)]


def problems(setup: Setup) -> list[str]:
    """Why an analysis could not be made with the scans that were left."""
    steps = (step for step in Steps(setup).values() if step.scope != "scan")
    records = (
        read_record(step.record(setup, whose)) for step in steps for whose in step.subjects(setup)
    )
    return list(
        dict.fromkeys(f"error: {p}" for record in records for p in record.get("problems", []))
    )


def is_complete(plan: Plan) -> bool:
    return all(record_of(plan, job) for job in plan.pending if job.step.scope != "scan")


def failures(plan: Plan) -> list[str]:
    """Why the jobs that this run tried did not finish."""
    lines, since = [], plan.request.layout.specification("cohort", "").stat().st_mtime
    for job in plan.pending:
        note = attempt_note(job.step.record(plan.steps.setup, job.subject))
        if note.exists() and note.stat().st_mtime >= since:
            lines.append(
                f"error: {' '.join(filter(None, (job.step.name, job.subject)))}: {read_record(note)['cause']}"
            )
    return lines


def _places(names: Iterable[str], subject: str) -> Iterator[str]:
    """The public files in few words: an analysis's by their folders."""
    for parts in (PurePosixPath(name).parts for name in names):
        if (
            "work" not in parts[:2]
            and not parts[-1].endswith(".json")
            or subject in parts[1:-1]
            and parts[0] != "work"
        ):
            inside = parts[:-1]
            depth = (
                len(inside) - inside[::-1].index(subject)
                if subject in inside
                else 2 + (parts[0] == "prediction")
            )
            yield "/".join(parts[:depth]) + "/" * (depth < len(parts))


def _replaced(plan: Plan) -> list[str]:
    scans, places = set(), set[str]()
    for job in (job for job in plan.pending if job.replaces):
        record = record_of(plan, job)
        if job.step.scope != "scan":
            places.update(
                _places(
                    set(record.get("files", ())).difference(record.get("outdated", ())), job.subject
                )
            )
        elif record and not record.get("outdated"):
            scans.add(job.subject)
    return [f"files of {listing(sorted(scans), 3)}"] * bool(scans) + sorted(places)


def _outdated(plan: Plan) -> list[str]:
    """Results in OUT that the scans or the table, as they now are, would not give."""
    setup, places = plan.steps.setup, set[str]()
    tables = read_record(setup.layout.record("cohort", "tables"))
    now = {"the scans": digest(tables.get("key"))}
    # The table's other columns are read only when a run has a target.
    now |= {"columns": digest(plan.study["columns"])} if plan.study["columns"] else {}
    planned = {
        step.record(setup, whose): plan.jobs[name][whose]
        for name, step in plan.steps.items()
        if step.scope != "scan"
        for whose in step.subjects(setup)
    }
    asked = {
        job.subject: job.key["variables"]
        for job in planned.values()
        if job.subject and "variables" in job.key
    }
    for path in setup.layout.record("cohort", "tables").parent.glob("*.json"):
        record, subject = read_record(path), path.stem.rpartition(".")[0]
        key, names = record.get("key"), record.get("files", ())
        if path in planned:
            stale = key != planned[path].key and planned[path].step.scope != "template"
        else:
            parts = now | ({"variables": asked[subject]} if subject in asked else {})
            stale = not key or any(key.get(part, value) != value for part, value in parts.items())
        places.update(_places(names if stale else record.get("outdated", ()), subject))
    scans = {
        job.subject
        for job in plan.pending
        if job.replaces
        and job.step.scope == "scan"
        and record_of(plan, job).get("outdated", not record_of(plan, job))
    }
    return [f"files of {listing(sorted(scans), 3)}"] * bool(scans) + sorted(places)


def changes(plan: Plan) -> list[str]:
    """Lines that name the earlier results that the run replaced, and those that it left outdated."""
    named = {"Replaced": _replaced(plan), "Out of date, and kept": _outdated(plan)}
    return [f"{title}: {listing(names, MOST_LISTED)}" for title, names in named.items() if names]


def finish_and_tell(plan: Plan) -> None:
    """The end of a run of plain Snakemake. `ravenry` has its own."""
    finish(plan)
    lines = changes(plan) + failures(plan)
    if is_complete(plan):
        lines += omissions(plan, load_study(plan.request.layout)) + problems(plan.steps.setup)
    for line in lines:
        print(line, file=sys.stderr)
