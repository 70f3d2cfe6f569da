"""The commands' results and exit codes."""

import json
import shlex
import shutil
import socket
from datetime import UTC, datetime, timedelta

import pytest

from audit_assets.demo import files
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

pytestmark = pytest.mark.slow

ORDERS = ("order_id,status,purchased_at", "1,created,2026-03-01 10:00:00")


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    rule = {"expression": {"name": "positive", "expression": "total > 0"}}
    declare_latest_sales(workspace, tests=[rule], release=True)
    land_sales(workspace, 1, sale("a"))
    return workspace


def test_a_blocked_run_exits_1_with_the_count_the_rows_and_a_query_that_works(shop):
    land_sales(shop, 2, sale("[red]b", total="-1.00"))
    shop.data.root.rename(shop.root / "it's here")
    result = shop.invoke("run", "--data-dir", shop.root / "it's here")
    assert result.exit_code == 1
    for part in ("1 of 2 rows", "[red]b", "-1.00", "Blocked at silver.latest_sales"):
        assert part in result.stdout
    printed = result.stdout.split("See them all: audit-assets ")[1].splitlines()[0]
    listed = shop.invoke(*shlex.split(printed), "--format", "json")
    assert [row["sale_id"] for row in json.loads(listed.stdout)] == ["[red]b"]


def test_a_run_that_breaks_exits_3_without_a_traceback_and_prints_only_json(shop):
    declare_model(shop, "gold.broken", "select nope as id", unique_key="id")
    result = shop.command("run", "--json")
    printed = json.loads(result.stdout)
    assert (result.returncode, printed["status"]) == (3, "broke")
    assert "nope" in printed["tables"]["gold.broken"]["message"]
    assert "Traceback" not in result.stderr


def test_a_run_on_stale_data_is_not_green(shop):
    shop.now = datetime.now(UTC) - timedelta(days=3)
    shop.run().good()
    result = shop.invoke("run")
    assert result.exit_code == 1
    assert "stale" in result.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--select", "latest_sale"),
        ("run", "--as-of", "tomorrow"),
        ("run", "--from", "2026-03-01"),
        ("run", "--project", "nowhere"),
        ("run", "--data-dir", __file__),
        ("batches", "sale"),
        ("demo",),
        ("rnu",),
    ],
)
def test_bad_usage_exits_2_and_builds_nothing(shop, arguments):
    assert shop.invoke(*arguments).exit_code == 2
    assert not shop.data.warehouse.exists()


def test_dev_refuses_a_port_that_another_program_has(shop):
    with socket.create_server(("127.0.0.1", 0)) as other:
        result = shop.command("dev", "--port", other.getsockname()[1])
    assert (result.returncode, "--port" in result.stderr) == (2, True)


def test_batches_lists_each_file_and_its_repeats(shop):
    assert json.loads(shop.invoke("batches", "--json").stdout) == []
    land_sales(shop, 2, sale("a"))
    shop.run().good()
    listed = json.loads(shop.invoke("batches", "--json").stdout)
    assert [(b["day"], b["rows"], b["repeat_of"]) for b in listed] == [
        ("2026-03-01", 1, None),
        ("2026-03-02", 0, 1),
    ]
    assert "same content as batch 1" in shop.invoke("batches", "sales").stdout


def test_the_demo_runs_raises_every_flag_and_clears_only_itself(workspace):
    today = datetime.now(UTC).date()
    files.write_missing_days(workspace.data, workspace.project, today - timedelta(days=2))

    result = workspace.invoke("demo")

    assert result.exit_code == 0, result.output
    assert "Wrote 8 files" in result.stderr
    assert "synthetic" in result.stdout
    assert workspace.released("select count(distinct flag) from gold.order_findings") == [(6,)]
    assert workspace.released("select max(order_date), count(*) from gold.daily_kpis") == [
        (today, 62)
    ]

    newest = max(workspace.data.landing.glob("orders/*"))
    copy = newest.with_name(f"Copy of {newest.name}")
    copy.write_text(newest.read_text().replace(",delivered,", ",lost,", 1))
    assert workspace.run().failed == {"bronze.orders": "blocked"}
    files.refuse_mixture(workspace.data, workspace.project)

    mine = workspace.land("orders/mine.csv", *ORDERS)
    mixed = workspace.invoke("run")
    assert (mixed.exit_code, "demo --clear" in mixed.stderr) == (2, True)
    assert workspace.invoke("demo", "--clear").exit_code == 0
    assert list(workspace.data.landing.glob("*/*")) == [mine]
    workspace.run().good()
    assert workspace.released("select order_id from gold.fact_orders") == [("1",)]


def test_the_demo_keeps_out_of_a_warehouse_with_real_rows(workspace):
    workspace.land("orders/mine.csv", *ORDERS)
    workspace.run().good()
    shutil.rmtree(workspace.data.landing)
    assert workspace.invoke("demo").exit_code == 2
    assert workspace.invoke("demo", "--clear").exit_code == 0
    assert workspace.value("select count(*) from gold.fact_orders") == 1


def test_clearing_the_demo_spares_a_source_of_ones_own(workspace, monkeypatch):
    monkeypatch.setattr(files, "DAYS", 1)
    workspace.copy_delivery_audit()
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    files.write_missing_days(workspace.data, workspace.project, datetime.now(UTC).date())
    workspace.run().good()
    assert workspace.invoke("demo", "--clear").exit_code == 0
    tables = workspace.rows("select table_name from duckdb_tables() order by 1")
    assert tables == [("ledger",), ("sales",)]
    assert len(json.loads(workspace.invoke("batches", "--json").stdout)) == 1


def test_init_gives_a_copy_that_carries_on_with_the_same_data(workspace):
    workspace.land("orders/mine.csv", *ORDERS)
    workspace.run().good()
    copy = workspace.root / "copy"
    assert workspace.invoke("init", copy).exit_code == 0
    assert workspace.invoke("init", copy).exit_code == 2
    result = workspace.invoke("run", "--project", copy, "--as-of", "2026-03-10")
    assert (result.exit_code, "Nothing new" in result.stdout) == (0, True)


def test_init_empty_gives_a_project_that_runs_before_and_after_its_first_file(workspace):
    assert workspace.invoke("init", workspace.root / "mine", "--empty").exit_code == 0
    assert workspace.invoke("--project", workspace.root / "mine", "run").exit_code == 0
    workspace.land("example/a.csv", "event_id,happened_at", "1,2026-03-01 10:00:00")
    assert workspace.invoke("run", "--project", workspace.root / "mine").exit_code == 0
    assert workspace.value("select events from gold.example_per_day") == 1
