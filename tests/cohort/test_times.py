from datetime import datetime

import pytest

from ravenry.cohort.times import parse_time, parse_times


@pytest.mark.parametrize(
    "text",
    [
        *["2021-03-14T09:30:00", "2021-03-14 09:30", "2021-03-14T10:30:00.000+01:00"],
        *["2021-03-14T09:30:00Z", "14.03.2021 09:30", "2021/03/14 09:30:00", "14-Mar-2021 9:30 AM"],
    ],
)
def test_one_time_in_many_forms(text):
    assert parse_time(text) == datetime(2021, 3, 14, 9, 30)


@pytest.mark.parametrize(
    "other, expected",
    [
        ("25/12/2020", datetime(2021, 4, 3)),
        ("12/25/2020", datetime(2021, 3, 4)),
        ("05/06/2020", None),
        ("2020-12-25", None),
    ],
)
def test_only_the_column_can_say_whether_the_day_is_first(other, expected):
    assert parse_times({"a": "03/04/2021", "b": other}).get("a") == expected


def test_a_column_of_both_conventions_is_not_read():
    assert not parse_times({"a": "03/04/2021", "b": "25/12/2020", "c": "12/25/2020"})
