"""Reading the files that users write."""

import math
import os
from pathlib import Path

from ravenry.cohort.errors import InputError

# The first that fits counts. By likelihood, a short table's "Aβ" or "São" is often misread.
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


def home_expanded(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises on ~unknown)


def read_bytes(path: Path, megabytes: int) -> bytes:
    """The content of a file that may be this large."""
    try:
        if path.stat().st_size > megabytes * 2**20:
            raise InputError(f"{path} is over the limit of {megabytes:,} MB.")
        return path.read_bytes()
    except OSError as error:
        cause = "it is a link without content" if path.is_symlink() else error.strerror
        raise InputError(f"Cannot read {path}: {cause}.") from None


def decoded(content: bytes, path: Path) -> str:
    """The text in the content of the file at `path`."""
    from charset_normalizer import from_bytes

    fitting = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    match = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(
            f"{path} is not plain text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 (in "
            "Excel, as CSV UTF-8) or, if it is a table, as .xlsx."
        )
    # Files that were joined end to end have a byte-order mark at each joint.
    return text.replace("\ufeff", "")
