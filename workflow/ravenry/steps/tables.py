"""Each scan's status, and the cohort's tables: scans.tsv and volumes.tsv."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from ravenry.anatomy.quality import outliers
from ravenry.cohort.terms import ICV, USABLE
from ravenry.cohort.wording import listing
from ravenry.imaging.template import load_template
from ravenry.outputs.files import read_json, write_json, write_table
from ravenry.outputs.jobs import Record
from ravenry.outputs.layout import Layout
from ravenry.pipeline.cohort_job import step
from ravenry.pipeline.stages import FIT, STAGES
from ravenry.pipeline.study import SCAN_COLUMNS, Spec
from ravenry.pipeline.workspace import Workspace

TOTALS = ["gm", "wm", "csf", ICV]
COLUMNS = {
    "status": {
        "Levels": {
            "ok": "Analysed",
            "flagged": "Analysed, but worth a look",
            "excluded": "Not analysed: the image is missing or unusable, or the settings say so",
            "failed": "Not analysed: a job failed, and the next run tries again",
        }
    },
    "reason": {"Description": "Why the scan is not ok, and notes on how it was read"},
}


def _remark(row: Record, status: str, *reasons: str | None) -> None:
    row["status"] = status
    row["reason"] = "; ".join(filter(None, (row["reason"], *reasons))) or None


def _judge_images(spec: Spec, layout: Layout) -> dict[str, Record]:
    """Set the status of each processed scan, and return the measurements of those measured."""
    measured, kept = {}, set(spec["kept"])
    for name in spec["hashes"]:
        row, files = spec["scans"][name], layout.scan(name)
        last = read_json(files.record(STAGES[-1].name))
        if last["status"] != "ok":
            _remark(row, last["status"], last["reason"])
            continue
        measured[name] = record = read_json(files.record("measure"))
        if record["failures"] and name in kept:
            _remark(row, "flagged", "kept by the settings", *record["failures"])
        elif record["failures"]:
            _remark(row, "excluded", *record["failures"])
    return measured


def _judge_masks(spec: Spec, layout: Layout) -> None:
    from ravenry.steps.fit import outcome

    for name in spec["hashes"]:
        record = read_json(layout.scan(name).record(FIT))
        fitted = record["status"] == "ok"
        verdict = outcome(layout.scan(name)) if fitted else (record["status"], record["reason"])
        _remark(spec["scans"][name], *verdict)


def _flag_copies(spec: Spec, role: str) -> None:
    """One image under two IDs would be on both sides of a fold."""
    owners = defaultdict(list)
    for name, hashes in spec["hashes"].items():
        if spec["scans"][name]["status"] in USABLE:
            owners[hashes[role]].append(name)
    for first, *others in owners.values():
        for name in others:
            _remark(spec["scans"][name], "flagged", f"its image is a copy of {first}'s")
        if others:
            _remark(spec["scans"][first], "flagged", f"its image is also {listing(others, 3)}'s")


def _frame(rows: dict[str, Record]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), dtype=object))


def _write_volumes(scans: pd.DataFrame, measured: dict[str, Record], layout: Layout) -> None:
    """An unusable scan keeps its row but gets no numbers, which would only look plausible."""
    usable = scans.index[scans["status"].isin(USABLE)]
    volumes = _frame({name: measured[name]["volumes"] for name in usable})
    volumes = volumes.reindex(columns=list(dict.fromkeys([*TOTALS, *volumes.columns])))
    table = scans[SCAN_COLUMNS[:2]].join(volumes, suffixes=("", " region"))
    write_table(layout.volumes_table, table)
    write_json(layout.volumes_table.with_suffix(".json"), dict.fromkeys(volumes, {"Units": "mm^3"}))
    names = load_template(layout.template).names
    write_table(layout.atlas_names, pd.DataFrame({"index": names.keys(), "name": names.values()}))


def _image_tables(spec: Spec, layout: Layout) -> tuple[pd.DataFrame, dict[str, float]]:
    measured = _judge_images(spec, layout)
    usable = {n: r for n, r in measured.items() if spec["scans"][n]["status"] in USABLE}
    figures = {n: r["qc"] | {key: r["volumes"][key] for key in TOTALS} for n, r in usable.items()}
    for name, reason in (outliers(_frame(figures)) if figures else {}).items():
        _remark(spec["scans"][name], "flagged", reason)
    _flag_copies(spec, "t1w")
    for name, record in measured.items():
        _remark(spec["scans"][name], spec["scans"][name]["status"], *record["notes"])
    scans = _frame(spec["scans"])
    _write_volumes(scans, measured, layout)
    qc = _frame({n: r["qc"] | {"stripped": r["stripped"]} for n, r in measured.items()})
    return scans.join(qc), {name: record["volumes"][ICV] for name, record in usable.items()}


def run_tables() -> None:
    spec = read_json(Workspace(Path.cwd()).study)
    layout = Layout(Path.cwd(), spec["settings"]["template"]["name"])
    with step("tables") as outcome:
        if spec["settings"]["command"] == "shape":
            _judge_masks(spec, layout)
            _flag_copies(spec, "segmentation")
            scans = _frame(spec["scans"])
        else:
            scans, outcome[ICV] = _image_tables(spec, layout)
        write_table(layout.scans_table, scans)
        write_json(layout.scans_table.with_suffix(".json"), COLUMNS)
        outcome["scans"] = spec["scans"]
        if (scans["status"] == "failed").any():
            outcome["status"] = "provisional"
