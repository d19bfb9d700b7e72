"""The scans and analyses that a finished run had to do without."""

from pathlib import Path

from ravenry.cohort.terms import BY_REQUEST
from ravenry.cohort.wording import counted
from ravenry.outputs.files import read_json
from ravenry.outputs.jobs import Study
from ravenry.pipeline.cohort_job import failed_fits
from ravenry.pipeline.workspace import Workspace, read_record
from ravenry.report.results import Results

MOST_LISTED = 20


def _lost_scans(study: Study) -> list[str]:
    """A line for each scan that the user wanted and did not get."""
    scans = study.scans
    lost = scans[scans["status"].isin(("excluded", "failed")) & (scans["reason"] != BY_REQUEST)]
    lines = [f"{row.Index} {row.status}: {row.reason}" for row in lost.itertuples()]
    if (results := Results(study)).model:
        usable = results.predictions.loc[results.usable]
        refused = usable.loc[usable["status"] == "excluded", "reason"]
        lines += [f"{name} excluded: {reason}" for name, reason in refused.items()]
    return lines + [f"{name} has no shapes: {why}" for name, why in failed_fits(study).items()]


def losses(study: Study) -> list[str]:
    """The last lines for the terminal; none if every scan was used."""
    if not (lost := _lost_scans(study)):
        return []
    heading = f"Done without {counted(len(lost), 'scan')}; see {study.layout.scans_table}:"
    rest = [f"and {len(lost) - MOST_LISTED:,} more"] if len(lost) > MOST_LISTED else []
    return [heading, *(f"  {line}" for line in lost[:MOST_LISTED] + rest)]


def problems(root: Path) -> list[str]:
    """Why an analysis could not be done with the scans that were left."""
    workspace = Workspace(root)
    records = (read_record(workspace.step_record(s)) for s in read_json(workspace.graph)["steps"])
    return [f"error: {problem}" for record in records for problem in record.get("problems", [])]
