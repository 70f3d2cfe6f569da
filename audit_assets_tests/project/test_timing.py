from datetime import timedelta

import pytest

from audit_assets.errors import Origin
from audit_assets.project.model.tables import Ages, Calendar, Freshness, Setting
from audit_assets.project.validation.timing import find_impossible_limits
from audit_assets_tests.monitoring.shop import (
    HOUR,
    MINUTE,
    ORDERS,
    SILVER,
    chain,
    model,
    project_of,
    source,
)


def cron(expression, holidays=None):
    return Calendar(expression, "America/Chicago", holidays)


def messages(project):
    return " ".join(map(str, find_impossible_limits(project)))


def test_a_daily_run_keeps_a_daily_promise_even_on_the_day_of_25_hours():
    each = {"freshness": Freshness(Ages(error_after=24 * HOUR)), "deadline": cron("0 9 * * *")}
    assert find_impossible_limits(chain(each, schedule=cron("0 6 * * *"))) == []


def test_an_inherited_promise_is_refused_once_at_the_line_that_made_it():
    settings = {"freshness": Setting("", Origin("audit_project.yml", 7))}
    (problem,) = find_impossible_limits(chain({"settings": settings}, schedule=cron("0 6 * * 1")))
    assert str(problem).startswith("audit_project.yml line 7: bronze.orders and 3 more: ")
    assert 'error_after 50h, but the schedule "0 6 * * 1" leaves up to 7d' in problem.message


@pytest.mark.parametrize(
    ("schedule", "expected", "gap"),
    [
        (cron("0 6 * * 1-5"), None, "3d"),
        (cron("0 6 * * 1-5"), cron("0 0 * * 1-5"), None),
        (cron("0 6 * * 1-5"), cron("0 0 * * 1-6"), "48h"),
        (cron("0 6 * * 1-5", "BR"), cron("0 0 * * 1-5"), "3d"),
        (cron("0 6 * * 1-5", "BR"), cron("0 0 * * 1-5", "BR"), None),
        (cron("* * 1-28 * *"), None, "3d"),
    ],
)
def test_only_days_on_which_the_source_is_expected_count(schedule, expected, gap):
    tables = (source(expected=expected), model(SILVER, ORDERS))
    problems = find_impossible_limits(project_of(*tables, schedule=schedule))
    assert [f"up to {gap}" in problem.message for problem in problems] == [True, True] * bool(gap)


def test_runs_on_arrival_or_from_outside_need_no_schedule_for_freshness():
    assert messages(chain(schedule=cron("0 6 * * 1"), run_on_arrival=True)) == ""
    assert messages(chain()) == ""


@pytest.mark.parametrize(
    ("deadline", "schedule", "is_kept"),
    [
        ("0 9 * * *", "0 6 * * 1-5", False),
        ("0 9 * * 1-5", "0 6 * * 1-5", True),
        ("0 6 * * 1-5", "0 6 * * 1-5", True),
        ("0 9,15 * * *", "0 6 * * *", False),
        ("*/5 * * * *", "* * * * 1-5", False),
        ("0 9 1 * *", "0 6 * * 1", True),
    ],
)
def test_each_deadline_needs_a_run_of_its_own(deadline, schedule, is_kept):
    table = source(freshness=Freshness(reason="static"), deadline=cron(deadline))
    assert ("needs a run" not in messages(project_of(table, schedule=cron(schedule)))) == is_kept


def test_the_monitor_must_look_twice_within_the_shortest_promise():
    assert messages(chain(monitor_interval=13 * HOUR)) == ""
    assert "to 13h or less" in messages(chain(monitor_interval=13 * HOUR + timedelta(seconds=1)))
    often = {"deadline": cron("0,10 * * * *")}
    assert "to 5m or less" in messages(chain(often, monitor_interval=6 * MINUTE))
