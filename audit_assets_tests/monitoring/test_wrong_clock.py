"""One run with its clock a year ahead keeps nothing fresh, and hides nothing."""

from datetime import UTC, datetime, timedelta

import pytest

from audit_assets.monitoring.deadlines import DAEMON, find_stopped
from audit_assets.monitoring.trust import assess_trust
from audit_assets.pipeline.recovery import retract
from audit_assets.state.journal import Journal
from audit_assets.state.manifest import current_release
from audit_assets_tests.monitoring.shop import DAY, HOUR, MINUTE
from audit_assets_tests.sales import HEADER, declare_model, declare_sales, land_sales, sale

NOW = datetime.now(UTC).replace(microsecond=0)
AHEAD = NOW + timedelta(days=365)
SALES, TOTALS = "bronze.sales", "gold.totals"


def declare(workspace, **config):
    declare_sales(workspace, **config)
    code = "select sale_id, total, _batch_day as day from {{ source('sales') }}"
    declare_model(workspace, TOTALS, code, unique_key="sale_id", release=True)


def run_at(workspace, at, day=None):
    if day:
        land_sales(workspace, day, sale(day))
    workspace.now = at
    return workspace.run().good()


def trust_at(workspace, at):
    return assess_trust(workspace.project, workspace.data, at)


def test_a_load_in_the_future_is_reported_and_the_table_goes_stale_as_usual(workspace):
    declare(workspace)
    run_at(workspace, NOW - HOUR, day=1)
    run_at(workspace, AHEAD, day=2)
    wrong = current_release(workspace.data).release

    for has_run in (False, True):
        trust = trust_at(workspace, NOW)
        assert trust.trusted
        assert "in the future" in " ".join(trust.tables[SALES].warnings)
        assert [a.title for a in trust.alerts] == [f"{SALES} has a warning (future_load)"]
        assert trust.tables[TOTALS].valid_until == NOW + 49 * HOUR
        assert trust.tables[TOTALS].due_at < NOW + 2 * DAY
        assert {t.state for t in trust_at(workspace, NOW + 50 * HOUR).tables.values()} == {"stale"}
        if not has_run:
            assert run_at(workspace, NOW).result(SALES, "future_load").verdict == "warned"
    release = current_release(workspace.data)
    assert (release.valid_until, release.release > wrong) == (NOW + 49 * HOUR, True)
    with Journal.read(workspace.data) as journal:
        assert len(journal.history(SALES)) == 3

    assert run_at(workspace, AHEAD + HOUR).result(TOTALS, "fresh_arrival").verdict == "failed"
    run_at(workspace, NOW + DAY, day=3)
    trust = trust_at(workspace, NOW + DAY)
    assert (trust.tables[TOTALS].valid_until, trust.alerts) == (NOW + 74 * HOUR, ())


def test_a_table_whose_only_load_is_in_the_future_is_not_fresh(workspace):
    declare(workspace)
    run_at(workspace, AHEAD, day=1)
    assert {table.state for table in trust_at(workspace, NOW).tables.values()} == {"stale"}
    assert run_at(workspace, NOW).result(SALES, "fresh_arrival").verdict == "failed"
    assert not trust_at(workspace, NOW).tables[TOTALS].trusted


def test_a_little_skew_and_a_look_at_the_past_are_no_wrong_clock(workspace):
    declare(workspace)
    run_at(workspace, datetime.now(UTC) + 2 * MINUTE, day=1)
    for at in (NOW, NOW - 30 * DAY):
        trust = trust_at(workspace, at)
        assert (trust.trusted, trust.alerts) == (True, ())


@pytest.mark.contract("postgres")
def test_an_undated_snapshot_loaded_in_the_future_gives_way_to_the_next(workspace):
    declare(workspace, extract="snapshot")
    workspace.land("sales/sales.csv", HEADER, sale("a"))
    run_at(workspace, AHEAD)
    run_at(workspace, NOW)
    assert workspace.rows(f"select sale_id, day from {TOTALS}") == [("a", NOW.date())]
    workspace.land("sales/sales.csv", HEADER, sale("b"))
    run_at(workspace, NOW + DAY)
    assert workspace.rows(f"select sale_id from {TOTALS}") == [("b",)]


@pytest.mark.contract
def test_an_event_in_the_future_is_not_the_newest(workspace):
    limits = {"error_after": "50h", "loaded_at_field": "sold_at"}
    declare(workspace, freshness=limits)
    land_sales(workspace, 1, sale("a"), f"b,{AHEAD:%F %T},north,1.00")
    outcomes = run_at(workspace, NOW)
    assert outcomes[SALES].newest_event == datetime(2026, 3, 1, 10, tzinfo=UTC)
    assert outcomes.result(SALES, "fresh_event").verdict == "failed"


def test_a_run_and_a_heartbeat_in_the_future_hide_no_later_failure(shop):
    shop.run(AHEAD)
    shop.start(NOW)
    assert "hung" in [alert.kind for alert in shop.trust(NOW + DAY).alerts]
    shop.journal.beat(DAEMON, AHEAD, MINUTE)
    assert DAEMON in find_stopped(shop.journal.heartbeats(), MINUTE, NOW)
    shop.journal.beat(DAEMON, NOW, MINUTE)
    assert shop.journal.heartbeats()[DAEMON].since == NOW


def land_snapshot(workspace, sale_id, at):
    workspace.land("sales/sales.csv", HEADER, sale(sale_id))
    workspace.now = at
    return workspace.run()


def test_undated_snapshots_of_several_days_in_the_future_hide_no_later_one(workspace):
    declare(workspace, extract="snapshot")
    for sale_id, at in (("a", NOW - HOUR), ("b", AHEAD), ("c", AHEAD + 2 * DAY)):
        land_snapshot(workspace, sale_id, at).good()
    blocked = land_snapshot(workspace, "d", NOW)[SALES]
    assert blocked.status == "blocked" and "retract 2 3 --reason" in blocked.message
    with workspace.opened() as run:
        retract(run, ["2", "3"], "The clock was wrong")
    run_at(workspace, NOW)
    assert workspace.released(f"select sale_id from {TOTALS}") == [("d",)]


def test_an_undated_snapshot_waits_while_the_clock_is_behind(workspace):
    declare(workspace, extract="snapshot")
    land_snapshot(workspace, "a", NOW - HOUR).good()
    assert land_snapshot(workspace, "b", NOW - 365 * DAY).failed == {SALES: "blocked"}
    run_at(workspace, NOW)
    assert workspace.released(f"select sale_id from {TOTALS}") == [("b",)]
