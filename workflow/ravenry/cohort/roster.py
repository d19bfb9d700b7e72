"""Who is in the cohort, and which tables tell of them."""

from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from ravenry.cohort.identity import IdIndex, prefixed_id, scan_name
from ravenry.cohort.scans import IDS, ROLES, Scan, by_person
from ravenry.cohort.tables import Table, read_table
from ravenry.cohort.wording import suggestion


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
        people = by_person(self.scans)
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
                scans = in_session(scans, prefixed_id(session, "ses"))
            if not scans:
                hint = suggestion(
                    prefixed_id(identifier, "sub"), (scan.name for scan in self.scans)
                )
                self.problems.append(f"'{identifier}' in {setting} is not in the cohort. {hint}")
            chosen += scans
        return chosen


def in_session(scans: list[Scan], session: str) -> list[Scan]:
    matches = IdIndex(scan.session for scan in scans if scan.session).matches(session)
    return [scan for scan in scans if [scan.session] == matches]
