"""Kills, a full disk, overlapping runs and open dashboards, with real processes."""

import json
import resource
import signal
import subprocess
import sys

import pytest

from audit_assets.engines.opening import open_engine
from audit_assets_tests.killing import kill_run, trace_run
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

IDS = "select sale_id from {{ changes(ref('latest_sales')) }} as sales"
TOTAL = "select 1 as id, count(*) as sales from {{ ref('ids') }} as ids"

# Steps of a run, as `kill_run` matches them.
LEDGER_WRITE = r"(delete from|insert into) \S*ledger"
SILVER_RECORDED = r"insert into journal_outcomes.*silver\.latest_sales"
SWITCH = r"^os\.rename \S+ published/current$"

# For each moment: the steps that lead to it, and how many of the four tables have the second sale.
MOMENTS = {
    "loaded, not audited": ((r"insert into \S*_unaudited_.*sales_", 1), 0),
    "rows written, ledger not": (('insert into "bronze"."sales"', 1), 0),
    "ledger written, not committed": (('insert into "silver"', LEDGER_WRITE, "^duckdb commit"), 1),
    "committed, journal not told": (('insert into "silver"', "^duckdb commit", 1), 2),
    "a whole table staged beside the published one": (('create table "gold"._unaudited_', 1), 3),
    "a table dropped, its successor not renamed": (('drop table "gold"."total"', 1), 3),
    "half a release": (("^duckdb copy .*published/releases", 1), 4),
    "a release partly flushed": ((r"^open .*manifest\.json", r"^os\.fsync", 1), 4),
    "a release in the ledger, its folder not renamed": ((r"^os\.rename published/releases/",), 4),
    "just before the switch": ((SWITCH,), 4),
}


def prepare(workspace):
    """One sale is published, and a second is waiting."""
    declare_sales(workspace)
    declare_latest_sales(workspace)
    config = {"materialized": "incremental", "incremental_strategy": "append"}
    declare_model(workspace, "gold.ids", IDS, unique_key="sale_id", release=True, **config)
    declare_model(workspace, "gold.total", TOTAL, unique_key="id", release=True)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    land_sales(workspace, 2, sale("b"))
    return workspace


@pytest.fixture
def shop(workspace):
    return prepare(workspace)


def released_sales(shop):
    ((listed, counted),) = shop.released(
        "select (select count(*) from gold.ids), sales from gold.total"
    )
    assert listed == counted
    return listed


def assert_the_next_run_finishes_the_job(shop):
    shop.run().good()
    assert shop.value("select count(*) from bronze.sales") == 2
    assert released_sales(shop) == 2


def count_tables_with_both_sales(shop):
    """Read-only, so that clearing up after the kill is left to the next run."""
    tables = ("bronze.sales", "silver.latest_sales", "gold.ids")
    counts = "".join(f"select count(*) from {table} union all " for table in tables)
    with open_engine(shop.data, shop.project, read_only=True) as engine:
        return engine.rows(f"{counts} select sales from gold.total").count((2,))


def assert_nothing_is_left_over(shop):
    assert shop.rows("from duckdb_tables() where table_name like '%unaudited%'") == []
    assert list(shop.data.published.glob("releases/.*")) == []


@pytest.mark.parametrize(("moment", "tables"), MOMENTS.values(), ids=MOMENTS)
def test_after_a_kill_the_last_release_is_whole_and_the_next_run_needs_no_help(
    shop, moment, tables
):
    kill_run(shop, *moment)
    assert released_sales(shop) == 1
    assert count_tables_with_both_sales(shop) == tables
    assert_the_next_run_finishes_the_job(shop)
    assert_nothing_is_left_over(shop)


def test_after_a_kill_just_after_the_switch_the_new_release_is_whole(shop):
    kill_run(shop, SWITCH, 1)
    assert released_sales(shop) == 2
    assert_the_next_run_finishes_the_job(shop)
    assert_nothing_is_left_over(shop)


@pytest.mark.contract
@pytest.mark.parametrize("then", ["commit$", LEDGER_WRITE], ids=["at once", "with the next staged"])
def test_a_kill_between_two_tables_loses_and_repeats_nothing(shop, then):
    kill_run(shop, SILVER_RECORDED, then, 1)
    assert released_sales(shop) == 1
    assert_the_next_run_finishes_the_job(shop)


def test_a_kill_at_any_fifth_step_leaves_a_whole_release_and_needs_no_help(new_workspace):
    released = []
    for step in range(1, len(trace_run(prepare(new_workspace()))), 5):
        shop = prepare(new_workspace())
        assert len(kill_run(shop, step)) == step - 1
        released.append(released_sales(shop))
        assert_the_next_run_finishes_the_job(shop)
        assert_nothing_is_left_over(shop)
    assert released == sorted(released)
    assert set(released) == {1, 2}


def test_a_full_disk_is_exit_3_and_loses_nothing(shop):
    big = land_sales(shop, 3, *(sale(f"{hash((n, 1)):x}") for n in range(150_000)))

    def no_file_may_grow_much():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    full = shop.command("run", preexec_fn=no_file_may_grow_much)

    assert full.returncode == 3
    assert "Traceback" not in full.stderr
    assert released_sales(shop) == 1
    big.unlink()
    assert_the_next_run_finishes_the_job(shop)


def test_four_runs_at_once_take_turns(shop):
    runs = [shop.start("run", "--json") for _ in range(4)]
    outputs = [run.communicate(timeout=300) for run in runs]
    assert [run.returncode for run in runs] == [0] * 4, outputs
    added = [json.loads(stdout)["tables"]["gold.ids"]["rows_added"] for stdout, _ in outputs]
    assert sorted(added) == [0, 0, 0, 1]
    assert released_sales(shop) == 2


def dashboard(statement):
    """Another process, which has run this DuckDB statement and keeps its connection."""
    code = f"import duckdb, sys; c = {statement}; print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", code], **pipes)
    assert process.stdout.readline()
    return process


def test_a_dashboard_on_the_release_does_not_stop_a_run(shop):
    files = str(shop.data.current_release / "ids" / "**" / "*.parquet")
    with dashboard(f"duckdb.connect().execute('from read_parquet(?)', [{files!r}])"):
        assert_the_next_run_finishes_the_job(shop)


def test_a_dashboard_on_the_warehouse_is_named_after_a_bounded_wait(shop):
    shop.edit("audit_project.yml", "name: shop", "name: shop\nlock_timeout: 1s")
    with dashboard(f"duckdb.connect({str(shop.data.warehouse)!r}, read_only=True)") as holder:
        result = shop.invoke("run")
    assert result.exit_code == 3
    assert f"PID {holder.pid}" in result.stdout
    assert_the_next_run_finishes_the_job(shop)
