import random
from datetime import UTC, date, datetime, timedelta
from itertools import islice

import pytest

from audit_assets.project.model import calendars
from audit_assets.project.model.tables import Calendar

WEEKDAYS = Calendar("0 6 * * 1-5", "America/Sao_Paulo", "BR")


@pytest.mark.parametrize(
    "cron",
    ["0 6 * * *", "*/5 8-18 * * mon-fri", "@daily", " 0  6 L * * ", "0 0 29 2 *", "0 6 * * 1#2"],
)
def test_usual_cron_expressions_are_taken(cron):
    assert calendars.find_cron_problem(cron) is None


@pytest.mark.parametrize(
    "cron",
    [
        "",
        "daily",
        "0 6 * *",
        "0 0 6 * * *",
        "61 6 * * *",
        "0 6 30 2 *",
        "0 6 */2 * 1",
        "0 6 LW * *",
    ],
)
def test_a_cron_that_is_wrong_or_that_schedulers_read_differently_is_refused(cron):
    assert f'"{cron}"' in calendars.find_cron_problem(cron)


def test_an_unknown_holiday_calendar_is_refused_with_the_choices():
    assert [calendars.find_holidays_problem(code) for code in ("BR", "br-sp", "US")] == [None] * 3
    assert "SP" in calendars.find_holidays_problem("BR-XX")
    assert all(calendars.find_holidays_problem(code) for code in ("Brazil", "", "BR-", "utils"))


@pytest.mark.parametrize(
    ("code", "day", "name"),
    [
        ("BR", date(2026, 2, 16), "Carnival"),
        ("BR", date(2018, 2, 13), "Carnival"),
        ("BR", date(2026, 2, 18), None),
        ("BR-SP", date(2017, 6, 15), "Corpus Christi"),
        ("BR-SP", date(2026, 7, 9), "Constitutionalist Revolution"),
        ("BR", date(2026, 7, 9), None),
        (None, date(2026, 12, 25), None),
    ],
)
def test_brazil_has_carnival_corpus_christi_and_state_holidays(code, day, name):
    assert calendars.holiday_name(code, day) == name


def test_weekends_and_holidays_are_not_expected():
    days = [date(2026, 2, 13) + timedelta(days=n) for n in range(6)]
    assert [calendars.is_expected(WEEKDAYS, day) for day in days] == [1, 0, 0, 0, 0, 1]
    assert all(calendars.is_expected(None, day) for day in days)


@pytest.mark.parametrize(
    "start", [datetime(2026, 3, 6, tzinfo=UTC), datetime(2026, 10, 30, tzinfo=UTC)]
)
@pytest.mark.parametrize(
    "cron", ["30 2 * * *", "30 1 * * *", "30 1,2 * * *", "15 * * * *", "0 */2 * * *", "0 6 1,7 * 1"]
)
def test_moments_are_those_of_dagsters_scheduler_across_clock_changes(cron, start):
    from dagster._utils.schedules import cron_string_iterator

    calendar = Calendar(cron, "America/Chicago")
    theirs = cron_string_iterator(start.timestamp() + 1, cron, calendar.timezone)
    ours = list(islice(calendars.moments_after(calendar, start), 80))
    assert ours == [moment.astimezone(UTC) for moment in islice(theirs, 80)]
    assert list(islice(calendars.moments_until(calendar, ours[-1]), 80)) == ours[::-1]


def test_age_stands_still_on_days_that_are_not_expected():
    friday = datetime.fromisoformat("2026-02-13T06:00-03:00")
    reached = calendars.add_counted_time(frozenset([WEEKDAYS]), friday, timedelta(hours=26))
    assert reached == datetime.fromisoformat("2026-02-18T08:00-03:00")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (45, "45s"), (1800, "30m"), (9000, "2h 30m"), (180000, "50h"), (273600, "3d 4h")],
)
def test_durations_read_as_people_write_them(seconds, text):
    assert calendars.span(timedelta(seconds=seconds)) == text


def draw_field(rng, low, high, extras=()):
    def draw_term():
        a, b = sorted(rng.randint(low, high) for _ in "ab")
        step = rng.randint(1, high + 2)
        forms = [a, a, f"{a}-{b}", f"{a}-{a}", f"{a}/{step}", f"*/{step}", f"{a}-{b}/{step}"]
        return str(rng.choice([*forms, f"{low}-{high}", *extras]))

    return (
        "*" if rng.random() < 0.35 else ",".join(draw_term() for _ in range(rng.choice([1, 1, 2])))
    )


def draw_crons(rng, count):
    yield from ("0 6 * * 1-1", "0 6-6 * * *", "0 6 * * 1/2", "0 6 29 2 *", "0 6 30 2 1", "@weekly")
    for _ in range(count):
        fields = [
            draw_field(rng, 0, 59) if rng.random() < 0.3 else str(rng.randint(0, 59)),
            draw_field(rng, 0, 23),
            draw_field(rng, 1, 31, ["L", "31"]),
            draw_field(rng, 1, 12, ["feb", "Mar-oct"]),
            draw_field(rng, 0, 7, ["sun", "MON-fri", "1#2", "7#5"]),
        ]
        yield " ".join(fields)


def test_every_cron_that_loads_means_the_same_to_dagster():
    from dagster._utils.schedules import cron_string_iterator, is_valid_cron_string

    rng, compared = random.Random(14), 0
    for cron in draw_crons(rng, 400):
        if calendars.find_cron_problem(cron):
            continue
        given = calendars.normalize_cron(cron)
        assert is_valid_cron_string(given), cron
        calendar = Calendar(cron, rng.choice(["UTC", "America/Chicago", "Europe/Berlin"]))
        start = datetime(2026, 1, 1, 0, 0, 1, tzinfo=UTC) + timedelta(hours=rng.randrange(20_000))
        ours = list(islice(calendars.moments_after(calendar, start), 12))
        theirs = islice(
            cron_string_iterator(start.timestamp(), given, calendar.timezone), len(ours)
        )
        assert ours == [at.astimezone(UTC) for at in theirs], (calendar, given, start)
        compared += bool(ours)
    assert compared > 250


def test_every_subdivision_that_the_library_knows_is_a_holiday_calendar():
    from holidays import list_supported_countries

    known = list_supported_countries(include_aliases=False)
    names = [(country, name) for country in known for name in known[country]]
    codes = [f"{country}-{name}" for country, name in names if not name.isupper() or " " in name]
    assert len(codes) > 20
    assert [code for code in codes if calendars.find_holidays_problem(code)] == []
    assert calendars.holiday_name("de-augsburg", date(2026, 8, 8)) == "Augsburg Peace Festival"
    assert calendars.holiday_name("DE-BY", date(2026, 8, 8)) is None
