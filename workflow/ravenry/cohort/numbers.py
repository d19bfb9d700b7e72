"""Reading the numbers that users type.

`to_float` does every conversion. The others first check how the number is written.
"""

import math
import re
import unicodedata
from functools import lru_cache


def to_float(text: str) -> float | None:
    """Any number that Python reads, with a decimal point or comma. None for other text."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


@lru_cache(maxsize=2**16)
def parse_number(text: str, decimal_mark: str) -> float | None:
    """A measurement as a table spells it, or None if `text` is not a finite number.

    `decimal_mark` is "." or ",". The other mark, a space or an apostrophe may separate thousands.
    """
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    separator = "[, ']" if decimal_mark == "." else "[. ']"
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+"
    fraction, exponent = rf"[{decimal_mark}][0-9]*", "[eE][+-]?[0-9]+"
    if not re.fullmatch(rf"[+-]?(?=[.,]?[0-9])({whole})({fraction})?({exponent})?", text):
        return None
    value = to_float(re.sub(separator, "", text))
    return value if value is not None and math.isfinite(value) else None


def plain_number(text: str) -> float | None:
    """A number of only digits, a minus and a point. None for a name such as 1e3 or +1."""
    return to_float(text) if text.removeprefix("-").replace(".", "", 1).isdecimal() else None


def whole_number(text: str) -> int | None:
    """A count or a label, which a spreadsheet may write as 7.0. None for other text."""
    number = plain_number(text.strip())
    return int(number) if number is not None and number >= 0 and number.is_integer() else None
