"""Who is in the cohort: scans from a table or a BIDS folder, joined with tables of variables."""

import os
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime
from itertools import filterfalse
from pathlib import Path

from ravenry.cohort import bids
from ravenry.cohort.errors import InputError
from ravenry.cohort.identity import (
    LENGTH_LIMIT,
    IdIndex,
    label,
    natural_order,
    prefixed_id,
    scan_name,
)
from ravenry.cohort.numbers import to_float
from ravenry.cohort.tables import Row, Table, read_table
from ravenry.cohort.terms import Settings
from ravenry.cohort.text import home_expanded
from ravenry.cohort.wording import counted, listing, suggestion

IDS = ("participant_id", "session_id")
# The columns that name image files.
ROLES = ("t1w", "brain_mask", "tissues", "segmentation")
# Dates that may start with the day or the month: 03/06/2022, 03062022 and 030622.
_DAY = "(0[1-9]|[12][0-9]|3[01])"
UNCLEAR_DATE = re.compile(rf"\D*(\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|{_DAY}{_DAY}(19|20)?\d\d)\D*")


@dataclass
class Scan:
    """One scan, with all that the tables say of it.

    `place` says where it was found, for messages: "scans.csv, line 3". `inputs` has its images by
    role. `cells` has the text of its variables by column key, and `places` where each was read.
    """

    participant: str
    session: str | None
    place: str
    inputs: dict[str, Path] = field(default_factory=dict)
    cells: dict[str, str] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    row_numbers: dict[Path, int] = field(default_factory=dict)  # in each table that lists it
    ambiguous_images: list[Path] = field(default_factory=list)  # if several could be the scan

    @property
    def name(self) -> str:
        return scan_name(self.participant, self.session)

    def take(self, row: Row) -> None:
        self.cells |= row.cells
        self.places |= dict.fromkeys(row.cells, row.place)


@dataclass
class Roster:
    """The scans of the input, before any setting selects among them.

    `role` is the kind of image that every scan needs. `columns` and `repeated` are those of all
    `tables` together. `problems` are faults, and `notes` tell the user of choices made for them.
    """

    role: str
    problems: list[str]
    scans: list[Scan] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    repeated: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)

    def read(self, path: Path, id_column: str = "participant_id") -> Table:
        table = read_table(path, self.problems, id_column)
        self.columns |= table.columns
        self.repeated |= table.repeated
        self.tables.append(path)
        for key in sorted(table.repeated.intersection(IDS + ROLES)):
            self.problems.append(f"{path.name} has several columns named '{key}'.")
        return table

    def named(self, identifiers: list[str], setting: str) -> list[Scan]:
        """The scans that a setting means by IDs such as 01, sub-01 or sub-01_ses-2."""
        people = _by_person(self.scans)
        index = IdIndex(people)
        # Users copy these names from the report and the folders.
        by_name = {scan.name: [scan] for scan in self.scans}
        by_name |= {scan_name(person, None): scans for person, scans in people.items()}
        chosen = [scan for identifier in identifiers for scan in by_name.get(identifier, ())]
        for identifier in filterfalse(by_name.__contains__, identifiers):
            person, _, session = identifier.partition("_ses-")
            matches = index.matches(prefixed_id(person, "sub"))
            scans = people[matches[0]] if len(matches) == 1 else []
            if session:
                scans = _in_session(scans, prefixed_id(session, "ses"))
            if not scans:
                hint = suggestion(
                    prefixed_id(identifier, "sub"), (scan.name for scan in self.scans)
                )
                self.problems.append(f"'{identifier}' in {setting} is not in the cohort. {hint}")
            chosen += scans
        return chosen


def _by_person(scans: list[Scan]) -> dict[str, list[Scan]]:
    people = defaultdict(list)
    for scan in scans:
        people[scan.participant].append(scan)
    return people


def _in_session(scans: list[Scan], session: str) -> list[Scan]:
    matches = IdIndex(scan.session for scan in scans if scan.session).matches(session)
    return [scan for scan in scans if [scan.session] == matches]


def _ids(row: Row, person: str | None = None) -> tuple[str, str | None]:
    session = row.cells.get("session_id")
    participant = person or prefixed_id(row.cells["participant_id"], "sub")
    return participant, prefixed_id(session, "ses") if session else None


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
        paths = {
            role: _image_path(path.parent, row.cells[role]) for role in roles if role in row.cells
        }
        scan = Scan(*_ids(row), row.place, paths, row_numbers={path: rank})
        scan.take(row)
        roster.scans.append(scan)


def _add_bids(roster: Roster, root: Path, wanted: dict[str, str]) -> None:
    repeats = []
    for person, session, images in bids.candidates(root, roster.role, wanted):
        scan = Scan(person, session, f"folder {Path(person, session or '')}")
        if images and (chosen := bids.last_run(images)):
            scan.inputs[roster.role] = chosen
            repeats += [chosen.name] * (len(images) > 1)
        else:
            scan.ambiguous_images = images
        roster.scans.append(scan)
    if not roster.scans:
        raise InputError(f"{root} has no sub-* folders. Give a BIDS folder or a table of scans.")
    if wanted:
        everything = [
            path for *_, paths in bids.candidates(root, roster.role, {}) for path in paths
        ]
        used = sorted(bids.entities_in(everything))
        roster.problems += [
            f"No image's name has the entity of bids_filter.{key}. {suggestion(key, used)}"
            for key in wanted
            if key not in used
        ]
    if repeats:
        roster.notes.append(
            f"Where there are several runs the last is used: {listing(repeats, 3)}. "
            "Set bids_filter.run to choose another."
        )


def _comparable(text: str) -> float | str:
    """A cell's value, such that two tables may spell it differently and still agree."""
    number = to_float(text)
    return " ".join(text.casefold().split()) if number is None else number


def _contradictions(scan: Scan, row: Row) -> list[str]:
    """Where `row` differs from what another table has said of the scan."""
    return [
        f"{row.place}: '{key}' of {scan.name} is {text!r}, but {scan.cells[key]!r} in "
        f"{scan.places[key]}."
        for key, text in row.cells.items()
        if key not in IDS + ROLES
        and key in scan.cells
        and _comparable(text) != _comparable(scan.cells[key])
    ]


def _join(roster: Roster, table: Table, people: dict[str, list[Scan]], owner: str | None) -> None:
    """Give scans the variables in their rows. A row without a scan becomes a scan without image.

    `owner` is the person whose sessions.tsv this is, or None for a table with participant_id.
    """
    index = IdIndex(people)
    seen: dict[tuple[str, str | None], Row] = {}
    for rank, row in enumerate(table.rows):
        person, session = _ids(row, owner)
        matches = index.matches(person)
        if len(matches) > 1:
            roster.problems.append(f"{row.place}: {person} could be {' or '.join(matches)}.")
            continue
        person = matches[0] if matches else person
        scans = people.get(person, [])
        if session and [scan.session for scan in scans] != [None]:
            scans = _in_session(scans, session)
            session = scans[0].session if scans else session
        if not scans:
            if owner:  # sessions.tsv also lists visits at which no T1 scan was planned
                continue
            scans = [Scan(person, session, row.place)]
            roster.scans += scans
        # Two rows for one image are an error, even if they name different sessions. A person who
        # has no image may have a row for each session.
        visit = scans[0].session if session and scans[0].inputs else session
        earlier = seen.setdefault((person, visit), row)
        if earlier is not row:
            roster.problems.append(f"{row.place} repeats {person}, as in {earlier.place}.")
            continue
        for scan in scans:
            if owner:  # a visit's missing age is not the person's age at another visit
                for key in set(table.columns) - {*IDS}:
                    scan.cells.pop(key, None)
            roster.problems += _contradictions(scan, row)
            scan.take(row)
            if session:
                scan.row_numbers[table.path] = rank


def _join_people(roster: Roster, path: Path) -> None:
    table = roster.read(path)
    _join(roster, table, _by_person(roster.scans), None)
    rows = {row.place for row in table.rows}
    if unlisted := [scan.name for scan in roster.scans if rows.isdisjoint(scan.places.values())]:
        roster.notes.append(
            f"{path.name} has no row for {counted(len(unlisted), 'scan')}: {listing(unlisted)}."
        )


def _join_sessions(roster: Roster, root: Path) -> None:
    for person, scans in _by_person(roster.scans).items():
        path = root / person / f"{person}_sessions.tsv"
        if os.path.lexists(path):
            _join(roster, roster.read(path, "session_id"), {person: scans}, person)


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
            owner = owners.setdefault(os.path.realpath(path), scan)
            if owner is not scan:
                roster.problems.append(
                    f"{scan.place}: {path.name} is listed for both {owner.name} and {scan.name}."
                )


def _stated_order(visits: list[Scan]) -> list[Scan] | None:
    """One person's scans from first to last, or None if the input does not say.

    acq_time decides. Without it, session names that differ only in a number go by that number, and
    others, such as pre and post, go by the order of a table that lists them all.
    """
    order = None
    sessions = [scan.session or "" for scan in visits]
    numbered = len({re.sub(r"\d+", "", session) for session in sessions}) == 1
    if len(visits) > 1 and all(map(UNCLEAR_DATE.fullmatch, sessions)):
        numbered = False
    elif numbered:
        order = sorted(visits, key=lambda scan: natural_order(scan.session or ""))
    elif visits and (
        tables := [t for t in visits[0].row_numbers if all(t in s.row_numbers for s in visits)]
    ):
        order = sorted(visits, key=lambda scan: scan.row_numbers[tables[0]])
    if len(visits) < 2 or not all("acq_time" in scan.cells for scan in visits):
        return order
    try:
        times = {scan.name: datetime.fromisoformat(scan.cells["acq_time"]) for scan in visits}
        by_time = sorted(order or visits, key=lambda scan: times[scan.name])
    except ValueError, TypeError:  # 03/04/2021 could be in March or April
        return order if numbered else None
    return by_time if order or len(set(times.values())) == len(visits) else None


def unordered_people(scans: list[Scan]) -> list[str]:
    """The people with several scans whose order the input does not state."""
    people = _by_person(scans).items()
    return [person for person, own in people if _stated_order(own) is None]


def in_order(scans: list[Scan], dropped: Container[str]) -> list[Scan]:
    """People by ID, each with their sessions in order, and those that are not processed last."""
    ordered = []
    people = _by_person(scans)
    for person in sorted(people, key=natural_order):
        used = [scan for scan in people[person] if scan.inputs and scan.name not in dropped]
        ordered += _stated_order(used) or used
        ordered += [scan for scan in people[person] if scan not in used]
    return ordered


def read_roster(settings: Settings, problems: list[str]) -> Roster:
    """Every scan of the input. Raises InputError only if there is nothing more to check."""
    source = Path(settings["input"])
    roster = Roster("segmentation" if settings["command"] == "shape" else "t1w", problems)
    if source.is_dir():
        _add_bids(roster, source, settings["bids_filter"])
    else:
        _add_table(roster, source)
    if not settings["participants"] and os.path.lexists(source / "participants.tsv"):
        _join_people(roster, source / "participants.tsv")
    if source.is_dir():
        _join_sessions(roster, source)
    if settings["participants"]:
        _join_people(roster, Path(settings["participants"]))
    _check_identities(roster)
    _check_files(roster)
    if not roster.scans:
        raise InputError(f"{source} lists no scans.")
    return roster
