"""Kills, a full disk, overlapping runs and open dashboards, with real processes."""

import json
import resource
import signal
import subprocess
import sys

import pytest

from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

IDS = "select sale_id from {{ changes(ref('latest_sales')) }} as sales"
TOTAL = "select 1 as id, count(*) as sales from {{ ref('ids') }} as ids"

# Builds like a run, and sends itself SIGKILL on the nth return from a function that writes.
KILLED = """
import os, signal, sys
from datetime import date
from audit_assets.pipeline.runner import build_in_order, open_pipeline
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings

function, left = sys.argv[1], int(sys.argv[2])

def watch(frame, event, argument):
    global left
    code = frame.f_code
    if event == "return" and code.co_name == function and "audit_assets" in code.co_filename:
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

settings = Settings.resolve()
project = load_project(settings.project_dir, settings.target)
with open_pipeline(project, settings.data, Invocation(date(2026, 3, 10)), "killed") as pipeline:
    sys.setprofile(watch)
    build_in_order(pipeline, project)
"""


@pytest.fixture
def shop(workspace):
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


def kill_at(shop, function, nth):
    command = [sys.executable, "-c", KILLED, function, str(nth)]
    killed = subprocess.run(command, env=shop.environment(), capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr


@pytest.mark.parametrize(
    ("function", "nth"),
    [
        ("build_source_candidate", 1),  # loaded, not audited
        ("_apply", 1),  # rows written, ledger not
        ("_apply", 4),  # a table dropped, its successor not yet renamed
        ("_write", 2),  # ledger written, not committed
        ("build_model_candidate", 3),  # a whole table staged beside the published one
        ("export_table", 1),  # half a release
        ("_flush", 1),
    ],
)
def test_after_a_kill_the_last_release_is_whole_and_the_next_run_needs_no_help(shop, function, nth):
    kill_at(shop, function, nth)
    assert released_sales(shop) == 1
    assert_the_next_run_finishes_the_job(shop)
    assert shop.rows("from duckdb_tables() where table_name like '%unaudited%'") == []
    assert list(shop.data.published.glob("releases/.*")) == []


@pytest.mark.contract
def test_a_kill_between_two_tables_loses_and_repeats_nothing(shop):
    kill_at(shop, "build_model_candidate", 2)
    assert released_sales(shop) == 1
    assert_the_next_run_finishes_the_job(shop)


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
