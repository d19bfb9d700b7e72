from datetime import datetime

import pytest

from ravenry.cohort.errors import InputError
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


def test_a_spreadsheets_serial_numbers_are_dates():
    assert parse_times({"a": "44269.5"}) == {"a": datetime(2021, 3, 14, 12)}


TABLE = "participant_id,session_id,t1w,x,acq_time\n1,1,a,a,{}\n1,2,b,a,{}\n2,1,c,b,{}"


@pytest.mark.parametrize(
    "early, late", [("03/04/2020", "04/03/2021"), ("3/14/20", "1/20/21"), (9, 120)]
)
def test_times_that_are_unclear_can_still_refute_the_sessions_numbers(read, early, late):
    assert read(TABLE.format(early, late, ""), targets="x").active[0].session == "ses-1"
    with pytest.raises(InputError, match="order of the sessions"):
        read(TABLE.format(late, early, ""), targets="x")


def test_the_hours_of_an_erased_date_do_not_overrule_the_names(read):
    table = TABLE.format("1900-01-01T15:00:00", "1900-01-01T09:00:00", "")
    assert read(table.replace("1900", "2021"), targets="x").active[0].session == "ses-2"
    with pytest.raises(InputError, match="order of the sessions"):
        read(table, targets="x")
