"""Writing files so that a reader finds the whole file or none."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Classes such as -1, + and -ve can call nothing, and keep their spelling.
_FORMULA = re.compile(r"[=@].|[+-](?![\w. ]*$)", re.DOTALL)
_watchers: list[Callable[[Path], None]] = []


@contextmanager
def watching(watcher: Callable[[Path], None]) -> Iterator[None]:
    """Tell `watcher` of each file, before any thread starts to write it."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def home_expanded(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises on ~unknown)


def partial_of(path: Path) -> Path:
    """A fixed name, so that the next attempt overwrites what a killed job left."""
    return path.with_name(f".partial-{path.name}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffixes, that becomes `path` once it is complete."""
    for watcher in _watchers:
        watcher(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_of(path)
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _as_json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        # A path that is not valid UTF-8 becomes an escape, which JSON reads back.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    _write_text(path, _as_json(content))


def update_text(path: Path, text: str) -> None:
    """Write the file unless it has this content already."""
    if not path.exists() or path.read_text(encoding="utf-8", errors="replace") != text:
        _write_text(path, text)


def update_json(path: Path, content: Any) -> None:
    update_text(path, _as_json(content))


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def as_text(cell: Any) -> Any:
    """The cell as tables spell it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a BIDS-style TSV file. Text that a spreadsheet would run gets an apostrophe."""
    table = table.rename(columns=as_text)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(place, table.iloc[:, place].map(as_text).to_numpy())
    with replacing(path) as partial:
        table.to_csv(partial, sep="\t", index=False, na_rep="n/a", float_format="%.8g")
