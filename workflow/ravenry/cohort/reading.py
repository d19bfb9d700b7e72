"""From INPUT, a table of scans or a BIDS folder, to the roster."""

import os
from pathlib import Path

from ravenry.cohort import bids
from ravenry.cohort.errors import InputError
from ravenry.cohort.identity import LENGTH_LIMIT, label
from ravenry.cohort.image_files import identity
from ravenry.cohort.joining import add_times, ids_of, join_people, join_sessions
from ravenry.cohort.roster import Roster
from ravenry.cohort.scans import ROLES, Scan, by_person
from ravenry.cohort.tables import is_dash
from ravenry.cohort.terms import Settings
from ravenry.cohort.text import home_expanded
from ravenry.cohort.wording import counted, listing, suggestion


def _image_path(folder: Path, text: str) -> Path:
    path = folder / home_expanded(text)
    # A table written on Windows separates folders with backslashes.
    return folder / text.replace("\\", "/") if "\\" in text and not path.exists() else path


def _add_table(roster: Roster, path: Path) -> None:
    table = roster.read(path)
    if roster.role not in table.columns:
        hint = suggestion(roster.role, table.columns.values())
        hint = hint.replace("Choose from", "It has").replace("Did you mean", "Is it")
        roster.problems.append(f"{path.name} needs a column '{roster.role}' of paths. {hint}")
    roles = ROLES if roster.role == "t1w" else (roster.role,)
    for rank, row in enumerate(table.rows):
        texts = {role: row.cells.value(role) or "" for role in roles}
        paths = {role: _image_path(path.parent, t) for role, t in texts.items() if not is_dash(t)}
        roster.scans.append(Scan(*ids_of(row), row.place, paths, [row], row_numbers={path: rank}))
    for scans in by_person(roster.scans).values():
        for scan in scans if len(scans) > 1 else ():
            scan.visit_columns.append(table.columns)


def _check_filter_of_table(roster: Roster, wanted: bids.Filter) -> None:
    """One file of settings may serve a BIDS folder and a table, whose rows leave no choice."""
    known = bids.ENTITIES + bids.ENTITIES_OF_DERIVATIVES
    for key in wanted:
        if key not in known:
            roster.problems.append(f"bids_filter.{key} is no BIDS entity. {suggestion(key, known)}")
        elif key == "ses":
            roster.problems.append(
                "bids_filter.ses chooses only in a BIDS folder. With a table, remove the other "
                "sessions' rows, or name them in exclude."
            )


def _add_bids(roster: Roster, root: Path, wanted: bids.Filter) -> None:
    people, repeats = bids.find_images(root, roster.role), []
    if not people:
        raise InputError(f"{root} has no sub-* folders. Give a BIDS folder or a table of scans.")
    everything = [path for own in people.values() for paths in own.values() for path in paths]
    roster.problems += bids.filter_faults(wanted, everything)
    for person, sessions in people.items():
        for session, images in bids.candidates(sessions, wanted).items():
            scan = Scan(person, session, f"folder {Path(person, session or '')}")
            if images and (chosen := bids.last_run(images)):
                scan.inputs = {roster.role: chosen} | bids.precomputed(chosen)
                repeats += [chosen.name] * (len(images) > 1)
            else:
                scan.ambiguous_images = images
            roster.scans.append(scan)
    if repeats:
        roster.notes.append(
            f"Where there are several runs the last is used: {listing(repeats, 3)}. "
            "Set bids_filter.run to choose another."
        )


def _pass_over_unsuitable(roster: Roster, wanted: bids.Filter, kept: list[Scan]) -> None:
    """Leave out the T1 images whose names show that they would not be measured like the others."""
    images = {scan: scan.inputs["t1w"] for scan in roster.scans if scan.inputs}
    # Where all have a contrast agent, they can be compared with each other.
    mixed = not all(map(bids.has_contrast_agent, images.values()))
    for key, unsuitable, cause, leave_out in (
        ("space", bids.is_normalised, "is already in a template's space", True),
        ("ce", bids.has_contrast_agent, "was taken with a contrast agent", mixed),
    ):
        found = [scan for scan, image in images.items() if scan.inputs and unsuitable(image)]
        if not found:
            continue
        value = bids.entities(images[found[0]])[key]
        asked_for = wanted.get(key, "none").casefold() not in bids.WITHOUT
        dropped = [scan for scan in found if scan not in kept and not asked_for and leave_out]
        for scan in dropped:
            scan.inputs, scan.passed_over = {}, f"{images[scan].name} {cause}"
        if dropped:
            roster.notes.append(
                f"The only T1 image of {listing(scan.name for scan in dropped)} {cause} "
                f"({key}-{value}), which changes what is measured, so it is left out. To use it "
                "all the same, name the scan in keep."
            )
        if used := [scan.name for scan in found if scan.inputs]:
            roster.notes.append(f"The T1 image of {listing(used)} {cause} ({key}-{value}).")


def _note_kinds(roster: Roster) -> None:
    """Tell of the images that were taken from a BIDS folder besides plain T1w ones."""
    scans = [scan for scan in roster.scans if scan.inputs]
    if mp2rage := [scan.name for scan in scans if bids.is_mp2rage(scan.inputs["t1w"])]:
        roster.notes.append(f"MP2RAGE's UNIT1 image is used for {listing(mp2rage)}.")
    for role in bids.PRECOMPUTED:
        if names := [scan.inputs[role].name for scan in scans if role in scan.inputs]:
            roster.notes.append(
                f"For {len(names):,} of {counted(len(scans), 'scan')}, the folder's own "
                f"{role.replace('_', ' ')} image is used, such as {names[0]}."
            )


def _check_identities(roster: Roster) -> None:
    """Report IDs that are empty or too long, or that would share a file name."""
    names: dict[str, Scan] = {}
    people: dict[str, Scan] = {}
    for scan in roster.scans:
        for identifier in filter(None, (scan.participant, scan.session)):
            if not 0 < len(label(identifier).encode()) <= LENGTH_LIMIT:
                roster.problems.append(
                    f"{scan.place}: the ID {identifier[:80]!r} needs 1 to {LENGTH_LIMIT} letters "
                    "or digits."
                )
        # Some file systems do not tell letter cases apart.
        namesake = people.setdefault(label(scan.participant).casefold(), scan)
        twin = names.setdefault(scan.name.casefold(), scan)
        if namesake.participant != scan.participant:
            roster.problems.append(
                f"{scan.place}: {scan.participant} differs from {namesake.participant} "
                f"({namesake.place}) only in letter case or punctuation. Spell one person one "
                "way, and give two people different letters or digits."
            )
        elif twin is not scan:
            advice = "" if scan.session else " Give each scan of a person its own session_id."
            roster.problems.append(f"{scan.place} repeats {scan.name}, as in {twin.place}.{advice}")


def _check_files(roster: Roster) -> None:
    """Report any image that is listed for two scans."""
    owners: dict[str, Scan] = {}
    for scan in roster.scans:
        for path in scan.inputs.values():
            owner = owners.setdefault(identity(path), scan)
            if owner is not scan:
                roster.problems.append(
                    f"{scan.place}: {path.name} is listed for both {owner.name} and {scan.name}."
                )


def _add_bids_tables(roster: Roster, source: Path, root: Path, added: Path | None) -> None:
    people = root / "participants.tsv"
    if root != source:
        roster.notes.append(f"Variables come from the raw data set, {root}.")
    if os.path.lexists(people) and not (added and identity(added) == identity(people)):
        join_people(roster, people)
    join_sessions(roster, root, averaged=root != source)


def read_roster(settings: Settings, problems: list[str]) -> Roster:
    """Every scan of the input. Raises InputError only if there is nothing more to check."""
    source, wanted, root = Path(settings["input"]), settings["bids_filter"], None
    added = Path(settings["participants"]) if settings["participants"] else None
    roster = Roster("segmentation" if settings["command"] == "shape" else "t1w", problems)
    if source.is_dir():
        _add_bids(roster, source, wanted)
        _add_bids_tables(roster, source, root := bids.folder_of_tables(source), added)
    else:
        _add_table(roster, source)
        _check_filter_of_table(roster, wanted)
    if added:
        join_people(roster, added)
    if root and roster.role == "t1w":
        _pass_over_unsuitable(roster, wanted, roster.named(settings["keep"], "keep"))
        _note_kinds(roster)
    add_times(roster, root)
    _check_identities(roster)
    _check_files(roster)
    if not roster.scans:
        raise InputError(f"{source} lists no scans.")
    return roster
