"""The last lines of a run, and its exit status."""

import re
import sys
from pathlib import Path

from ravenry.pipeline.losses import losses, problems
from ravenry.pipeline.planning import Plan
from ravenry.pipeline.study import load_study
from ravenry.pipeline.workspace import read_record

LOG_LINES = 12


def _lines(log: Path) -> list[str]:
    return log.read_text(encoding="utf-8", errors="replace").splitlines()


def _explain_stop(plan: Plan, log: Path) -> None:
    said = "\n".join(_lines(log))
    if "on user request" in said or "Will exit after finishing" in said:
        raise KeyboardInterrupt
    # Snakemake names the log of a job that failed, and the log's last line says why.
    causes = []
    for name in dict.fromkeys(re.findall(r"log: (\S+) \(check log", said)):
        if (path := plan.request.root / name).exists():
            last = (_lines(path) or ["the job was stopped from outside"])[-1]
            causes += [] if last.startswith("Done in") else [f"error: {name}: {last}"]
    print(*(causes or said.splitlines())[-LOG_LINES:], sep="\n", file=sys.stderr)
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
    if lost := losses(study):
        print("", *lost, sep="\n")
    if faults := problems(plan.request.root):
        print(*faults, sep="\n", file=sys.stderr)
    return 1 if faults else 3 if lost else 0
