"""The tables step: each scan's status, and the cohort's scans.tsv and volumes.tsv."""

from collections import defaultdict

import pandas as pd

from ravenry.anatomy.quality import QC_METRICS, failures, outliers
from ravenry.cohort.terms import ICV, ICV_NAMES, MOTION, USABLE, IcvSource
from ravenry.cohort.wording import listing
from ravenry.outputs.files import read_json, write_json, write_table
from ravenry.outputs.jobs import Record, Study
from ravenry.outputs.measurements import Measurements, icv_source
from ravenry.outputs.shape_fits import ScanFits

type Rows = dict[str, Record]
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


def _judge_images(rows: Rows, study: Study) -> dict[str, Measurements]:
    """Set the status of each processed scan, and return the measurements of those measured."""
    measured = {}
    for name in study.images:
        row, files = rows[name], study.layout.scan(name)
        last = read_json(files.record("features"))
        if last["status"] != "ok":
            _remark(row, last["status"], last["reason"])
            continue
        measured[name] = Measurements.read(files)
        faults = [_worded(fault, measured[name]) for fault in failures(measured[name].figures)]
        if faults and name in study.kept:
            _remark(row, "flagged", "kept by the settings", *faults)
        elif faults:
            _remark(row, "excluded", *faults)
    return measured


def _judge_masks(rows: Rows, study: Study) -> None:
    for name in study.images:
        files = study.layout.scan(name)
        record = read_json(files.record("fit"))
        fitted = record["status"] == "ok"
        verdict = ScanFits.read(files).outcome if fitted else (record["status"], record["reason"])
        _remark(rows[name], *verdict)


def _flag_copies(rows: Rows, images: dict[str, str]) -> None:
    """One image under two IDs would be on both sides of a fold."""
    owners = defaultdict(list)
    for name, image in images.items():
        if rows[name]["status"] in USABLE:
            owners[image].append(name)
    for first, *others in owners.values():
        for name in others:
            _remark(rows[name], "flagged", f"its image is a copy of {first}'s")
        if others:
            _remark(rows[first], "flagged", f"its image is also {listing(others, 3)}'s")


def _frame(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), dtype=object))


def _write_volumes(
    scans: pd.DataFrame, measured: dict[str, Measurements], study: Study, source: IcvSource
) -> None:
    """An unusable scan keeps its row but gets no numbers, which would only look plausible."""
    usable = scans.index[scans["status"].isin(USABLE)]
    volumes = _frame({name: measured[name].volumes for name in usable})
    if study.own_icv:
        volumes[ICV] = pd.Series(study.own_icv)
    volumes = volumes.reindex(columns=list(dict.fromkeys([*TOTALS, *volumes.columns])))
    table = scans[["participant_id", "session_id"]].join(volumes, suffixes=("", " region"))
    write_table(study.layout.volumes_table, table)
    about = dict.fromkeys(volumes, {"Units": "mm^3"})
    about[ICV] = {"LongName": ICV_NAMES[source].capitalize(), **about[ICV]}
    write_json(study.layout.volumes_table.with_suffix(".json"), about)


def _worded(reason: str, scan: Measurements) -> str:
    """QC names `icv` as it is in a whole head."""
    name = ICV_NAMES[icv_source([scan])]
    return reason.replace(QC_METRICS[ICV].label, name.capitalize())


def _image_tables(rows: Rows, study: Study) -> tuple[pd.DataFrame, Record]:
    """The table of scans, and the usable scans' measured variables."""
    measured = _judge_images(rows, study)
    usable = {name: scan for name, scan in measured.items() if rows[name]["status"] in USABLE}
    figures = {
        name: scan.qc | {total: scan.volumes[total] for total in TOTALS}
        for name, scan in usable.items()
    }
    for name, reason in (outliers(_frame(figures)) if figures else {}).items():
        _remark(rows[name], "flagged", _worded(reason, usable[name]))
    _flag_copies(rows, study.images)
    for name, scan in measured.items():
        _remark(rows[name], rows[name]["status"], *scan.notes)
    scans = _frame(rows)
    source = "table" if study.own_icv else icv_source(usable.values())
    _write_volumes(scans, measured, study, source)
    qc = _frame({name: scan.qc | {"stripped": scan.stripped} for name, scan in measured.items()})
    return scans.join(qc), {
        ICV: study.own_icv or {name: scan.volumes[ICV] for name, scan in usable.items()},
        "icv_source": source,
        MOTION: {name: scan.qc["motion"] for name, scan in usable.items() if "motion" in scan.qc},
    }


def run(study: Study) -> Record:
    """Returns the rows and the measured variables, which later steps get in their `Study`."""
    planned = study.scans.astype(object).where(study.scans.notna(), None)
    rows: Rows = {str(name): dict(row) for name, row in planned.to_dict("index").items()}
    measured: Record = {ICV: {}}
    if study.settings["command"] == "shape":
        _judge_masks(rows, study)
        _flag_copies(rows, study.images)
        scans = _frame(rows)
    else:
        scans, measured = _image_tables(rows, study)
    write_table(study.layout.scans_table, scans)
    write_json(study.layout.scans_table.with_suffix(".json"), COLUMNS)
    return {"scans": rows, **measured}
