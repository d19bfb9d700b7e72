"""The last lines of a run, and its exit status."""

import sys
from pathlib import Path

import pandas as pd

from ravenry.cohort.identity import scan_name
from ravenry.cohort.jobs import USABLE, Study
from ravenry.cohort.wording import counted
from ravenry.pipeline.cohort_job import failed_fits
from ravenry.pipeline.planning import Plan
from ravenry.pipeline.study import BY_REQUEST, load_study
from ravenry.pipeline.workspace import read_record

MOST_LISTED = 20
LOG_LINES = 12


def _lost_scans(study: Study) -> list[str]:
    """A line for each scan that the user wanted and did not get."""
    scans = study.scans
    lost = scans[scans["status"].isin(("excluded", "failed")) & (scans["reason"] != BY_REQUEST)]
    lines = [f"{row.Index} {row.status}: {row.reason}" for row in lost.itertuples()]
    if study.settings["command"] == "predict" and study.layout.predictions.exists():
        predicted = pd.read_csv(study.layout.predictions, sep="\t", dtype=str)
        refused = predicted[predicted["status"] == "excluded"].fillna("")
        for row in refused.itertuples():
            name = scan_name(row.participant_id, row.session_id)
            if scans.at[name, "status"] in USABLE:
                lines.append(f"{name} excluded: {row.reason}")
    return lines + [f"{name} has no shapes: {why}" for name, why in failed_fits(study).items()]


def _explain_stop(plan: Plan, log: Path) -> None:
    said = log.read_text(encoding="utf-8", errors="replace")
    if "on user request" in said or "Will exit after finishing" in said:
        raise KeyboardInterrupt
    notes = (read_record(plan.workspace.step_record(f"{name}.attempt")) for name in plan.steps)
    causes = [f"error: the {note['stage']} step failed: {note['cause']}" for note in notes if note]
    print(*(causes or said.splitlines()[-LOG_LINES:]), sep="\n", file=sys.stderr)
    print(f"error: the run did not finish. Logs are in {log.parent}.", file=sys.stderr)


def close(plan: Plan, succeeded: bool, log: Path) -> int:
    if not succeeded:
        _explain_stop(plan, log)
        return 1
    records = {name: read_record(plan.workspace.step_record(name)) for name in plan.steps}
    if any(record.get("basis") != plan.steps[name].basis for name, record in records.items()):
        print("Snakemake's arguments stopped the run early. Run without them for the results.")
        return 0

    from ravenry.report.summary import lines

    study = load_study(plan.request.root)
    print("", *lines(study), sep="\n")
    if "report" in plan.steps:
        print(f"Report: {study.layout.report}")
    else:
        print(f"Tables: {study.layout.scans_table.parent}")
    if "predict" in plan.steps and study.layout.predictions.exists():
        print(f"Predictions: {study.layout.predictions}")
    if lost := _lost_scans(study):
        print(f"\nDone without {counted(len(lost), 'scan')}; see {study.layout.scans_table}:")
        print(*(f"  {line}" for line in lost[:MOST_LISTED]), sep="\n")
        if len(lost) > MOST_LISTED:
            print(f"  and {len(lost) - MOST_LISTED:,} more")
    sys.stdout.flush()
    problems = [problem for record in records.values() for problem in record.get("problems", [])]
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 3 if lost else 0
