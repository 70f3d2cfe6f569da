from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import pytest

from audit_assets.project.model.rules import Threshold

MONEY = "decimal(12,2)"
utc = partial(datetime, tzinfo=UTC)


def table(*values):
    return "id|v\n" + "".join(f"{number}|{value}\n" for number, value in enumerate(values))


READABLE = {
    MONEY: {
        "1.234,56": Decimal("1234.56"),
        "R$ 261,96": Decimal("261.96"),
        "-R$\xa01.000,00": Decimal(-1000),
        "R$ -3,5": Decimal("-3.5"),
        "1,234.56": Decimal("1234.56"),
        "(12.00)": Decimal(-12),
        "($1,234.50)": Decimal("-1234.5"),
        "12,00-": Decimal(-12),
        "−1 234,5 €": Decimal("-1234.5"),
        "1'234.50": Decimal("1234.5"),
        "1,23,456.00": Decimal(123456),
        "200.000.000": Decimal(200_000_000),
        "+.5": Decimal("0.5"),
        "1.5000": Decimal("1.5"),
        "1.5e-1": Decimal("0.15"),
    },
    "integer": {"007": 7, "2.0": 2, "-1,234,567": -1234567, "9223372036854775807": 2**63 - 1},
    "double": {"0,125": 0.125, "1234.567": 1234.567, "1.5E+20": 1.5e20, "1e-7": 1e-7},
    "boolean": {
        "TRUE": True,
        "Sim": True,
        "1": True,
        "NÃO": False,
        " f ": False,
        "na\u0303o": False,
    },
    "date": {
        "25/03/2026": date(2026, 3, 25),
        "3/25/26": date(2026, 3, 25),
        "25.03.2026": date(2026, 3, 25),
        "03/03/2026": date(2026, 3, 3),
        "2026/3/4": date(2026, 3, 4),
        "20260304": date(2026, 3, 4),
        "25032026": date(2026, 3, 25),
        "quarta-feira, 18 de dezembro de 2019": date(2019, 12, 18),
        "1º de Março de 2026": date(2026, 3, 1),
        "04-fev-26": date(2026, 2, 4),
        "Wed, March 4th, 2026": date(2026, 3, 4),
        "2026-03-04 00:00:00": date(2026, 3, 4),
        "9999-12-31": date(9999, 12, 31),
    },
    "timestamp": {
        "2026-01-01T23:00:00-05:00": utc(2026, 1, 2, 4),
        "2026-01-01 10:00+03": utc(2026, 1, 1, 7),
        "2026-01-01T10:00:00.1234560Z": utc(2026, 1, 1, 10, 0, 0, 123456),
        "2026-01-01 10:00:00 UTC": utc(2026, 1, 1, 10),
        "20260101T100000Z": utc(2026, 1, 1, 10),
        "Thu, 01 Jan 2026 10:00:00 +0530": utc(2026, 1, 1, 4, 30),
        "2026-01-01 10:00:00": utc(2026, 1, 1, 13),
        "2026-01-01": utc(2026, 1, 1, 3),
        "25/03/2026 9:05": utc(2026, 3, 25, 12, 5),
        "25/03/2026 às 10h30": utc(2026, 3, 25, 13, 30),
        "3/25/2026 12:15:00 AM": utc(2026, 3, 25, 3, 15),
        "March 25, 2026 at 1 p.m.": utc(2026, 3, 25, 16),
        "2018-01-01 10:00:00": utc(2018, 1, 1, 12),
        "1950-07-01 10:00:00": utc(1950, 7, 1, 13),
        "25-MAR-26 01.30.00.000000 PM -03:00": utc(2026, 3, 25, 16, 30),
        "2026-03-25-10.30.00.000000": utc(2026, 3, 25, 13, 30),
        "Wed Mar 25 10:30:00 UTC 2026": utc(2026, 3, 25, 10, 30),
        "2018-11-04": utc(2018, 11, 4, 3),
    },
    "text": {"00123": "00123", "123": "123", '"=""007"""': "007", "12E4": "12E4", "1.50": "1.50"},
}
UNREADABLE = {
    MONEY: [
        "NaN",
        "12,5x",
        "0x10",
        "1_000",
        "1.0051",
        "1,23,4",
        "12%",
        "--1",
        "(1",
        "1e3",
        "9" * 11,
    ],
    "integer": ["2.7", "0x10", "1.23457E+19", "9223372036854775808", "1 2", "１２", "true"],
    "double": ["NaN", "inf", "1e999", "1e-999", "1" + " " * 100_000 + "x"],
    "boolean": ["2", "maybe"],
    "date": ["infinity", "epoch", "2026-02-30", "2026-03-04 10:00", "46023", "Mon, 4 March 2026"],
    "timestamp": [
        "2026-01-01 25:00:00",
        "2026-01-01 10:00:0",
        "2026-01-01 10:00:00.1234567",
        "2026-01-01 10:00:00+99:00",
        "2026-01-01 10:00:00 EST",
        "2026-01-01 13:00 PM",
        "0000-00-00 00:00:00",
        "10:00",
        "1767225600",
    ],
    "text": ["1.23457E+19", "1,23457E+19", "1E+15", "1.2e+19", "#REF!", "#N/A"],
}


@pytest.mark.parametrize("kind", READABLE)
def test_values_are_read_as_people_write_them(read, kind):
    files = {f"{number}.csv": table(text) for number, text in enumerate(READABLE[kind], start=10)}
    result = read(files, f"v {kind}", zone="America/Sao_Paulo")
    assert dict(zip(READABLE[kind], result.values, strict=True)) == READABLE[kind]


@pytest.mark.parametrize("kind", UNREADABLE)
def test_what_a_lenient_cast_would_take_is_a_bad_row(read, kind):
    result = read(table(*UNREADABLE[kind]), f"v {kind}", max_rejected=Threshold(Decimal(99)))
    assert result.rows == []
    assert [row[4] for row in result.set_aside] == UNREADABLE[kind]


def test_a_bad_value_far_into_a_file_is_named_with_its_place(refusal):
    assert refusal(table(*[1] * 29_999, 2.7, 3), "v integer") == (
        'orders.csv line 30001, column v: "2.7" is not an integer: it would have to be rounded.'
        " Fix the file, or set max_rejected on source orders."
    )


@pytest.mark.parametrize("others", [(), ("2.50",)])
def test_money_is_never_rounded(refusal, others):
    assert 'line 2, column v: "1.005"' in refusal(table("1.005", *others), f"v {MONEY}")


@pytest.mark.parametrize(
    ("kind", "values", "setting"),
    [
        (MONEY, ["1.234", "12"], "decimal"),
        ("double", ["1,234"], "decimal"),
        ("integer", ["1.000"], "decimal"),
        (MONEY, ["1,50", "2.50"], "decimal"),
        (MONEY, ["1"] * 300 + ["2.50", "1,50"], "decimal"),
        ("date", ["03/04/2026"], "date_order"),
        ("date", ["26-03-25"], "date_order"),
        ("timestamp", ["25/03/2026 10:00", "03/25/2026 10:00"], "date_order"),
    ],
)
def test_a_column_that_cannot_settle_its_convention_names_the_setting(
    refusal, kind, values, setting
):
    lenient = Threshold(Decimal(99))
    assert f"set format.{setting}" in refusal(table(*values), f"v {kind}", max_rejected=lenient)


def test_a_convention_is_settled_by_a_value_anywhere_in_the_column(read):
    result = read(table("1.234", *["7"] * 5_000, "0,50"), f"v {MONEY}")
    assert (result.values[0], result.report.conventions["v.decimal"]) == (1234, ",")
    result = read(table(*[""] * 300, *["03/04/2026"] * 5_000, "25/04/2026"), "v date")
    assert result.values[300] == date(2026, 4, 3)
    assert result.report.conventions["v.date_order"] == "dmy"


def test_whole_numbers_take_the_decimal_mark_of_the_other_columns(read):
    assert read("n;v\n1.200;0,50\n", f"n integer, v {MONEY}").rows == [(1200, Decimal("0.5"))]


def test_declared_conventions_decide(read, refusal):
    assert read(table("1.234"), f"v {MONEY}", decimal=",").values == [1234]
    assert read(table("1.234"), "v double", decimal=".").values == [1.234]
    days = table("03/04/05", "2026-01-02")
    assert read(days, "v date", date_order="mdy").values == [date(2005, 3, 4), date(2026, 1, 2)]
    assert read(days, "v date", date_order="ymd").values[0] == date(2003, 4, 5)
    assert "does not follow format.decimal" in refusal(table("1.5"), "v double", decimal=",")


def test_two_currencies_in_a_column_are_not_added_up(refusal):
    assert "another currency" in refusal(table("R$ 1,50", "US$ 2,50"), f"v {MONEY}")


def test_null_spellings_that_may_be_real_text_stay_in_text_columns(read):
    spellings = table("", "  ", "NULL", "\\N", "N/A", "NA", "None", "-")
    assert read(spellings, "v integer").values == [None] * 8
    assert read(spellings, "v text").values == [None] * 5 + ["NA", "None", "-"]


def test_null_values_replace_the_usual_spellings(read, refusal):
    assert read(table("NULL", "NA", ""), "v text", null_values=("NA",)).values == [
        "NULL",
        None,
        None,
    ]
    assert read(table("0", " 0", "1"), "v integer", null_values=("0",)).values == [None, None, 1]
    assert '"NULL" is not' in refusal(table("NULL"), "v integer", null_values=())


def test_the_source_s_zone_comes_before_the_project_s(read):
    result = read(table("2026-07-01 12:00"), "v timestamp", zone="UTC", timezone="Europe/Lisbon")
    assert result.values == [utc(2026, 7, 1, 11)]


def test_times_around_a_clock_change_are_the_right_instants(read):
    local = [
        "03-07 23:59",
        "03-08 01:59",
        "03-08 03:00",
        "03-09 00:00",
        "11-01 01:30",
        "11-01 02:00",
    ]
    result = read(
        table(*(f"2026-{text}:00" for text in local)), "v timestamp", zone="America/Chicago"
    )
    assert [f"{value.astimezone(UTC):%m-%d %H:%M}" for value in result.values] == [
        *("03-08 05:59", "03-08 07:59", "03-08 08:00", "03-09 05:00", "11-01 06:30", "11-01 08:00")
    ]
    assert result.report.conventions["v.repeated_hour"] == "first"


def test_a_time_that_clocks_skipped_is_a_bad_row(refusal):
    message = refusal(table("2026-03-08 02:30:00"), "v timestamp", zone="America/Chicago")
    assert "never happened in America/Chicago" in message


def test_a_column_s_own_format_comes_before_its_source_s(read):
    own = {
        "rate": {"decimal": "."},
        "paid": {"date_order": "mdy", "timezone": "UTC"},
        "n": {"null_values": ("999",)},
    }
    result = read(
        "total;rate;sold;paid;n;m\n1.234;1.234;03/04/2026 10:00;03/04/2026 10:00;999;999\n",
        f"total {MONEY}, rate double, sold timestamp, paid timestamp, n integer, m integer",
        zone="America/Sao_Paulo",
        decimal=",",
        date_order="dmy",
        formats=own,
    )
    assert result.rows == [(1234, 1.234, utc(2026, 4, 3, 13), utc(2026, 3, 4, 10), None, 999)]
