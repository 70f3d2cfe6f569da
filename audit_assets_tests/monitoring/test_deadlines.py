from datetime import UTC, datetime, timedelta

import pytest

from audit_assets.monitoring.deadlines import DAEMON, MISSING_SENSOR, RUNS_SENSOR
from audit_assets.project.model.tables import Calendar, Freshness
from audit_assets_tests.monitoring.shop import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    ORDERS,
    SILVER,
    chain,
    model,
    project_of,
    source,
)

AGELESS = {"freshness": Freshness(reason="Only its deadline is under test.")}
SECOND = timedelta(seconds=1)


def kinds(shop, now):
    return [incident.kind for incident in shop.notify(now).incidents]


def in_sao_paulo(text):
    return datetime.fromisoformat(f"{text}-03:00")


def test_a_schedule_that_never_fires_is_one_alert_also_for_tables_never_built(open_shop, receiver):
    shop = open_shop(chain(schedule=Calendar("0 6 * * *", "UTC")))
    assert kinds(shop, MONDAY + HOUR) == kinds(shop, MONDAY + DAY + 30 * MINUTE) == []
    assert kinds(shop, MONDAY + DAY + 31 * MINUTE) == kinds(shop, MONDAY + DAY + HOUR) == ["missed"]
    assert receiver.kinds == ["missed"]
    assert "gold.kpis: Not materialized" in receiver.messages[0]["message"]
    shop.run(MONDAY + DAY + 2 * HOUR)
    assert receiver.kinds == ["missed", "recovered"]


@pytest.mark.parametrize("schedule", [None, "0 5 * * *", "0 5 * * 1-5", "0 6 * * 1-5"])
@pytest.mark.parametrize(("friday", "on_monday"), [("2026-02-06", ["missed"]), ("2026-02-13", [])])
def test_a_weekday_deadline_is_quiet_on_sunday_and_on_carnival_monday(
    open_shop, schedule, friday, on_monday
):
    zone = "America/Sao_Paulo"
    each = AGELESS | {"deadline": Calendar("0 6 * * 1-5", zone, "BR")}
    shop = open_shop(chain(each, schedule=schedule and Calendar(schedule, zone)))
    six = in_sao_paulo(f"{friday}T06:00")
    shop.run(six + 10 * MINUTE)  # Late for Friday, which must not make it early for Monday.
    assert kinds(shop, six + 2 * DAY + 6 * HOUR) == kinds(shop, six + 3 * DAY - MINUTE) == []
    assert kinds(shop, six + 3 * DAY + 31 * MINUTE) == on_monday


@pytest.mark.parametrize(
    ("schedule", "deadline", "built", "due"),
    [
        ("0 6 * * *", "0 9 * * *", "02 06:05", "03 09:00"),
        ("0 6 * * *", "0 9 * * *", "02 11:00", "03 09:00"),
        ("0 22 * * *", "0 9 * * *", "02 22:05", "04 09:00"),
        ("0 6 * * 6", "0 9 * * 1", "07 06:05", "16 09:00"),
        ("0 6 * * *", "0 6 * * *", "02 06:05", "03 06:30"),
        ("* * * * *", "* * * * *", "02 06:05", "02 06:07"),
    ],
)
def test_a_build_meets_the_deadline_that_its_run_was_for(open_shop, schedule, deadline, built, due):
    each = {"deadline": Calendar(deadline, "UTC")}
    shop = open_shop(chain(each, schedule=Calendar(schedule, "UTC"))).with_daemon()
    shop.run(datetime.fromisoformat(f"2026-03-{built}Z"))
    assert shop.trust(MONDAY).tables[ORDERS].due_at == datetime.fromisoformat(f"2026-03-{due}Z")


@pytest.mark.parametrize(
    ("cron", "runs"),
    [
        ("30 2 * * *", ["03-07T08:30", "03-08T08:00", "03-09T07:30"]),
        ("30 1 * * *", ["10-31T06:30", "11-01T07:30", "11-02T07:30"]),
    ],
)
def test_one_run_is_expected_on_the_days_that_the_clock_changes(open_shop, cron, runs):
    shop = open_shop(chain(AGELESS, schedule=Calendar(cron, "America/Chicago"))).with_daemon()
    first, *later = (datetime.fromisoformat(f"2026-{run}").replace(tzinfo=UTC) for run in runs)
    shop.run(first + MINUTE)
    for run in later:
        assert kinds(shop, run + 30 * MINUTE) == []
        assert kinds(shop, run + 31 * MINUTE) == ["missed"]
        shop.run(run + 32 * MINUTE)


@pytest.mark.parametrize(
    ("each", "missed_after"),
    [({}, 25 * HOUR), ({"deadline": Calendar("0 9 * * *", "UTC")}, 31 * HOUR)],
)
def test_runs_from_ones_own_cron_may_come_at_another_hour_but_must_come(
    open_shop, each, missed_after
):
    shop, three = open_shop(chain(each, schedule=Calendar("0 6 * * *", "UTC"))), MONDAY - 3 * HOUR
    shop.run(three)
    assert kinds(shop, three + 23 * HOUR) == []
    assert kinds(shop, three + missed_after) == ["missed"]


def test_a_deadline_downstream_speaks_for_the_tables_above_it(open_shop):
    tables = (
        source(**AGELESS),
        model(SILVER, ORDERS, deadline=Calendar("0 9 * * *", "UTC"), **AGELESS),
    )
    shop = open_shop(project_of(*tables, schedule=Calendar("0 6 * * *", "UTC")))
    shop.run(MONDAY + MINUTE)
    assert kinds(shop, MONDAY + DAY + 2 * HOUR) == []
    assert kinds(shop, MONDAY + DAY + 4 * HOUR) == ["missed"]


def test_a_run_that_never_ends_is_one_alert_at_its_deadline(open_shop, receiver):
    shop = open_shop(chain(schedule=Calendar("0 6 * * *", "UTC")))
    shop.run(MONDAY + MINUTE)
    start = MONDAY + DAY + 5 * SECOND
    run = shop.start(start)
    shop.build(run, ORDERS, start)
    assert kinds(shop, start + 30 * MINUTE) == []
    assert kinds(shop, start + 30 * MINUTE + SECOND) == ["hung"]
    shop.journal.run_ended(run, start + 31 * MINUTE, False, "Ended by Dagster.")
    assert kinds(shop, start + 32 * MINUTE) == ["hung"]
    shop.run(start + HOUR)
    assert receiver.kinds == ["hung", "recovered"]


def test_a_killed_run_that_was_repeated_in_time_is_no_alert(shop):
    shop.start(MONDAY)
    shop.run(MONDAY + MINUTE)
    assert kinds(shop, MONDAY + HOUR) == []


def test_a_run_stuck_in_the_queue_is_not_excused_by_the_one_before_it(shop):
    shop.journal.run_queued("second", MONDAY, MONDAY + 30 * MINUTE)
    shop.run(MONDAY + MINUTE)
    shop.journal.run_waits("second", MONDAY + 2 * MINUTE)
    assert kinds(shop, MONDAY + HOUR) == ["hung"]


def beat(shop, start, minutes, *names):
    for step in range(minutes * 2 + 1):
        for name in names:
            shop.journal.beat(name, start + step * 30 * SECOND, 70 * SECOND)


def test_a_daemon_is_missed_only_once_it_has_been_seen(shop, receiver):
    assert kinds(shop, MONDAY) == []
    beat(shop, MONDAY, 1, DAEMON, MISSING_SENSOR, RUNS_SENSOR)
    assert kinds(shop, MONDAY + 2 * MINUTE) == []
    assert kinds(shop, MONDAY + 3 * MINUTE) == kinds(shop, MONDAY + HOUR) == ["down"]
    beat(shop, MONDAY + 2 * HOUR, 0, DAEMON)  # Back, and no sensor has finished a look yet.
    assert kinds(shop, MONDAY + 2 * HOUR) == []
    assert receiver.titles[0] == "[shop] down: the Dagster daemon has stopped"
    assert receiver.kinds == ["down", "recovered"]


def test_a_sensor_that_has_crashed_on_every_tick_is_an_alert(shop, receiver):
    beat(shop, MONDAY, 3, DAEMON, RUNS_SENSOR)
    shop.notify(MONDAY + 3 * MINUTE)
    assert receiver.titles == ["[shop] down: the sensor missing_materializations has stopped"]


def test_a_run_that_was_overdue_in_the_queue_recovers_when_it_ends_and_not_when_it_starts(
    shop, receiver
):
    shop.journal.run_queued("run1", MONDAY, MONDAY + 30 * MINUTE)
    shop.notify(MONDAY + HOUR)
    run = shop.start(MONDAY + 2 * HOUR)
    assert kinds(shop, MONDAY + 2 * HOUR) == ["hung"]
    shop.journal.run_ended(run, MONDAY + 2 * HOUR, True)
    shop.notify(MONDAY + 2 * HOUR)
    assert receiver.kinds == ["hung", "recovered"]
