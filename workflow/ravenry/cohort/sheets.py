"""The rows of a text file or a workbook, as lists of text."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ravenry.cohort.errors import InputError
from ravenry.cohort.text import decoded, read_bytes

MOST_MEGABYTES = 1000
SEPARATORS = "\t,;|"
# Workbooks are ZIP archives or OLE files. Some programs name a text file .xls.
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
type Lines = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""


def readings(path: Path) -> tuple[list[Lines], bool]:
    """Each sheet of a workbook or else the text split by each separator, and which of the two."""
    if path.suffix.lower() in (".numbers", ".sav", ".dta"):
        raise InputError(f"Cannot read {path.suffix} files: save {path.name} as .xlsx or .csv.")
    content = read_bytes(path, MOST_MEGABYTES)
    if not content.startswith((ZIP, OLE)):
        text = decoded(content, path)
        del content
        # As bytes, a large table needs a quarter of the memory that StringIO would take.
        content = text.encode()
        return [_split(content, separator, path) for separator in SEPARATORS], False
    modern = content.startswith(ZIP) and path.suffix.lower() in (".xlsx", ".xlsm")
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = (_xlsx_sheets if modern else _other_sheets)(io.BytesIO(content))
    except Exception as error:  # both libraries pass on whatever their parsers raise
        raise InputError(f"{path} is not a readable workbook: {error}.") from None
    return [enumerate(rows, start=1) for rows in sheets], True


def _split(content: bytes, separator: str, path: Path) -> Lines:
    stream = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path.name}, line {line} has a cell of over {csv.field_size_limit():,} characters. "
            "Is a quote left open?"
        ) from None


def _cell_text(cell: Any) -> str:
    if cell.value is None:
        return ""
    # A spreadsheet shows the number 7 as 007 by its format.
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)


def _xlsx_sheets(file: io.BytesIO) -> list[list[list[str]]]:
    """Unlike calamine, openpyxl tells a cell's format, in which an ID may have its zeros."""
    import openpyxl

    sheets = openpyxl.load_workbook(file, data_only=True, read_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()
    return [[list(map(_cell_text, row)) for row in sheet.iter_rows()] for sheet in sheets]


def _other_sheets(file: io.BytesIO) -> list[list[list[str]]]:
    import pandas as pd

    book = pd.read_excel(file, None, header=None, dtype=str, na_filter=False, engine="calamine")
    return [sheet.fillna("").to_numpy().tolist() for sheet in book.values()]
