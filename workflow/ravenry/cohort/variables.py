"""From a column's text to numbers or classes."""

import re
from collections import Counter, defaultdict

from ravenry.cohort.classes import class_key, lookalikes, tidy
from ravenry.cohort.errors import InputError
from ravenry.cohort.numbers import parse_number
from ravenry.cohort.scans import Scan
from ravenry.cohort.tables import is_dash

type Values = dict[str, float] | dict[str, str]
MOST_CLASSES = 10  # a target with more distinct numbers is an amount
# What statistics packages and study databases write for a missing number.
MISSING_CODE = re.compile(r"-[1-9]|-?(99+[6-9]|99|77+7|88+8)|-(77|88|9[6-8])|-?99+\.9+")
LIKE_A_CODE = "which looks like a code for a missing value. Write n/a"
FEWEST_TO_JUDGE = 5  # ordinary values, before another can be called a code for a missing one
FEW_LEVELS, FEWEST_PER_LEVEL = 5, 3
PLUS = re.compile(r"\++|\+/?-")
# For privacy, BIDS writes any age over 88 as 89+. Other data sets write 90+ or >89.
CAPPED_AGE = re.compile(r"(89|90) ?\+|(?:>|>=|\u2265) ?(89|90)")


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
        self.name, self._key = name, key
        cells = {scan.name: cell for scan in scans if (cell := scan.cell(key))}
        self._rows = {scan: row for scan, (_, row) in cells.items()}
        self.texts = {scan: text for scan, (text, _) in cells.items()}
        # The scans whose value is a dash that stands for a missing one.
        self.dashed: list[str] = []
        distinct = set(self.texts.values())
        if any(map(is_dash, distinct)) and not any(map(PLUS.fullmatch, distinct)):
            self.dashed = [scan for scan, text in self.texts.items() if is_dash(text)]
            self.texts = {scan: text for scan, text in self.texts.items() if not is_dash(text)}

    def _fault(self, scan: str, cause: str) -> InputError:
        place = self._rows[scan].place
        return InputError(f"{place}: '{self.name}' is {self.texts[scan]!r}, {cause}.")

    def _parsed(self, mark: str) -> dict[str, float]:
        """The numbers among the cells, by scan, if `mark` is the decimal mark."""
        parsed = {text: parse_number(text, mark) for text in set(self.texts.values())}
        return {scan: n for scan, text in self.texts.items() if (n := parsed[text]) is not None}

    def capped_ages(self) -> dict[str, float]:
        """The scans whose age is given only as over a limit, each with that limit."""
        texts = self.texts.items() if "age" in self._key else ()
        return {s: float(m[1] or m[2]) for s, text in texts if (m := CAPPED_AGE.fullmatch(text))}

    def _beside_decimal_commas(self) -> bool:
        """Whether any cell in the same rows can only be a number with a decimal comma."""
        return any(
            parse_number(text, ".") is None and parse_number(text, ",") is not None
            for row in self._rows.values()
            for text in row.cells.containing(",[0-9]")
        )

    def numbers(self, required: bool = False) -> dict[str, float] | None:
        """The numbers by scan, or None for a column of words.

        Raises InputError for a mix of numbers and words, an ambiguous decimal mark or a code for a
        missing value. With `required`, any word is an error.
        """
        capped = self.capped_ages()
        by_point, by_comma = self._parsed(".") | capped, self._parsed(",") | capped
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
        return {scan: readings[0][scan] for scan in self.texts}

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

    def refuse_lookalikes(self) -> None:
        """Raise InputError if two classes may be spellings of one."""
        values = self.classes()
        if pair := lookalikes(values.values()):
            rare, usual = sorted(pair, key=list(values.values()).count)
            raise self._fault(
                next(scan for scan, value in values.items() if value == rare),
                f"which may be another spelling of {usual!r}. Spell one class one way or, if they "
                f"are two, --set target_kinds.{self.name}=classification",
            )

    def classes(self) -> dict[str, str]:
        """The values, with all spellings of a class as the most common one."""
        spellings: dict[object, Counter[str]] = defaultdict(Counter)
        for text, count in Counter(self.texts.values()).items():
            spellings[class_key(text)][tidy(text)] += count
        usual = {key: seen.most_common(1)[0][0] for key, seen in spellings.items()}
        return {scan: usual[class_key(text)] for scan, text in self.texts.items()}
