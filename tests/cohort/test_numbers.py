import pytest

from ravenry.cohort.numbers import parse_number, plain_number, to_float, whole_number


@pytest.mark.parametrize(
    ("text", "by_point", "by_comma"),
    [
        ("12", 12, 12),
        ("-.5", -0.5, None),
        ("\u22123,5", None, -3.5),
        ("1,234", 1234, 1.234),
        ("1.234,5", None, 1234.5),
        ("1 234.5", 1234.5, None),
        ("1'234'567", 1234567, 1234567),
        ("0,123", None, 0.123),
        ("+2E-3", 0.002, 0.002),
        ("\uff11\uff12", 12, 12),
    ],
)
def test_a_measurement_is_read_by_its_decimal_mark(text, by_point, by_comma):
    assert (parse_number(text, "."), parse_number(text, ",")) == (by_point, by_comma)


@pytest.mark.parametrize("text", ["", ".", "-", "e5", "inf", "nan", "1e999", "1_0", "1 2", "34y"])
def test_other_text_is_no_measurement(text):
    assert parse_number(text, ".") is parse_number(text, ",") is None


def test_only_digits_a_minus_and_a_point_are_plain():
    assert [plain_number(text) for text in ("10", "-2.5", "007")] == [10, -2.5, 7]
    assert {plain_number(text) for text in ("+1", "1e3", "1,000", "1.2.3", "-", "AD")} == {None}


def test_either_decimal_mark_converts():
    assert [to_float(text) for text in ("30,5", "30.50", "thirty")] == [30.5, 30.5, None]


def test_a_whole_number_may_have_a_spreadsheets_point():
    assert [whole_number(text) for text in ("7", "007", "7.0", " 0")] == [7, 7, 7, 0]
    assert {whole_number(text) for text in ("7.5", "-1", "1_0", "1e3", "\u00b2", "")} == {None}
