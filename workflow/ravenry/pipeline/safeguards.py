"""Refusing a run that would cost a finished study its results."""

import os
from dataclasses import replace
from pathlib import Path

from ravenry.cohort.cohort import Cohort
from ravenry.cohort.errors import InputError
from ravenry.cohort.image_files import image_files
from ravenry.cohort.wording import counted, listing
from ravenry.outputs.layout import PROVENANCE, Layout
from ravenry.outputs.records import has_files, read_record


def _has_results(layout: Layout, scan: str) -> bool:
    return any(has_files(read_record(layout.scan(scan).record(s))) for s in ("anatomy", "fit"))


def check_images(cohort: Cohort, layout: Layout, dry_run: bool) -> None:
    """A new scan without its image is left out. One with results may be on an unmounted disk."""
    files = {s.name: [f for p in s.inputs.values() for f in image_files(p)] for s in cohort.active}
    unread = {scan: [f for f in own if not os.access(f, os.R_OK)] for scan, own in files.items()}
    missing = {scan: paths for scan, paths in unread.items() if paths}
    # A BIDS folder names no image that has gone, but the last run did.
    role, asked = cohort.roster.role, (s for s in cohort.scans if s.name not in cohort.dropped)
    for scan in (s.name for s in asked if s.name not in files and not s.passed_over):
        last = read_record(layout.specification("scan", scan)).get("inputs", {}).get(role)
        if last and not os.access(last, os.R_OK) and _has_results(layout, scan):
            missing[scan] = [Path(last)]
    if not missing:
        return
    done = {scan: paths for scan, paths in missing.items() if _has_results(layout, scan)}
    paths = [path for paths in (done or missing).values() for path in paths]
    cause = f"{counted(len(paths), 'image')} cannot be found or read: {listing(paths)}."
    advice = (
        "A table's paths start from its own folder. Has it been moved, or is a disk not mounted?"
    )
    if done:
        raise InputError(
            f"{cause} OUT has results of {listing(done)}, and is left as it is. {advice} "
            "To go on without a scan, name it in the setting exclude."
        )
    if not dry_run and all(s.inputs[role] in unread[s.name] for s in cohort.active):
        raise InputError(f"{cause} {advice}")
    cohort.roster.notes.append(f"{cause} That affects {listing(missing)}.")


def holds_a_study(root: Path) -> bool:
    last = read_record(root / PROVENANCE).get("settings", {})
    return last.get("command") == "run" or any(root.glob("group/*/model.npz"))


def check_study_stays(layout: Layout, jobs: list[tuple[str, str, bool]]) -> None:
    """`predict` in a study's folder may add scans to it, and must change none of its results.

    `jobs` has the scan ("" for the template), why it would run, and whether it replaces files.
    """
    study = read_record(replace(layout, beside_study=False).specification("cohort", ""))
    known = [(scan, why) for scan, why, files in jobs if files or scan in study.get("hashes", ())]
    replaced = {scan or "the template": why for scan, why in reversed(known)}  # its first reason
    if others := [scan for scan, why in replaced.items() if why == "image changed"]:
        raise InputError(
            f"The study in {layout.root} knows {listing(others)} with another image. Give the new "
            "scans IDs of their own, or give another OUT."
        )
    if changed := {name: why for name, why in replaced.items() if why.endswith("changed")}:
        raise InputError(
            f"This would replace the files of {listing(changed)} in the study in {layout.root} "
            f"({listing(dict.fromkeys(changed.values()))}). Give another OUT, or first run the "
            "study again with the model's settings."
        )
    if not layout.provenance.exists() and layout.home.exists() and any(layout.home.iterdir()):
        raise InputError(f"{layout.home} holds files that this would write over. Give another OUT.")
