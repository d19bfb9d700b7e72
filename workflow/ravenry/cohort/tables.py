"""Reading a lab's table, as text or a workbook, into rows of text."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ravenry.cohort.errors import InputError
from ravenry.cohort.text import read_bytes, read_text
from ravenry.cohort.wording import listing

MISSING = {"", "n/a", "na", "nan", "#n/a", "null"}
SUMMARY_ROWS = ("total", "totals", "mean", "average")
SEPARATORS = "\t,;|"
WORKBOOKS = (".xlsx", ".xlsm")
type Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    """One row of a table. `place` names its file and line, for messages.

    `cells` maps each `column_key` to the cell's text, and leaves out missing values.
    """

    place: str
    cells: dict[str, str]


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


def _split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _text_readings(path: Path) -> Iterator[Lines]:
    """The file's numbered lines, split into cells by each possible separator in turn."""
    text = read_text(path)
    for delimiter in SEPARATORS:
        try:
            yield list(_split(text, delimiter))
        except csv.Error:
            continue


def _cell_text(cell: Any) -> str:
    if cell.value is None:
        return ""
    # A spreadsheet shows the number 7 as 007 by its format.
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)


def _sheet_readings(path: Path) -> Iterator[Lines]:
    """The numbered rows of each sheet of a workbook."""
    import openpyxl

    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(content, data_only=True, read_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()
                rows = enumerate(sheet.iter_rows(), start=1)
                yield [(line, [_cell_text(cell) for cell in row]) for line, row in rows]
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path} is not a readable .xlsx workbook: {error}.") from None


def _from_header(lines: Lines, id_column: str) -> Lines:
    for place, (_, cells) in enumerate(lines):
        if id_column in map(column_key, cells):
            return lines[place:]
    return []


def _find_table(path: Path, id_column: str) -> Lines:
    """The lines from the header on, by the separator or in the sheet that has `id_column`."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".sav"):
        raise InputError(f"Cannot read {path.suffix} files: save {path.name} as .xlsx or .csv.")
    workbook = path.suffix.lower() in WORKBOOKS
    readings = list(_sheet_readings(path) if workbook else _text_readings(path))
    found = [table for lines in readings if (table := _from_header(lines, id_column))]
    if not found:
        first = (next((cells for _, cells in lines if any(cells)), []) for lines in readings)
        header = max(first, key=len, default=[])
        seen = f"Its first row has: {listing(repr(cell[:30]) for cell in header)}."
        raise InputError(
            f"{path} has no column '{id_column}'. {seen if header else 'It is empty.'}"
        )
    if workbook and len(found) > 1:
        raise InputError(f"{path} has several sheets with a column '{id_column}'. Keep one.")
    return max(found, key=lambda table: len(table[0][1]))


def _swallows_rows(cell: str, width: int) -> bool:
    """Whether a cell contains whole rows of `width` cells, as after an unclosed quote."""
    later_lines = cell.splitlines()[1:]
    return any(line.count(mark) == width - 1 > 0 for line in later_lines for mark in SEPARATORS)


def read_table(path: Path, problems: list[str], id_column: str = "participant_id") -> Table:
    """The table whose header is the first row with `id_column`. Faulty rows go to `problems`."""
    (_, header), *body = _find_table(path, id_column)
    keys = [column_key(cell) for cell in header]
    # A short row of a text file is refused, since any of its cells may be the missing one. In a
    # workbook each cell knows its column.
    named = max(place for place, key in enumerate(keys, start=1) if key)
    fewest = 0 if path.suffix.lower() in WORKBOOKS else named
    rows = []
    for line, raw in body:
        place = f"{path.name}, line {line}"
        texts = [cell.strip() for cell in raw]
        cells = {
            key: text
            for key, text in zip(keys, texts, strict=False)
            if key and text.casefold() not in MISSING
        }
        if not cells or column_key(cells.get(id_column, "")) in (id_column, *SUMMARY_ROWS):
            continue
        if any(texts[len(keys) :]):
            problems.append(
                f"{place} has {len(texts)} cells under {len(keys)} headers. Put quotes around "
                "any value that contains the separator, such as a decimal comma."
            )
        elif any(_swallows_rows(text, len(keys)) for text in texts):
            problems.append(f"{place} opens a quote that takes in the next rows. Close it.")
        elif len(texts) < fewest:
            problems.append(
                f"{place} has only {len(texts)} of {fewest} cells. Write n/a for a missing value."
            )
        elif id_column not in cells:
            problems.append(f"{place} has no {id_column}.")
        else:
            rows.append(Row(place, cells))
    columns = {key: cell.strip() for key, cell in zip(keys, header, strict=True) if key}
    repeated = frozenset(key for key, count in Counter(keys).items() if key and count > 1)
    return Table(path, columns, repeated, rows)
