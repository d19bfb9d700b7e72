"""Reading dates and times as BIDS and spreadsheets write them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from ravenry.cohort.numbers import to_float

CLEAR_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y")
DAY_FIRST, MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y")
SHORT_YEARS = (
    ("%d/%m/%y", "%d-%m-%y", "%d.%m.%y"),
    ("%m/%d/%y", "%m-%d-%y"),
    ("%y/%m/%d", "%y-%m-%d"),
)
# A spreadsheet that has lost a date's format shows the days since this one: 44269 for 2021-03-14.
SERIAL, SERIAL_START = re.compile(r"[2-5][0-9]{4}([.,][0-9]+)?"), datetime(1899, 12, 30)
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def parse_time(text: str, dates: tuple[str, ...] = CLEAR_DATES) -> datetime | None:
    """A time in ISO 8601 or with one of these forms of a date, in UTC if it has a zone."""
    with suppress(ValueError, OverflowError):
        # BIDS allows a leap second, and Python does not.
        time = datetime.fromisoformat(re.sub(r"(?<=:\d\d):60", ":59", text))
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    for date in dates:
        for clock in CLOCKS if ":" in text else ("",):
            with suppress(ValueError):
                return datetime.strptime(text, date + clock)
    return None


def parse_times[K](texts: Mapping[K, str]) -> dict[K, datetime]:
    """The times in a column, without those that are unclear.

    03/04/2021 is read only where the column's other dates show whether the day or month is first.
    """
    if all(map(SERIAL.fullmatch, texts.values())):
        return {key: SERIAL_START + timedelta(to_float(text) or 0) for key, text in texts.items()}
    times = {key: time for key, text in texts.items() if (time := parse_time(text))}
    day_first, month_first = (
        {key: time for key in texts if key not in times and (time := parse_time(texts[key], dates))}
        for dates in (DAY_FIRST, MONTH_FIRST)
    )
    if day_first.keys() > month_first.keys():
        return times | day_first
    if month_first.keys() > day_first.keys():
        return times | month_first
    return times | {key: time for key, time in day_first.items() if month_first.get(key) == time}


def may_be_in_order(texts: list[str]) -> bool:
    """Whether unclear dates, or counts of days, may run forwards. True if they are neither."""
    readings: list[list[Any]] = [list(map(to_float, texts))]
    for dates in (DAY_FIRST, MONTH_FIRST, *SHORT_YEARS):
        readings.append([parse_time(text, CLEAR_DATES + dates) for text in texts])
    whole = [times for times in readings if None not in times]
    return not whole or any(all(a <= b for a, b in pairwise(times)) for times in whole)
