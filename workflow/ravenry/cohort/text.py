"""Reading the small files that users write."""

from pathlib import Path

from charset_normalizer import from_bytes

from ravenry.cohort.errors import InputError

SIZE_LIMIT = 200 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > SIZE_LIMIT:
            raise InputError(f"{path} is over the limit of {SIZE_LIMIT // 2**20} MB.")
        return path.read_bytes()
    except OSError as error:
        cause = "it is a link without content" if path.is_symlink() else error.strerror
        raise InputError(f"Cannot read {path}: {cause}.") from None


def read_text(path: Path) -> str:
    match = from_bytes(read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    text = match.best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not plain text. Save it as UTF-8.")
    return str(text).removeprefix("\ufeff")
