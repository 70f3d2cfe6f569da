"""The Delivery Audit after four normal weeks, given a day in which every row is valid."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from audit_assets.demo.shop import make_extracts
from audit_assets.monitoring.trust import assess_trust
from audit_assets.outcomes import RELEASE, Verdict
from audit_assets.pipeline import recovery
from audit_assets_tests.drill.shop import blocking, copy_into, run_on
from audit_assets_tests.workspace import Workspace

DAY = date(2026, 4, 30)  # A Thursday; the day after is a public holiday.
OPENED = DAY - timedelta(days=28)
HOLIDAY = date(2026, 5, 1)


def land(shop, day, **changed):
    """Each source's file, after the function given for it. One that gives None sends no file."""
    for source, rows in make_extracts(day, OPENED):
        sent = changed.get(source, list)(rows)
        if sent is not None:
            lines = [",".join("" if v is None else str(v) for v in row.values()) for row in sent]
            shop.land(f"{source}/{day}.csv", ",".join((sent or rows)[0]), *lines)


def setting(column, value):
    return lambda rows: [{**row, column: value(row[column])} for row in rows]


def renaming(old, new):
    return lambda rows: [{new if k == old else k: v for k, v in row.items()} for row in rows]


def last_week(source):
    return lambda rows: dict(make_extracts(DAY - timedelta(weeks=1), OPENED))[source][::-1]


def for_all(change):
    return dict.fromkeys(("orders", "order_items", "payments", "customers"), change)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    shop = Workspace(tmp_path_factory.mktemp("prepared"))
    for back in range(1, 29):
        land(shop, DAY - timedelta(back))
    run_on(shop, DAY - timedelta(1)).good()
    return shop


@pytest.fixture
def shop(prepared, tmp_path):
    return copy_into(Workspace(tmp_path), prepared)


def assert_blocked(shop, day, table, rule):
    release, before = (
        shop.data.current_release.resolve(),
        shop.value(f"select count(*) from {table}"),
    )
    outcomes = run_on(shop, day)
    assert outcomes.failed[table] == "blocked"
    assert rule in blocking(outcomes, table)
    assert RELEASE not in outcomes
    assert shop.data.current_release.resolve() == release
    assert shop.value(f"select count(*) from {table}") == before
    seen = assess_trust(shop.project, shop.data, shop.now)
    assert seen.tables["gold.daily_kpis"].state == "blocked"
    assert any(table in alert.title for alert in seen.alerts)


LIES = {
    "cut to a tenth": ("orders", lambda rows: rows[: len(rows) // 10], "volume"),
    "cut to its header": ("order_items", lambda rows: [], "volume"),
    "not sent with the orders": ("payments", lambda rows: None, "companions"),
    "in cents": (
        "payments",
        setting("payment_value", lambda v: Decimal(v) * 100),
        "scale:payment_value",
    ),
    "divided by 100": (
        "order_items",
        setting("price", lambda v: f"{float(v) / 100:.2f}"),
        "scale:price",
    ),
    "with a column gone null": (
        "orders",
        setting("delivered_at", lambda v: None),
        "null_rate:delivered_at",
    ),
    "with a column renamed": (
        "customers",
        renaming("customer_state", "region"),
        "null_rate:customer_state",
    ),
    "of last week's rows": ("payments", last_week("payments"), "old_rows"),
    "of canceled orders only": ("orders", setting("status", lambda v: "canceled"), "mix:status"),
    "with a time years ahead": (
        "orders",
        lambda rows: [{**rows[0], "updated_at": "2036-04-30 10:00:00"}, *rows[1:]],
        "future:updated_at",
    ),
}


@pytest.mark.parametrize(("source", "change", "rule"), LIES.values(), ids=LIES)
def test_a_lying_file_is_blocked(shop, source, change, rule):
    land(shop, DAY, **{source: change})
    assert_blocked(shop, DAY, f"bronze.{source}", rule)


def test_a_day_missing_between_two_others_blocks_until_its_file_comes(shop):
    land(shop, HOLIDAY)
    assert_blocked(shop, HOLIDAY, "bronze.orders", "missing_day")
    land(shop, DAY)
    run_on(shop, HOLIDAY).good()


@pytest.mark.parametrize(
    ("model", "old", "new", "rule"),
    [
        ("gold.fact_orders", "left join payments", "join payments", "reconciles_with_silver"),
        (
            "silver.orders",
            "\nfrom events",
            "\nfrom events where status <> 'created'",
            "reconciles_with_bronze",
        ),
        ("silver.order_items", "ago = 1", "ago = 1 and price < 200", "reconciles_with_bronze"),
        (
            "silver.payments",
            "as arrived",
            "as arrived where payment_sequential = 1",
            "reconciles_with_bronze",
        ),
    ],
)
def test_a_join_or_filter_that_drops_rows_is_blocked_though_the_table_grows(
    shop, model, old, new, rule
):
    shop.copy_delivery_audit()
    shop.edit(f"models/{model.replace('.', '/')}.sql", old, new)
    land(shop, DAY)
    assert_blocked(shop, DAY, model, rule)


def test_a_corrected_export_of_a_loaded_day_is_published_without_a_warning(shop):
    land(shop, DAY - timedelta(1), **for_all(lambda rows: rows[::-1]))
    outcomes = run_on(shop, DAY).good()
    learned = [r for o in outcomes.values() for r in o.results if r.check == "history"]
    assert outcomes["bronze.order_items"].rows_added
    assert not [result.message for result in learned if result.verdict.is_warning]


def test_a_file_named_for_a_day_to_come_does_not_put_the_blame_on_other_sources(shop):
    land(shop, DAY)
    payments = shop.data.landing / "payments"
    (payments / f"{DAY + timedelta(30)}.csv").write_bytes((payments / f"{DAY}.csv").read_bytes())
    assert run_on(shop, DAY).failed["bronze.payments"] == "blocked"
    assert not blocking(run_on(shop, DAY), "bronze.orders")


def test_a_surge_is_published_with_a_warning_and_a_quiet_holiday_without(shop):
    def sevenfold(rows):
        keys = [key for key in ("order_id", "customer_id") if key in rows[0]]
        return [{**row, **{k: row[k] + "+" * n for k in keys}} for row in rows for n in range(7)]

    def a_fifth(rows):
        return [row for row in rows if str(next(iter(row.values())))[-1] in "05"]

    land(shop, DAY, **for_all(sevenfold))
    assert run_on(shop, DAY).good().result("bronze.orders", "volume").verdict is Verdict.WARNED
    land(shop, HOLIDAY, **for_all(a_fifth))
    assert run_on(shop, HOLIDAY).good().result("bronze.orders", "volume").verdict is Verdict.PASSED


def test_a_published_file_that_is_retracted_leaves_no_trace_downstream(shop):
    eve, tables = DAY - timedelta(1), [model.key for model in shop.project.models]
    before = shop.contents(*tables)
    order = dict(make_extracts(eve, OPENED))["orders"][0]
    shop.land(
        "orders/correction.csv",
        "order_id,status,purchased_at,updated_at",
        f"{order['order_id']},canceled,{order['purchased_at']},{eve} 23:59:59",
        f"TEST-1,canceled,{eve} 10:00:00,{eve} 10:00:00",
    )
    shop.now += timedelta(hours=9)  # The correction's day, on which no source has sent its file.
    run_on(shop, eve).good()
    assert shop.contents(*tables) != before
    with shop.opened() as run:
        recovery.retract(run, ["correction.csv"], "From the test system")
    run_on(shop, eve).good()
    assert shop.contents(*tables) == before
    assert shop.value("select count(*) from bronze.orders where _file = 'correction.csv'") == 2
