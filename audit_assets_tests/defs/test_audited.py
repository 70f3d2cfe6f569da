"""`@audited_asset`, in real Dagster runs with no project."""

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import audit_assets
from audit_assets import audited_asset
from audit_assets.errors import UsageError
from audit_assets_tests.defs.users_assets import (
    DAILY,
    FRESH,
    day,
    later,
    orders_of,
    site,  # noqa: F401
)
from audit_assets_tests.monitoring.conftest import data, receiver  # noqa: F401

# ruff: noqa: F811  (the fixtures above are used by name)

AMOUNT = {"name": "amount", "data_tests": ["not_null", {"accepted_range": {"min_value": 0}}]}
GOOD = {"order_id": ["a", "b"], "amount": [1.0, 2.0]}


def define(make, **arguments):
    rules = {"unique_key": "order_id", "freshness": FRESH, "columns": [AMOUNT]}

    @audited_asset(**rules | arguments)
    def orders(context: dg.AssetExecutionContext):
        return make(context)

    return orders


def failed(result):
    evaluations = result.get_asset_check_evaluations()
    return {e.check_name for e in evaluations if not e.passed and e.severity.value == "ERROR"}


def why(result):
    return result.get_step_failure_events()[0].step_failure_data.error.to_string()


def days_in_range(first, last):
    names = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
    return {"tags": dict(zip(names, (day(first), day(last)), strict=True))}


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_good_frame_reaches_the_io_manager_itself_and_a_bad_one_does_not(site, receiver, kind):
    good = kind(GOOD)
    result = site.materialize(define(lambda _: good))
    assert [e.passed for e in result.get_asset_check_evaluations()] == [True] * 5
    assert site.states() == {"dagster.orders": "trusted"}
    assert site.states(*later(hours=51)) == {"dagster.orders": "stale"}

    result = site.materialize(define(lambda _: kind(GOOD | {"amount": [1.0, float("nan")]})))
    assert failed(result) == {"contract"} and not result.get_asset_materialization_events()
    assert len(site.storage.written) == 1 and site.storage.written[0] is good
    assert receiver.titles == ["[dagster] blocked: dagster.orders is blocked"]
    assert site.states() == {"dagster.orders": "blocked"}


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (pd.DataFrame(GOOD | {"order_id": ["a", "a"]}), "1 repeated key"),
        (pd.DataFrame(GOOD | {"order_id": pd.Categorical(["a", " "])}), "never null or blank"),
        (
            pl.DataFrame(GOOD).with_columns(
                order_id=pl.Series(["a", ""], dtype=pl.Enum(["a", ""]))
            ),
            "blank",
        ),
        (pd.DataFrame(GOOD).iloc[:0], "would be empty"),
        (pd.DataFrame({"order_id": ["a"], "amout": [1.0]}), 'Did you mean "amout"'),
        (pd.DataFrame(GOOD | {"amount": ["1", "2"]}), "is VARCHAR, and is declared double"),
        (pl.DataFrame(GOOD).lazy(), "Collect a lazy frame"),
        (None, "returned NoneType"),
    ],
)
def test_a_wrong_frame_is_not_written_and_the_failure_says_why(site, frame, words):
    result = site.materialize(define(lambda _: frame, columns=[AMOUNT | {"data_type": "double"}]))
    assert words in why(result) and "landing" not in why(result)
    assert not site.storage.written and site.states() == {"dagster.orders": "blocked"}


def test_a_failed_write_is_not_published_and_the_sensor_does_not_tell_it_twice(site, receiver):
    orders = define(lambda _: pd.DataFrame(GOOD))
    tick = site.watch(orders)
    site.storage.error = OSError("disk full")
    assert not site.materialize(orders).success
    tick()
    table = site.tables()["dagster.orders"]
    assert (table["state"], table["built_at"]) == ("blocked", None)
    assert "disk full" in table["reasons"][0]
    site.storage.error = None
    assert site.materialize(orders).success
    tick()
    assert receiver.kinds == ["broke", "recovered"]


def test_inputs_config_metadata_and_a_new_key_work_as_on_any_asset(site):
    class Limit(dg.Config):
        rows: int = 1

    @dg.asset
    def raw():
        return pd.DataFrame(GOOD)

    @audited_asset(unique_key="order_id", freshness=FRESH, key_prefix="shop", group_name="sales")
    def orders(raw: pd.DataFrame, config: Limit) -> pd.DataFrame:
        return dg.MaterializeResult(value=raw.head(config.rows), metadata={"mine": 1})

    key = dg.AssetKey(["north", "orders"])
    result = site.materialize(raw, orders.with_attributes(asset_key_replacements={orders.key: key}))
    metadata = result.get_asset_materialization_events()[-1].materialization.metadata
    assert (metadata["mine"].value, metadata["dagster/row_count"].value) == (1, 1)
    assert orders.op.output_dict["result"].dagster_type.typing_type is pd.DataFrame
    assert site.states() == {"dagster.north.orders": "trusted"}


@pytest.mark.slow
def test_an_odd_partition_is_held_until_it_is_accepted_and_others_go_on(site, receiver):
    counts = {day(15): 20}

    def make(context):
        return pd.concat(orders_of(key, counts.get(key, 200)) for key in context.partition_keys)

    orders = define(
        make,
        partitions_def=DAILY,
        history={"day_column": "day"},
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    assert site.materialize(orders, **days_in_range(0, 14)).success
    assert failed(site.materialize(orders, **days_in_range(14, 16))) == {"history"}
    assert site.materialize(orders, partition_key=day(16)).success
    table = site.tables()["dagster.orders"]
    assert (table["state"], table["rows"]) == ("blocked", 16 * 200)
    assert table["reasons"][0].startswith(f"Partition {day(15)}: volume")

    accepted = site.command("accept", "orders", "--reason", "a strike")
    assert accepted.exit_code == 0 and "materialize it again" in accepted.output
    counts[day(15)] = 21
    for _ in range(2):
        assert site.materialize(orders, partition_key=day(15)).success
    assert site.tables()["dagster.orders"]["rows"] == 16 * 200 + 21
    assert receiver.kinds == ["blocked", "recovered"]

    counts |= {day(15): 2, day(14): 20}
    for number in (15, 14):
        assert failed(site.materialize(orders, partition_key=day(number))) == {"history"}


def test_a_partition_may_hold_only_its_own_day(site):
    frame = pd.concat([orders_of(day(n), 3) for n in (1, 2, 5)])
    orders = define(lambda _: frame, partitions_def=DAILY, history={"day_column": "day"})
    for options in ({"partition_key": day(1)}, days_in_range(1, 2)):
        assert "day_is_the_partitions" in why(site.materialize(orders, **options))
    unsplit = define(lambda _: frame, partitions_def=DAILY)
    assert "day_column" in why(site.materialize(unsplit, **days_in_range(1, 2)))
    assert not site.storage.written


@pytest.mark.slow
def test_a_whole_frame_is_judged_by_the_days_of_its_day_column(site):
    frame = pd.concat(orders_of(day(n)) for n in range(16))
    assert site.materialize(define(lambda _: frame, history={"day_column": "day"})).success
    in_cents = orders_of(day(16)).assign(amount=lambda rows: rows.amount * 100)
    orders = define(lambda _: pd.concat([frame, in_cents]), history={"day_column": "day"})
    assert "scale" in why(site.materialize(orders))
    site.command("accept", "dagster.orders", "--reason", "prices are now in cents")
    assert site.materialize(orders).success


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"unique_key": None}, "has no grain"),
        ({"freshness": None}, "has no freshness rule"),
        ({"freshness": {"warn_after": "26h"}}, "has no error_after"),
        ({"freshnes": FRESH}, 'Did you mean "freshness"'),
        ({"columns": [{"name": "a", "data_tests": ["notnull"]}]}, 'Did you mean "not_null"'),
        ({"columns": [{"name": "a", "data_tests": [{"accepted_range": {}}]}]}, "min_value"),
        ({"history": {"skip": {"volum": "it varies"}}}, 'Did you mean "volume"'),
        ({"history": False}, "say why"),
        (
            {
                "data_tests": [
                    {"relationships": {"column_name": "a", "to": "ref('b')", "field": "a"}}
                ]
            },
            "only its own frame",
        ),
        ({"partitions_def": dg.HourlyPartitionsDefinition("2026-01-01-00:00")}, "not daily"),
        (
            {"partitions_def": DAILY, "backfill_policy": dg.BackfillPolicy.single_run()},
            "day_column",
        ),
    ],
)
def test_a_typo_or_half_a_rule_is_an_error_at_definition_time(arguments, words):
    with pytest.raises(
        audit_assets.DeclarationError, match=rf"test_audited.py line \d+: .*{words}"
    ):
        define(lambda _: None, **arguments)


def test_columns_that_sql_has_no_type_for_are_refused_only_if_a_rule_names_them(site):
    odd = {"month": pd.period_range("2026-01", periods=2, freq="M"), 2024: [{"a": 1}, "b"]}
    frame = pd.DataFrame(GOOD | odd)
    assert site.materialize(define(lambda _: frame)).success
    assert site.storage.written[0].equals(pd.DataFrame(GOOD | odd))
    result = site.materialize(define(lambda _: pd.DataFrame(GOOD | {"amount": [1.0, "x"]})))
    assert "cannot be stored exactly" in why(result)


def test_a_direct_call_says_how_to_test_the_asset():
    with pytest.raises(UsageError, match=r"Test it with dg\.materialize"):
        define(lambda _: pd.DataFrame(GOOD))(dg.build_asset_context())
