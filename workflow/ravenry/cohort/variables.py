"""From a column's text to numbers or classes."""

import re
import unicodedata
from collections import Counter, defaultdict

from ravenry.cohort.errors import InputError
from ravenry.cohort.numbers import parse_number
from ravenry.cohort.roster import Scan

type Values = dict[str, float] | dict[str, str]
MOST_CLASSES = 10  # a target with more distinct numbers is an amount
# What statistics packages and study databases write for a missing number.
MISSING_CODE = re.compile(r"-[1-9]|-?(99+[6-9]|99|77+7|88+8)|-(77|88|9[6-8])|-?99+\.9+")
LIKE_A_CODE = "which looks like a code for a missing value. Write n/a"
FEWEST_TO_JUDGE = 5  # ordinary values, before another can be called a code for a missing one
FEW_LEVELS, FEWEST_PER_LEVEL = 5, 3


def class_key(text: str) -> float | str:
    """A key that all spellings of one class share: 1 is 1.0, and letter case does not count."""
    number = parse_number(text, ".")
    return text.casefold() if number is None else number


def _is_code(value: float) -> bool:
    return bool(MISSING_CODE.fullmatch(f"{value:.15g}"))


def _codes_among(values: dict[str, float]) -> list[str]:
    """The scans whose value is probably a code for a missing one, such as -999.

    Such a value matches MISSING_CODE, and is further from the other values than their range is
    wide.
    """
    coded = {scan: value for scan, value in values.items() if _is_code(value)}
    others = [value for scan, value in values.items() if scan not in coded]
    if len(others) < FEWEST_TO_JUDGE:
        return []
    low, high = min(others), max(others)
    # A code-like value near the range is taken as true, and widens the range for the next.
    for value in sorted(set(coded.values()), key=lambda value: abs(2 * value - low - high)):
        if low == high or max(low - value, value - high) <= high - low:
            low, high = min(low, value), max(high, value)
    return [scan for scan, value in coded.items() if not low <= value <= high]


def may_be_categories(values: dict[str, float]) -> bool:
    """Whether these are a few whole numbers that recur, as scanners 1, 2 and 3 do."""
    levels = set(values.values())
    return (
        2 < len(levels) <= min(MOST_CLASSES, len(values) / FEWEST_PER_LEVEL)
        and all(level.is_integer() for level in levels)
        and (len(levels) <= FEW_LEVELS or max(levels) <= MOST_CLASSES)
    )


class Column:
    """The cells of one column, for the scans that have a value."""

    def __init__(self, name: str, key: str, scans: list[Scan]) -> None:
        self.name, self._key, self._scans = name, key, scans
        self.texts = {scan.name: scan.cells[key] for scan in scans if key in scan.cells}
        self._places = {scan.name: scan.places[key] for scan in scans if key in scan.cells}

    def _fault(self, scan: str, cause: str) -> InputError:
        return InputError(f"{self._places[scan]}: '{self.name}' is {self.texts[scan]!r}, {cause}.")

    def _parsed(self, mark: str) -> dict[str, float]:
        """The numbers among the cells, by scan, if `mark` is the decimal mark."""
        parsed = {scan: parse_number(text, mark) for scan, text in self.texts.items()}
        return {scan: value for scan, value in parsed.items() if value is not None}

    def _beside_decimal_commas(self) -> bool:
        """Whether any cell in the same rows can only be a number with a decimal comma."""
        return any(
            "," in text and parse_number(text, ".") is None and parse_number(text, ",") is not None
            for scan in self._scans
            for key, text in scan.cells.items()
            if scan.places[key] == scan.places.get(self._key)
        )

    def numbers(self, required: bool = False) -> dict[str, float] | None:
        """The numbers by scan, or None for a column of words.

        Raises InputError for a mix of numbers and words, an ambiguous decimal mark or a code for a
        missing value. With `required`, any word is an error.
        """
        by_point, by_comma = self._parsed("."), self._parsed(",")
        if words := [scan for scan in self.texts if scan not in by_point and scan not in by_comma]:
            if required or len(words) < len(self.texts) / 2:
                classes = "" if required else f", or --set target_kinds.{self.name}=classification"
                advice = f"Write n/a for a missing value{classes}"
                raise self._fault(words[0], f"which is not a number. {advice}")
            # Ages such as 34y or 034Y would otherwise be dozens of classes.
            measures = {self.texts[s]: s for s in words if re.match(r"\W?[0-9]", self.texts[s])}
            if len(measures) > MOST_CLASSES:
                scan = next(iter(measures.values()))
                raise self._fault(scan, "which is not a plain number. Leave out units and signs")
            return None
        readings = [values for values in (by_point, by_comma) if len(values) == len(self.texts)]
        comma = next((scan for scan, text in self.texts.items() if "," in text), None)
        if comma and len(readings) == 2:
            raise self._fault(comma, "which may be thousands or a decimal. Use a point or none")
        if len(readings) == 2 and by_point != by_comma and self._beside_decimal_commas():
            point = next(scan for scan in self.texts if by_point[scan] != by_comma[scan])
            cause = (
                "which may be thousands, since the table has decimal commas. Use a comma or none"
            )
            raise self._fault(point, cause)
        if not readings:
            odd = next(scan for scan in self.texts if scan not in by_point)
            raise self._fault(odd, "but other values have a decimal point. Use one mark")
        if codes := _codes_among(readings[0]):
            true = f"{readings[0][codes[0]] + 0.001:.15g}"
            raise self._fault(codes[0], f"{LIKE_A_CODE} or, if it is a true value, {true}")
        return readings[0]

    def lenient_numbers(self) -> dict[str, float] | None:
        """Like `numbers`, for a column that nobody asked for: faulty cells count as missing."""
        values = max(self._parsed("."), self._parsed(","), key=len)
        if len(values) <= len(self.texts) / 2:
            return None
        codes = set(_codes_among(values))
        return {scan: value for scan, value in values.items() if scan not in codes}

    def refuse_coded_class(self) -> None:
        """Raise InputError if one of a few classes, such as -999, looks like a missing value."""
        values = self.classes()
        if 2 < len(set(values.values())) <= MOST_CLASSES:
            for scan, number in self._parsed(".").items():
                if _is_code(number) and not -9 < number < 0:
                    raise self._fault(scan, f"{LIKE_A_CODE} or, if it is a class, a word")

    def classes(self) -> dict[str, str]:
        """The values, with spellings that differ in case or spaces as the most common one."""
        spellings: dict[object, Counter[str]] = defaultdict(Counter)
        meanings: dict[str, object] = {}
        for scan, raw in self.texts.items():
            text = " ".join(unicodedata.normalize("NFC", raw).split())
            meanings[scan] = class_key(text)
            spellings[meanings[scan]][text] += 1
        usual = {key: seen.most_common(1)[0][0] for key, seen in spellings.items()}
        return {scan: usual[key] for scan, key in meanings.items()}
