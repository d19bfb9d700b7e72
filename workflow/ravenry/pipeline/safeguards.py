"""Refusing a run that would cost a finished study its results."""

import os
from pathlib import Path

from ravenry.cohort.cohort import Cohort
from ravenry.cohort.errors import InputError
from ravenry.cohort.terms import Settings, portable
from ravenry.cohort.wording import counted, listing
from ravenry.outputs.layout import PROVENANCE, Layout
from ravenry.outputs.records import read_record
from ravenry.pipeline.fingerprints import FileHashes


def _has_results(layout: Layout, scan: str) -> bool:
    return any(
        read_record(layout.scan(scan).record(step)).get("files") for step in ("anatomy", "fit")
    )


def check_images(cohort: Cohort, layout: Layout, dry_run: bool) -> None:
    """A new scan without its image is left out. One with results may be on an unmounted disk."""
    unread = {
        s.name: [p for p in s.inputs.values() if not os.access(p, os.R_OK)] for s in cohort.active
    }
    missing = {scan: paths for scan, paths in unread.items() if paths}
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
    role = cohort.roster.role
    if not dry_run and all(s.inputs[role] in unread[s.name] for s in cohort.active):
        raise InputError(f"{cause} {advice}")
    cohort.roster.notes.append(f"{cause} That affects {listing(missing)}.")


def holds_a_study(root: Path) -> bool:
    last = read_record(root / PROVENANCE).get("settings", {})
    return last.get("command") == "run" or any(root.glob("group/*/model.npz"))


def check_study_stays(
    settings: Settings, inputs: dict[str, dict[str, Path]], layout: Layout
) -> None:
    """`predict` in a study's folder may add scans to it, and must change none of the study's."""
    from ravenry.learning.model import SCAN_SETTINGS

    problems, hashes = [], FileHashes(layout.root)
    own, asked = (
        portable(read_record(layout.root / PROVENANCE).get("settings", settings)),
        portable(settings),
    )
    if differing := [name for name in SCAN_SETTINGS if own[name] != asked[name]]:
        problems.append(
            f"The study in {layout.root} has other settings than the model ({listing(differing)}), "
            "so its scans would be processed anew. Give another OUT."
        )
    changed = []
    for scan, images in inputs.items():
        known = read_record(layout.specification("scan", scan)).get("hashes", {})
        roles = {*known, *images} - {"segmentation"}
        if _has_results(layout, scan) and any(
            role not in images or known.get(role) != hashes.of(images[role]) for role in roles
        ):
            changed.append(scan)
    if changed:
        problems.append(
            f"The study in {layout.root} knows {listing(changed)} with another image. Give the new "
            "scans IDs of their own, or give another OUT."
        )
    if not layout.provenance.exists() and layout.home.exists() and any(layout.home.iterdir()):
        problems.append(f"{layout.home} holds files that this would write over. Give another OUT.")
    if problems:
        raise InputError(*problems)
