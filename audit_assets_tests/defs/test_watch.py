"""`watch_assets` on a user's own assets, with real runs and no project."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

import audit_assets
from audit_assets.defs.sensors import MissingMaterializationsError
from audit_assets.state.journal import Journal
from audit_assets_tests.defs.users_assets import DAILY, day, later, site  # noqa: F401
from audit_assets_tests.monitoring.conftest import data, receiver  # noqa: F401
from audit_assets_tests.sales import declare_sales, land_sales, sale

# ruff: noqa: F811  (the fixtures above are used by name)

NINE = "0 9 * * *"


def define(name="orders", errors=(), **arguments):
    @dg.asset(name=name, **arguments)
    def asset():
        if errors:
            raise errors[0]

    return asset


def watch_since(data, key, **ago):
    with Journal.open(data) as journal:
        journal.watch([key], datetime.now(UTC) - timedelta(**ago))


def test_an_asset_that_never_materializes_fails_the_sensor_and_alerts_once(
    site, data, receiver, monkeypatch
):
    monkeypatch.setenv("AUDIT_ASSETS_UI_URL", "http://127.0.0.1:3000")
    orders = define()
    tick = site.watch(orders, deadline=NINE)
    assert tick() == "No materialization is missing."
    assert site.states() == {"dagster.orders": "never_built"}

    watch_since(data, "dagster.orders", days=2)
    for _ in range(2):
        with pytest.raises(MissingMaterializationsError, match=r"orders: .*never materialized"):
            tick()
    site.materialize(orders)
    tick()
    assert receiver.kinds == ["missed", "recovered"]
    assert receiver.messages[0]["message"].endswith(":3000/assets/orders?view=checks")
    assert site.command("status").exit_code == 0 and audit_assets.status().trusted


def test_a_failure_is_told_once_with_its_error_and_ends_when_all_is_rebuilt(site, receiver):
    errors = []
    orders, report, other = (
        define(errors=errors),
        define("report", deps=["orders"]),
        define("other"),
    )
    tick = site.watch(orders, report, other, deadline=NINE)
    site.materialize(orders, report, other)
    errors.append(OSError("postgresql://me:hunter2@erp refused"))
    site.materialize(orders, report, other)
    tick()
    assert receiver.titles == ["[dagster] broke: dagster.orders broke"]
    body = receiver.messages[0]["message"]
    assert "OSError" in body and "hunter2" not in body and "audit-assets run" not in body
    assert site.states() == {
        "dagster.orders": "blocked",
        "dagster.other": "trusted",
        "dagster.report": "blocked",
    }
    errors.clear()
    site.materialize(orders, report)
    tick()
    assert receiver.kinds == ["broke", "recovered"]


@pytest.mark.parametrize(
    ("how", "kind", "state"),
    [
        ("blocking", "blocked", "blocked"),
        ("plain", "blocked", "blocked"),
        ("crash", "blocked", "blocked"),
        ("warn", "warned", "trusted"),
    ],
)
def test_a_failed_check_alerts_and_stands_until_it_passes(site, receiver, how, kind, state):
    orders, is_bad = define(), True

    @dg.asset_check(asset=orders, blocking=how == "blocking")
    def positive():
        assert not (is_bad and how == "crash")
        severity = dg.AssetCheckSeverity["WARN" if how == "warn" else "ERROR"]
        return dg.AssetCheckResult(passed=not is_bad, severity=severity)

    tick = site.watch(orders, positive, deadline=NINE)
    site.materialize(orders, positive)
    site.materialize(orders)
    tick()
    assert (receiver.kinds, site.states()) == ([kind], {"dagster.orders": state})
    assert "last good" not in receiver.messages[0]["message"]
    is_bad = False
    site.materialize(orders, positive)
    tick()
    assert receiver.kinds == [kind, "recovered"]


def test_an_assets_own_policy_sets_its_deadline(site):
    window = define("window", freshness_policy=dg.FreshnessPolicy.time_window(timedelta(hours=2)))
    hour = (datetime.now(UTC).hour + 5) % 24
    cron = define(
        "cron", freshness_policy=dg.FreshnessPolicy.cron(f"0 {hour} * * *", timedelta(hours=1))
    )
    undated = define("undated")
    site.materialize(window, cron, undated)
    assert "No deadline: dagster.undated." in site.watch(window, cron, undated)()
    tables, now = site.tables(), datetime.now(UTC)
    hours = {
        key: (datetime.fromisoformat(table["due_at"]) - now) / timedelta(hours=1)
        for key, table in tables.items()
        if table["due_at"]
    }
    assert 1.9 < hours.pop("dagster.window") <= 2 and 3.9 < hours.pop("dagster.cron") <= 5
    assert not hours and "no deadline" in tables["dagster.undated"]["warnings"][0]


@pytest.mark.slow
def test_other_partitions_hide_neither_a_missing_nor_a_failed_one(site, data, receiver):
    errors, bad_days = [], {day(3)}
    orders = define(errors=errors, partitions_def=DAILY)

    @dg.asset_check(asset=orders)
    def positive(context):
        return dg.AssetCheckResult(passed=context.run.tags["dagster/partition"] not in bad_days)

    def run(*numbers):
        for number in numbers:
            site.materialize(orders, positive, partition_key=day(number))

    watch_since(data, "dagster.orders", days=2)
    tick = site.watch(orders, positive, deadline=NINE)
    run(3, 18, 19)
    errors.append(ValueError("no file"))
    run(5)
    errors.clear()
    run(6)
    with pytest.raises(MissingMaterializationsError, match=f"Partition {day(17)} was not"):
        tick()
    run(17)
    tick()
    reasons = site.tables()["dagster.orders"]["reasons"]
    assert [reason.partition(":")[0] for reason in reasons] == [
        f"Partition {day(n)}" for n in (5, 3)
    ]
    assert "ValueError: no file" in reasons[0]
    bad_days.clear()
    run(3, 5)
    tick()
    assert site.states() == {"dagster.orders": "trusted"}


def test_a_run_past_its_deadline_is_told_while_it_still_runs(site, receiver):
    @dg.asset
    def slow():
        tick()
        assert site.command("watchdog", "--once").exit_code == 1

    tick = site.watch(slow, deadline=NINE, run_deadline="0.001s")
    assert site.materialize(slow).success
    tick()
    assert receiver.kinds == ["hung", "recovered"]


def test_the_watchdog_tells_of_a_dead_daemon_and_the_deadline_that_then_passes(site, receiver):
    orders = define()
    site.materialize(orders)
    site.watch(orders, deadline=NINE)()
    assert site.command("watchdog", "--once").exit_code == 0
    assert site.states(*later(minutes=5)) == {"dagster.orders": "stale"}
    dog = site.command("watchdog", "--once", *later(days=2, hours=1))
    assert dog.exit_code == 1 and "dagster.orders not materialized in time" in dog.output
    assert receiver.kinds == ["down"]
    site.command("watchdog", "--once", "--forget-assets")
    assert "dagster.orders" not in site.states()


@pytest.mark.slow
def test_a_project_and_the_assets_share_a_journal_and_leave_each_others_alerts(
    site, workspace, receiver
):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a", total="many"))
    workspace.run()
    orders = define(errors=[ValueError()])
    site.materialize(orders)
    tick = site.watch(orders, deadline=NINE, data_dir=workspace.data.root)
    options = "--project", workspace.project_dir, "--data-dir", workspace.data.root
    for _ in range(2):
        tick()
        site.command("watchdog", "--once", *options)
    assert receiver.titles == [
        "[dagster] broke: dagster.orders broke",
        "[shop] blocked: bronze.sales is blocked",
    ]
    assert site.states(*options) == {"bronze.sales": "blocked", "dagster.orders": "blocked"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"deadline": "9am"}, "cron expression has 5"),
        ({"deadline": {"cron": NINE, "holiday": "BR"}}, 'Did you mean "holidays"'),
        ({"timezone": "Sao_Paulo"}, "America/Sao_Paulo"),
        ({"run_deadline": 30}, "a number with its unit"),
        ({"selection": "group:nothing"}, "no asset to watch"),
    ],
)
def test_a_mistake_is_an_error_at_definition_time(site, options, words):
    with pytest.raises(audit_assets.UsageError, match=words):
        site.watch(define(), **options)


def test_each_region_of_a_day_is_due(site, data):
    regions = dg.StaticPartitionsDefinition(["eu", "us"])
    orders = define(partitions_def=dg.MultiPartitionsDefinition({"on": DAILY, "at": regions}))
    watch_since(data, "dagster.orders", days=2)
    tick = site.watch(orders, deadline=NINE)

    def run(region):
        for number in (17, 18, 19):
            key = dg.MultiPartitionKey({"on": day(number), "at": region})
            site.materialize(orders, partition_key=key)

    run("us")
    with pytest.raises(MissingMaterializationsError, match=rf"Partition eu\|{day(17)} was not"):
        tick()
    run("eu")
    assert tick() == "No materialization is missing."
