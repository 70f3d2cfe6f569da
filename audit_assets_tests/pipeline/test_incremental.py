"""However the same events are split, repeated and ordered, each strategy ends as a full build."""

import random
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest

from audit_assets.outcomes import Status
from audit_assets.pipeline.gate import build_table
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

SALES = "{{ changes(source('sales')) }} as sales"
LATEST = "{{ changes(ref('latest_sales')) }} as sales"
DAY = "cast(sold_at as date)"
PER_DAY = f"select {DAY} as sold_on, sum(total) as total from {{}} group by {DAY}"
BY_DAY = {"incremental_strategy": "delete+insert", "partition_by": "sold_on"}
MODELS = {
    "silver.appended": (
        f"select _file as file, _line as line, total from {SALES}",
        {"incremental_strategy": "append", "unique_key": ["file", "line"]},
    ),
    "silver.replaced_by_key": (
        f"with s as (select sale_id, sold_at, total from {SALES}) select * from s",
        {"incremental_strategy": "delete+insert", "unique_key": "sale_id", "latest_by": "sold_at"},
    ),
    "gold.filtered": (
        f"select sale_id, total from {LATEST} where store = 'north'",
        {"unique_key": "sale_id", "allow_empty": "By chance."},
    ),
    "gold.days_by_name": (
        f"{{% call affected_keys() %}} select {DAY} "
        + "from {{ touched(ref('latest_sales')) }} as moved {% endcall %} "
        + PER_DAY.format(
            f"{{{{ ref('latest_sales') }}}} as s where {{{{ is_affected('{DAY}') }}}}"
        ),
        {**BY_DAY, "unique_key": "sold_on"},
    ),
    "gold.rows_by_day": (
        f"select sale_id, {DAY} as sold_on, total from {LATEST}",
        {**BY_DAY, "unique_key": "sale_id"},
    ),
    "gold.days_from_changes": (PER_DAY.format(SALES), {**BY_DAY, "unique_key": "sold_on"}),
    "gold.appended_latest": (
        f"select sale_id, total from {LATEST}",
        {"incremental_strategy": "append", "unique_key": "sale_id"},
    ),
    "gold.last_of_store": (
        f"select store, sold_at, sale_id from {LATEST}",
        {"unique_key": "store", "latest_by": ["sold_at", "sale_id"]},
    ),
    "gold.joined_to_a_changing_table": (
        f"select sale_id, days.total from {LATEST} "
        f"join {{{{ ref('days_by_name') }}}} as days on days.sold_on = {DAY}",
        {"unique_key": "sale_id"},
    ),
}


def declare(workspace, keys):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    for key in keys:
        code, config = MODELS[key]
        declare_model(workspace, key, code, materialized="incremental", **config)
    return ["silver.latest_sales", *keys]


def random_files(rng):
    """Few keys and few times, so that updates, ties and repeated rows are common."""

    def event():
        total, store = f"{rng.randrange(1, 4)}.00", rng.choice(["north", "south"])
        return sale(rng.choice("abcde"), rng.randrange(1, 4), total, store)

    return {day: [event() for _ in range(rng.randrange(1, 5))] for day in range(1, 6)}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_any_split_repetition_and_order_ends_as_one_full_build(new_workspace, seed):
    rng = random.Random(seed)
    files = random_files(rng)
    stepwise, at_once = new_workspace(), new_workspace()
    tables = declare(stepwise, MODELS)
    declare(at_once, MODELS)
    for day in rng.sample(list(files), len(files)):
        land_sales(stepwise, day, *files[day])
        land_sales(at_once, day, *files[day])
        # Sometimes only the first tables run, so that consumers fall several versions behind.
        stepwise.run(*rng.choice([(), (), ("bronze.sales", "silver.latest_sales")])).good()
    stepwise.run().good()
    at_once.run().good()

    assert stepwise.contents(*tables) == at_once.contents(*tables)
    events = [row.split(",") for day in sorted(files) for row in files[day]]
    last = {event[0]: Decimal(event[3]) for event in sorted(events, key=lambda event: event[1])}
    assert dict(stepwise.rows("select sale_id, total from silver.latest_sales")) == last
    assert {outcome.status for outcome in stepwise.run().values()} == {Status.UNCHANGED}


@pytest.mark.contract
def test_each_strategy_patches_its_table_to_what_a_full_refresh_gives(workspace):
    tables = declare(workspace, ["silver.appended", "gold.filtered", "gold.days_by_name"])
    land_sales(workspace, 2, sale("a", 1), sale("b", 2), sale("c", 3, "1.00"), sale("c", 3, "2.00"))
    workspace.run().good()
    land_sales(workspace, 1, sale("a", 2, store="south"), sale("b", 1), sale("c", 3, "3.00"))

    outcomes = workspace.run().good()

    assert [outcomes[key].message.split()[0] for key in tables] == [
        "merged:",
        "appended:",
        "rebuilt",
        "rebuilt",
    ]
    assert sorted(workspace.rows("select * from gold.days_by_name")) == [
        (date(2026, 3, 2), Decimal(20)),
        (date(2026, 3, 3), Decimal(2)),
    ]
    patched = workspace.contents(*tables)
    workspace.run(full_refresh=True).good()
    assert workspace.contents(*tables) == patched


def test_without_latest_by_a_later_run_updates_but_a_repeat_in_the_new_rows_blocks(workspace):
    declare_sales(workspace)
    code = f"select sale_id, total from {SALES}"
    declare_model(workspace, "silver.plain", code, materialized="incremental", unique_key="sale_id")
    for day in (1, 2):
        land_sales(workspace, day, sale("a", total=f"{day}.00"))
        workspace.run().good()
    land_sales(workspace, 3, sale("b", total="1.00"), sale("b", total="2.00"))
    assert workspace.run().failed == {"silver.plain": "blocked"}
    assert workspace.rows("select * from silver.plain") == [("a", Decimal(2))]


def test_a_null_key_blocks_a_merge(workspace):
    declare(workspace, [])
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    land_sales(workspace, 2, sale(""))
    assert workspace.run().result("silver.latest_sales", "key_is_present").verdict.is_failure


def test_a_tie_that_nothing_settles_is_refused(workspace):
    declare(workspace, [])
    code = f"select store, sold_at, sale_id from {LATEST}"
    config = {"materialized": "incremental", "unique_key": "store", "latest_by": "sold_at"}
    declare_model(workspace, "gold.last", code, **config)
    land_sales(workspace, 1, sale("a"), sale("b"))
    assert "latest_by" in workspace.run().result("gold.last", "key_is_unique").advice


@pytest.mark.contract
def test_a_window_rebuilds_just_its_days_any_number_of_times(workspace):
    declare_sales(workspace)
    code = PER_DAY.format("{{ source('sales') }} as sales").replace(
        "select ", "select '{{ flags.DEBUG }}' as mark, "
    )
    declare_model(
        workspace, "gold.days", code, materialized="incremental", unique_key="sold_on", **BY_DAY
    )
    land_sales(workspace, 4, *(sale(day, day) for day in (1, 2, 3, 4)))
    workspace.run().good()
    for _ in range(2):
        workspace.run(
            "gold.days", first_day=date(2026, 3, 2), last_day=date(2026, 3, 3), debug=True
        ).good()
        marks = workspace.rows("select mark from gold.days order by sold_on")
        assert marks == [("False",), ("True",), ("True",), ("False",)]


def test_what_a_window_left_out_is_built_by_the_next_run(workspace):
    tables = declare(workspace, ["gold.days_from_changes"])
    land_sales(workspace, 1, sale("a", 1))
    workspace.run().good()
    land_sales(workspace, 2, sale("b", 2), sale("c", 3))
    workspace.run(first_day=date(2026, 3, 2), last_day=date(2026, 3, 2)).good()
    assert len(workspace.contents(tables[1])[tables[1]]) == 2
    workspace.run().good()
    assert len(workspace.contents(tables[1])[tables[1]]) == 3


def test_a_watermark_model_runs_as_in_dbt_and_a_retry_adds_nothing(workspace):
    declare_sales(workspace)
    code = """
        select sale_id, sold_at, {{ is_incremental() }} as was_incremental
        from {{ source('sales') }}
        {% if is_incremental() %} where sold_at > (select max(sold_at) from {{ this }}) {% endif %}
    """
    config = {"materialized": "incremental", "incremental_strategy": "append"}
    declare_model(workspace, "silver.log", code, unique_key="sale_id", **config)
    for day in (1, 2, 2):
        land_sales(workspace, day, sale(day, day))
        workspace.run().good()
    rows = workspace.rows("select sale_id, was_incremental from silver.log order by 1")
    assert rows == [("1", False), ("2", True)]


def stored_logs(workspace):
    return workspace.value("select count(*) from duckdb_tables() where table_name ^@ 'changes_'")


def test_change_logs_are_stored_only_for_a_consumer_that_is_behind(workspace):
    declare(workspace, ["gold.filtered"])
    for day in (1, 2):
        land_sales(workspace, day, sale("a", day))
        workspace.run().good()
    assert stored_logs(workspace) == 0
    for day in (3, 4):
        land_sales(workspace, day, sale(day, day))
        workspace.run("bronze.sales", "silver.latest_sales").good()
    assert stored_logs(workspace) == 2
    for day in (5, 6):
        land_sales(workspace, day, sale(day, day))
        assert "recomputed" not in workspace.run().good()["gold.filtered"].message
    assert stored_logs(workspace) == 0
    assert workspace.value("select count(*) from gold.filtered") == 5


def test_a_consumer_whose_log_was_lost_with_its_run_computes_every_row(workspace):
    declare(workspace, ["gold.filtered"])
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    land_sales(workspace, 2, sale("b", 2))
    with suppress(KeyboardInterrupt), workspace.opened() as run:
        for key in ("bronze.sales", "silver.latest_sales"):
            build_table(run, run.project.tables[key])
        raise KeyboardInterrupt
    assert "recomputed" in workspace.run().good()["gold.filtered"].message
    assert workspace.value("select count(*) from gold.filtered") == 2


def test_a_column_named_rowid_is_merged_like_any_other(workspace):
    declare_sales(workspace)
    code = f"select sale_id, sold_at, 7 as rowid from {SALES}"
    config = {"materialized": "incremental", "unique_key": "sale_id", "latest_by": "sold_at"}
    declare_model(workspace, "silver.odd", code, **config)
    for day, ids in ((1, "ab"), (2, "a")):
        land_sales(workspace, day, *(sale(name, day) for name in ids))
        assert workspace.run().good()["silver.odd"].rows == 2
    days = workspace.rows("select sale_id, day(sold_at) from silver.odd order by 1")
    assert days == [("a", 2), ("b", 1)]


def test_a_window_spares_days_that_a_model_which_keeps_history_cannot_give_again(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    code = "select {{ as_of | literal }} as sold_on, count(*) as sales from {{ source('sales') }}"
    config = {"materialized": "incremental", "unique_key": "sold_on", "full_refresh": False}
    declare_model(workspace, "gold.seen", code, **config, **BY_DAY)
    for day in (1, 2, 3):
        workspace.run(as_of=date(2026, 3, day)).good()
    workspace.run(first_day=date(2026, 3, 1), last_day=date(2026, 3, 2)).good()
    assert workspace.value("select count(*) from gold.seen") == 3


def test_a_model_with_a_lookback_filter_loses_the_rows_that_its_input_lost(workspace):
    declare_sales(workspace, extract="snapshot")
    code = """
        select sale_id from {{ source('sales') }}
        {% if is_incremental() %} where sold_at >= {{ as_of | literal }} - 30 {% endif %}
    """
    declare_model(
        workspace, "silver.recent", code, materialized="incremental", unique_key="sale_id"
    )
    for day, ids in ((1, "ab"), (2, "b")):
        land_sales(workspace, day, *map(sale, ids))
        workspace.run().good()
    assert workspace.rows("from silver.recent") == [("b",)]


def test_a_key_whose_last_event_is_on_another_day_moves_to_that_partition(workspace):
    declare_sales(workspace)
    code = f"select sale_id, sold_at, {DAY} as sold_on from {SALES}"
    config = {"materialized": "incremental", "unique_key": "sale_id", "latest_by": "sold_at"}
    declare_model(workspace, "silver.moving", code, **config, **BY_DAY)
    for day, window in ((1, {}), (2, {}), (3, {"first_day": date(2026, 3, 3)})):
        land_sales(workspace, day, sale("a", day))
        workspace.run(**window).good()
        assert workspace.rows("select sold_on from silver.moving") == [(date(2026, 3, day),)]


@pytest.mark.parametrize("through_a_view", [False, True])
def test_no_key_is_lost_when_latest_by_differs_from_one_reading_to_the_next(
    workspace, through_a_view
):
    numbers = "select range as n from range(500000)"
    declare_model(workspace, "silver.numbers", numbers, unique_key="n")
    code = """
        select n % 50 as store, n % 100 as product, sum(1 / cast(n + 3 as double)) as revenue
        from {{ ref('numbers') }} group by all
    """
    if through_a_view:
        declare_model(workspace, "silver.sums", code, materialized="view", unique_key="product")
        code = "select store, product, cast(revenue as text) as revenue from {{ ref('sums') }}"
    config = {"materialized": "incremental", "unique_key": "store", "latest_by": "revenue"}
    declare_model(workspace, "gold.best", code, **config)
    assert workspace.run().good()["gold.best"].rows == 50


def test_a_correction_that_a_collation_hides_is_still_a_change(workspace):
    declare(workspace, [])
    code = f"select sale_id, store collate noaccent as store from {LATEST}"
    declare_model(workspace, "gold.cities", code, materialized="incremental", unique_key="sale_id")
    for day, city in ((1, "Sao Paulo"), (2, "São Paulo")):
        land_sales(workspace, day, sale("a", day, store=city))
        workspace.run().good()
        assert workspace.rows("from gold.cities") == [("a", city)]


def test_a_patched_model_follows_a_file_that_it_joins(workspace):
    declare(workspace, [])
    regions = workspace.root / "regions.csv"
    code = f"select sale_id, region from {LATEST} join read_csv('{regions}') using (store)"
    declare_model(workspace, "gold.placed", code, materialized="incremental", unique_key="sale_id")
    for day, region in ((1, "old"), (2, "new")):
        regions.write_text(f"store,region,size\nnorth,{region},1\n")
        land_sales(workspace, day, sale(day, day))
        workspace.run().good()
    assert workspace.rows("select region from gold.placed") == [("new",), ("new",)]
    assert workspace.run()["gold.placed"].status is Status.UNCHANGED


def test_a_from_that_names_no_table_does_not_stop_patching(workspace):
    declare(workspace, [])
    code = f"""
        -- copied from legacy.sales
        select sale_id, extract(year from sales.sold_at) as sold_in,
            trim(both '0' from sales.store) is distinct from 'read_csv(' as is_plain
        from {LATEST}
    """
    declare_model(workspace, "gold.plain", code, materialized="incremental", unique_key="sale_id")
    for day in (1, 2):
        land_sales(workspace, day, sale(day, day))
        outcomes = workspace.run().good()
    assert outcomes["gold.plain"].message.startswith("merged")


def test_replaced_rows_do_not_pile_up_in_the_file(workspace):
    declare(workspace, [])
    for day in range(1, 9):
        land_sales(workspace, day, sale("a", day), sale(day, day))
        workspace.run().good()
    stored = "select estimated_size from duckdb_tables() where table_name = 'latest_sales'"
    assert workspace.value(stored) == workspace.value("select count(*) from silver.latest_sales")
