"""Reading the small files that users write."""

import os
from pathlib import Path

from ravenry.cohort.errors import InputError

SIZE_LIMIT = 200 * 2**20


def home_expanded(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises on ~unknown)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > SIZE_LIMIT:
            raise InputError(f"{path} is over the limit of {SIZE_LIMIT // 2**20} MB.")
        return path.read_bytes()
    except OSError as error:
        cause = "it is a link without content" if path.is_symlink() else error.strerror
        raise InputError(f"Cannot read {path}: {cause}.") from None


def read_text(path: Path) -> str:
    advice = "Save it as UTF-8 (in Excel, as CSV UTF-8) or, if it is a table, as .xlsx."
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {advice}") from None
    if "\0" in text:
        raise InputError(f"{path} is not plain text. {advice}")
    return text
