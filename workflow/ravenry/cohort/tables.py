"""Reading a lab's table, as text or a workbook, into rows of text."""

import re
import unicodedata
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

from ravenry.cohort.errors import InputError
from ravenry.cohort.sheets import SEPARATORS, Lines, readings
from ravenry.cohort.wording import listing

MISSING = {
    *("", "n/a", "na", "n.a.", "n.a", "<na>", "nan", "null", "?", "??", "???", "."),
    *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!"),
}
SUMMARY_ROWS = ("total", "totals", "mean", "average")
HEADER_WITHIN = 1000  # rows


class Cells(Mapping[str, str]):
    """A row's text by `column_key`, without its missing values.

    The row is kept as one string. A biobank's table has tens of millions of cells, of which a run
    reads few, and a string for each would take gigabytes.
    """

    __slots__ = ("_ends", "positions", "text")

    def __init__(self, positions: dict[str, int], texts: list[str]) -> None:
        self.positions, self.text = positions, "".join(texts)
        self._ends = array("I", list(accumulate(map(len, texts), initial=0)))

    def value(self, key: str) -> str | None:
        position = self.positions.get(key)
        if position is None or position + 1 >= len(self._ends):
            return None
        text = self.text[self._ends[position] : self._ends[position + 1]].strip()
        return None if text.casefold() in MISSING else text

    def containing(self, pattern: str) -> Iterator[str]:
        """The cells in which this pattern starts. Much quicker than a look at each."""
        for match in re.finditer(pattern, self.text):
            after = bisect_right(self._ends, match.start())
            yield self.text[self._ends[after - 1] : self._ends[after]].strip()

    def __getitem__(self, key: str) -> str:
        if (text := self.value(key)) is None:
            raise KeyError(key)
        return text

    def __iter__(self) -> Iterator[str]:
        return filter(self.value, self.positions)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True, eq=False)
class Row:
    """One row of a table. `place` names its file and line, for messages."""

    place: str
    cells: Cells


@dataclass(frozen=True)
class Table:
    """A table's rows, and `columns`, which maps each `column_key` to the header as it was typed.

    `repeated` has the keys that more than one column has.
    """

    path: Path
    columns: dict[str, str]
    repeated: frozenset[str]
    rows: list[Row]


def column_key(header: str) -> str:
    """The header in lower case with underscores for spaces, by which a column is looked up."""
    return "_".join(unicodedata.normalize("NFC", header).casefold().split())


def is_dash(text: str) -> bool:
    """Whether a cell has only dashes. That is a missing value, except beside a class `+`."""
    return not text.strip("-\u2010\u2011\u2012\u2013\u2014\u2212")


def _find_table(path: Path, id_column: str) -> tuple[list[str], Lines, bool]:
    """The header that has `id_column`, the lines below it, and whether they are a workbook's."""
    options, workbook = readings(path)
    found, first_rows = [], []
    for lines in options:
        first: list[str] = []
        with suppress(InputError):  # the wrong separator can make one huge cell
            for _, cells in islice(lines, HEADER_WITHIN):
                first = first or (cells if any(cells) else [])
                if id_column in map(column_key, cells):
                    found.append((cells, lines))
                    break
        first_rows.append(first)
    if not found:
        header = max(first_rows, key=len, default=[])
        seen = f"Its first row has: {listing(repr(cell[:30]) for cell in header)}."
        raise InputError(
            f"{path} has no column '{id_column}'. {seen if header else 'It is empty.'}"
        )
    if workbook and len(found) > 1:
        raise InputError(f"{path} has several sheets with a column '{id_column}'. Keep one.")
    return *max(found, key=lambda table: len(table[0])), workbook


def _swallows_rows(cell: str, width: int) -> bool:
    """Whether a cell contains whole rows of `width` cells, as after an unclosed quote."""
    later_lines = cell.strip().splitlines()[1:]
    return any(line.count(mark) == width - 1 > 0 for line in later_lines for mark in SEPARATORS)


def read_table(path: Path, problems: list[str], id_column: str = "participant_id") -> Table:
    """The table whose header is the first row with `id_column`. Faulty rows go to `problems`."""
    header, body, workbook = _find_table(path, id_column)
    keys = [column_key(cell) for cell in header]
    positions = {key: position for position, key in enumerate(keys) if key}
    # A short row of a text file is refused, since any of its cells may be the missing one. In a
    # workbook each cell knows its column.
    fewest = 0 if workbook else max(positions.values()) + 1
    rows = []
    for line, texts in body:
        place, cells = f"{path.name}, line {line}", Cells(positions, texts)
        identifier = cells.value(id_column)
        if column_key(identifier or "") in (id_column, *SUMMARY_ROWS) or not any(cells):
            continue
        several_lines = "\n" in cells.text or "\r" in cells.text
        if any(map(str.strip, texts[len(keys) :])):
            problems.append(
                f"{place} has {len(texts)} cells under {len(keys)} headers. Put quotes around "
                "any value that contains the separator, such as a decimal comma."
            )
        elif several_lines and any(_swallows_rows(text, len(keys)) for text in texts):
            problems.append(f"{place} opens a quote that takes in the next rows. Close it.")
        elif len(texts) < fewest:
            problems.append(
                f"{place} has only {len(texts)} of {fewest} cells. Write n/a for a missing value."
            )
        elif identifier is None:
            problems.append(f"{place} has no {id_column}.")
        else:
            rows.append(Row(place, cells))
    columns = {key: header[position].strip() for key, position in positions.items()}
    repeated = frozenset(key for key, count in Counter(keys).items() if key and count > 1)
    return Table(path, columns, repeated, rows)
