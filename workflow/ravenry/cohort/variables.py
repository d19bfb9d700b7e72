"""From a column's text to numbers or classes."""

import math
import re
import unicodedata
from collections import Counter, defaultdict

from ravenry.cohort.errors import InputError
from ravenry.cohort.roster import Scan

Values = dict[str, float] | dict[str, str]
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,' \u00a0\u202f][0-9]{3})+([.,][0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


def _number(text: str) -> float | None:
    text = text.replace("\u2212", "-")
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


class Column:
    """The cells of one column, for the scans that have a value."""

    def __init__(self, name: str, key: str, scans: list[Scan]) -> None:
        self.name = name
        self.texts = {scan.name: scan.cells[key] for scan in scans if key in scan.cells}
        self._places = {scan.name: scan.places[key] for scan in scans if key in scan.cells}

    def _fault(self, scan: str, cause: str) -> InputError:
        return InputError(f"{self._places[scan]}: '{self.name}' is {self.texts[scan]!r}, {cause}.")

    def numbers(self, required: bool = False) -> dict[str, float] | None:
        """The values, or None for a column of words. One that is neither is refused."""
        parsed = {scan: _number(text) for scan, text in self.texts.items()}
        values = {scan: value for scan, value in parsed.items() if value is not None}
        words = [scan for scan in parsed if scan not in values]
        for scan in words:
            if _GROUPED.fullmatch(self.texts[scan]):
                raise self._fault(scan, "with a thousands separator. Write numbers without one")
        if words and (required or len(set(values.values())) > 2 and len(values) > len(words)):
            raise self._fault(words[0], "which is not a number. Write n/a for a missing value")
        if words:
            self._refuse_units()
            return None
        commas = [scan for scan, text in self.texts.items() if "," in text]
        if commas and any("." in text for text in self.texts.values()):
            raise self._fault(commas[0], "but other values have a decimal point. Use one mark")
        if commas and all(_MAYBE_THOUSANDS.fullmatch(self.texts[scan]) for scan in commas):
            raise self._fault(commas[0], "which may be thousands or a decimal. Use a point or none")
        return values

    def _refuse_units(self) -> None:
        """Ages such as 34y or 034Y would otherwise be dozens of classes."""
        measures = {text for text in self.texts.values() if re.match(r"\W?[0-9]", text)}
        if len(measures) > 10:
            scan = next(scan for scan, text in self.texts.items() if _number(text) is None)
            raise self._fault(scan, "which is not a plain number. Leave out units and signs")

    def classes(self) -> dict[str, str]:
        """The values, with spellings that differ in case or spaces as the most common one."""
        spellings: dict[object, Counter[str]] = defaultdict(Counter)
        meanings: dict[str, object] = {}
        for scan, raw in self.texts.items():
            text = " ".join(unicodedata.normalize("NFC", raw).split())
            number = _number(text)
            meanings[scan] = text.casefold() if number is None else number
            spellings[meanings[scan]][text] += 1
        usual = {meaning: seen.most_common(1)[0][0] for meaning, seen in spellings.items()}
        return {scan: usual[meaning] for scan, meaning in meanings.items()}
