from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from audit_assets.monitoring.freshness import check_freshness, find_valid_until
from audit_assets.outcomes import Outcome, Status
from audit_assets.project.model.tables import Ages, Calendar, Freshness
from audit_assets_tests.monitoring.shop import (
    DAY,
    HOUR,
    MONDAY,
    ORDERS,
    SILVER,
    model,
    project_of,
    source,
)

SECOND = timedelta(seconds=1)
LOADED = Outcome(ORDERS, Status.UNCHANGED, MONDAY, rows=5, version=1, data_at=MONDAY)
EVENTS = Freshness(Ages(error_after=50 * HOUR), "sold_at", Ages(warn_after=3 * DAY))
WEEKDAYS = Calendar("0 6 * * 1-5", "UTC", "BR")


def verdicts(table, now=MONDAY, others=(), **changes):
    project = project_of(*others, table)
    return [r.verdict for r in check_freshness(project, table, replace(LOADED, **changes), now)]


@pytest.mark.parametrize(
    ("age", "verdict"),
    [
        (26 * HOUR, "passed"),
        (26 * HOUR + SECOND, "warned"),
        (50 * HOUR, "warned"),
        (50 * HOUR + SECOND, "failed"),
    ],
)
def test_age_is_that_of_the_last_batch_with_rows_and_not_of_the_last_run(age, verdict):
    assert verdicts(source(), MONDAY + age, at=MONDAY + age) == [verdict]


def test_loading_history_is_fresh_on_arrival_and_warns_on_event_age():
    table = source(freshness=EVENTS)
    assert verdicts(table, newest_event=MONDAY - 900 * DAY) == ["passed", "warned"]
    assert verdicts(table, newest_event=MONDAY - DAY) == ["passed", "passed"]
    assert verdicts(table, newest_event=None) == ["passed", "warned"]


def test_an_empty_table_is_not_fresh_unless_it_may_be_empty():
    assert verdicts(source(), rows=0) == ["failed"]
    findings = source(allow_empty="no findings is good", freshness=EVENTS)
    assert verdicts(findings, rows=0) == ["passed"]
    assert verdicts(findings, MONDAY + 3 * DAY, rows=0) == ["failed"]
    assert verdicts(findings, rows=0, data_at=None) == ["exempt"]


def test_exemptions_give_their_reason():
    table = source(freshness=Freshness(reason="A fixed list of states."))
    (result,) = check_freshness(project_of(table), table, LOADED, MONDAY + 999 * DAY)
    assert (result.verdict, result.check) == ("exempt", "fresh")
    assert "A fixed list of states." in result.message
    assert verdicts(source(), rows=0, status=Status.NOT_CONNECTED) == ["exempt"]


def test_days_off_count_neither_for_a_source_nor_for_its_models():
    friday, orders = MONDAY + 4 * DAY, source(expected=WEEKDAYS)
    for table, others in ((orders, ()), (model(SILVER, ORDERS), (orders,))):
        looks = [verdicts(table, friday + n * DAY, others, data_at=friday) for n in (3, 4, 5)]
        assert looks == [["passed"], ["warned"], ["failed"]]


def test_a_daily_source_makes_every_day_count_unless_it_is_optional():
    friday, both = MONDAY + 4 * DAY, model(SILVER, ORDERS, "bronze.clicks")
    for optional, verdict in ((False, "failed"), (True, "passed")):
        others = (source(expected=WEEKDAYS), source("clicks", optional=optional))
        assert verdicts(both, friday + 3 * DAY, others, data_at=friday) == [verdict]


def test_age_is_real_time_across_a_clock_change():
    zone = ZoneInfo("America/Chicago")
    loaded, now = datetime(2026, 10, 31, 6, tzinfo=zone), datetime(2026, 11, 1, 7, 30, tzinfo=zone)
    assert verdicts(source(), now, data_at=loaded) == ["warned"]


def test_a_table_is_valid_until_the_first_thing_upstream_goes_stale():
    late = source("payments")
    project = project_of(source(), late, model(SILVER, ORDERS, late.key))
    outcomes = {ORDERS: LOADED, SILVER: LOADED, late.key: replace(LOADED, data_at=MONDAY - DAY)}
    assert find_valid_until(project, SILVER, outcomes) == MONDAY + 26 * HOUR
    assert find_valid_until(project, ORDERS, outcomes) == MONDAY + 50 * HOUR
    outcomes[late.key] = Outcome(late.key, Status.NOT_CONNECTED, MONDAY)
    assert find_valid_until(project, SILVER, outcomes) == MONDAY + 50 * HOUR
