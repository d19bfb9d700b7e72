"""IDs of people and sessions: as labs spell them, and as file names need them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

LENGTH_LIMIT = 64


def spelling(text: str, prefix: str) -> str:
    """The ID with its `sub-` or `ses-`, which may be left out of `text`."""
    # A spreadsheet may write 1 as 1.0, whose files would pass for those of 10.
    whole = re.sub(r"^([0-9]+)[.,]0+$", r"\1", text.strip())
    bare = re.sub(rf"^{prefix}-", "", whole, flags=re.IGNORECASE)
    return f"{prefix}-{unicodedata.normalize('NFC', bare)}"


def label(identifier: str) -> str:
    """The letters and digits after `sub-` or `ses-`: all that BIDS allows in a file's name."""
    return "".join(filter(str.isalnum, identifier[4:]))


def scan_name(participant: str, session: str | None) -> str:
    return f"sub-{label(participant)}" + (f"_ses-{label(session)}" if session else "")


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts ses-2 before ses-10."""
    parts = re.split(r"([0-9]+)", text.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def _loose(identifier: str) -> str:
    """Punctuation counts only between digits: 1-0 is not 10."""
    parts = re.split(r"(?<=[0-9])[\W_]+(?=[0-9])", identifier[4:])
    return "-".join("".join(filter(str.isalnum, part)) for part in parts).casefold().lstrip("0")


class Directory:
    """Finds known IDs by other spellings: a spreadsheet drops zeros, a typist capitals."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        self._alike = defaultdict(list)
        for identifier in sorted(self._known):
            self._alike[_loose(identifier)].append(identifier)

    def matches(self, identifier: str) -> list[str]:
        return [identifier] if identifier in self._known else self._alike[_loose(identifier)]
