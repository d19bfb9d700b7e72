"""Pieces of messages for users."""

from collections.abc import Iterable
from difflib import get_close_matches


def listing(items: Iterable[object], limit: int = 5) -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence with the choice that `word` may be a slip for, or else with the choices."""
    known = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), known, n=1):
        return f"Did you mean '{known[close[0]]}'?"
    return f"Choose from: {listing(known.values(), 12)}." if known else "There is none to choose."
