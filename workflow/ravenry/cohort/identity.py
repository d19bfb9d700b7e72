"""IDs of people and sessions: as labs spell them, and as file names need them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

LENGTH_LIMIT = 64


def prefixed_id(text: str, prefix: str) -> str:
    """The ID with its prefix, `sub-` or `ses-`, whether or not `text` has it."""
    # A spreadsheet may write the ID 1 as 1.0. File names drop the point, which would make it 10.
    whole = re.sub(r"^([0-9]+)[.,]0+$", r"\1", text.strip())
    bare = re.sub(rf"^{prefix}-", "", whole, flags=re.IGNORECASE)
    return f"{prefix}-{unicodedata.normalize('NFC', bare)}"


def label(identifier: str) -> str:
    """The letters, digits and plus signs after `sub-` or `ses-`: all that BIDS allows there."""
    return _legal(identifier[4:])


def _legal(text: str) -> str:
    return re.sub(r"[^\w+]|_", "", text)


def scan_name(participant: str, session: str | None) -> str:
    return f"sub-{label(participant)}" + (f"_ses-{label(session)}" if session else "")


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts ses-2 before ses-10."""
    parts = re.split(r"([0-9]+)", text.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def _match_key(identifier: str) -> str:
    """The ID without case, leading zeros and punctuation, for comparing spellings.

    Punctuation between digits is kept as a hyphen, because 1-0 is not 10.
    """
    parts = re.split(r"(?<=[0-9])(?:[^\w+]|_)+(?=[0-9])", identifier[4:])
    return "-".join(map(_legal, parts)).casefold().lstrip("0")


class IdIndex:
    """Looks up known IDs by a loose spelling, such as one without its zeros or capitals."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        self._alike = defaultdict(list)
        for identifier in sorted(self._known):
            self._alike[_match_key(identifier)].append(identifier)

    def matches(self, identifier: str) -> list[str]:
        """The ID itself if it is known, and otherwise every known ID that it could mean."""
        return [identifier] if identifier in self._known else self._alike[_match_key(identifier)]
