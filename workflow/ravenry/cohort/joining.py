"""Giving scans the variables and times that further tables have for them."""

import os
from datetime import datetime
from pathlib import Path

from ravenry.cohort.classes import class_key
from ravenry.cohort.identity import IdIndex, prefixed_id
from ravenry.cohort.numbers import parse_number
from ravenry.cohort.roster import Roster, in_session
from ravenry.cohort.scans import IDS, ROLES, Scan, by_person
from ravenry.cohort.tables import Row, Table, is_dash, read_table
from ravenry.cohort.times import parse_time, parse_times
from ravenry.cohort.wording import counted, listing


def ids_of(row: Row, person: str | None = None) -> tuple[str, str | None]:
    """A row's participant and session, with their prefixes."""
    session = row.cells.get("session_id", "")
    participant = person or prefixed_id(row.cells["participant_id"], "sub")
    return participant, None if is_dash(session) else prefixed_id(session, "ses")


def _meanings(text: str) -> set[float | str | datetime | None]:
    """All that a cell may mean. Two tables agree if their cells have a meaning in common."""
    by_comma = parse_number(text, ",") if "," in text else None
    return {class_key(text), by_comma, parse_time(text, ())} - {None}


def _contradictions(scan: Scan, row: Row, keys: list[str]) -> list[str]:
    """Where `row` differs, in these columns, from what another table has said of the scan."""
    found = []
    for key in keys:
        if (text := row.cells.value(key)) and (cell := scan.cell(key)) and text != cell[0]:
            known, other = cell
            if not (is_dash(text) or is_dash(known) or _meanings(text) & _meanings(known)):
                found.append(
                    f"{row.place}: '{key}' of {scan.name} is {text!r}, but {known!r} in "
                    f"{other.place}."
                )
    return found


def _matched(
    roster: Roster, table: Table, people: dict[str, list[Scan]], owner: str | None = None
) -> list[tuple[Scan, Row, bool]]:
    """Each scan with its row, and whether that row is for its visit alone.

    A row without a scan becomes a scan without an image. `owner` is the person whose sessions.tsv
    this is, or None for a table with participant_id.
    """
    index, matched = IdIndex(people), []
    seen: dict[tuple[str, str | None], Row] = {}
    for rank, row in enumerate(table.rows):
        person, session = ids_of(row, owner)
        matches = index.matches(person)
        if len(matches) > 1:
            roster.problems.append(f"{row.place}: {person} could be {' or '.join(matches)}.")
            continue
        person = matches[0] if matches else person
        scans = people.get(person, [])
        if session and [scan.session for scan in scans] != [None]:
            scans = in_session(scans, session)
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
            matched.append((scan, row, bool(session)))
            if session:
                scan.row_numbers[table.path] = rank
    return matched


def join_people(roster: Roster, path: Path) -> None:
    """Add a table's columns. Where another table has the column too, their values must agree."""
    earlier = roster.columns.keys() - {*IDS, *ROLES}
    table = roster.read(path)
    shared = [key for key in table.columns if key in earlier]
    people = by_person(roster.scans)
    matched = _matched(roster, table, people)
    for scan, row, of_visit in matched:
        roster.problems += _contradictions(scan, row, shared)
        (scan.visit_rows if of_visit else scan.person_rows).insert(0, row)
        if of_visit and len(people.get(scan.participant, ())) > 1:
            scan.visit_columns.append(table.columns)
    listed = {scan for scan, *_ in matched}
    if unlisted := [scan.name for scan in roster.scans if scan not in listed]:
        roster.notes.append(
            f"{path.name} has no row for {counted(len(unlisted), 'scan')}: {listing(unlisted)}."
        )


def join_sessions(roster: Roster, root: Path, averaged: bool) -> None:
    """Add each person's sessions.tsv, whose columns replace those of participants.tsv.

    With `averaged`, a scan without a session may have been made from several, as sMRIPrep does.
    """
    for person, scans in by_person(roster.scans).items():
        path = root / person / f"{person}_sessions.tsv"
        if os.path.lexists(path) and not (averaged and scans[0].session is None):
            table = roster.read(path, "session_id")
            for scan in scans:
                scan.visit_columns.append(table.columns)
            for scan, row, _ in _matched(roster, table, {person: scans}, person):
                scan.visit_rows.insert(0, row)


def _listed_times(roster: Roster, path: Path) -> dict[str, datetime]:
    """The acq_time of each file in a scans.tsv, by its name without the extension."""
    if not os.path.lexists(path):
        return {}
    roster.tables.append(path)
    return parse_times(
        {
            _stem(row.cells["filename"]): text
            for row in read_table(path, roster.problems, "filename").rows
            if (text := row.cells.value("acq_time"))
        }
    )


def _stem(filename: str) -> str:
    return filename.replace("\\", "/").rpartition("/")[2].partition(".")[0]


def _time_in_bids(roster: Roster, scan: Scan, root: Path, image: Path) -> datetime | None:
    """The image's own time, else the session's, else that of the session's first file."""
    person, visit = scan.participant, f"{scan.participant}_{scan.session}_"
    times = _listed_times(roster, root / person / (scan.session or "") / f"{visit}scans.tsv")
    times = times or _listed_times(roster, root / person / f"{person}_scans.tsv")
    of_visit = [time for name, time in times.items() if name.startswith(visit)]
    return times.get(_stem(image.name)) or scan.acq_time or min(of_visit, default=None)


def add_times(roster: Roster, root: Path | None) -> None:
    """Set each scan's acq_time, from the tables and from the scans.tsv files under `root`."""
    texts = {scan: cell[0] for scan in roster.scans if (cell := scan.cell("acq_time"))}
    for scan, time in parse_times(texts).items():
        scan.acq_time = time
    if root:
        _add_times_of_files(roster, root)


def _add_times_of_files(roster: Roster, root: Path) -> None:
    for scans in by_person(scan for scan in roster.scans if scan.inputs).values():
        if len(scans) < 2:
            continue
        stated = {scan: scan.acq_time for scan in scans if scan.acq_time}
        for scan in scans:
            scan.acq_time = _time_in_bids(roster, scan, root, scan.inputs[roster.role])
        own = {scan: scan.acq_time or time for scan, time in stated.items()}
        if any(stated[a] < stated[b] and own[a] > own[b] for a in stated for b in stated):
            roster.problems.append(
                f"The acq_time in the scans.tsv files of {scans[0].participant} puts the sessions "
                "in another order than the acq_time of the sessions does. Correct one of them."
            )
