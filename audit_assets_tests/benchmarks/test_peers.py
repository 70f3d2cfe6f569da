"""The benchmark's harness at a tiny size. Nothing here judges a time."""

import sys
from datetime import date

import duckdb
import pytest

from audit_assets_tests.benchmarks.peers.comparison import STEPS, Reading, compare, table
from audit_assets_tests.benchmarks.peers.contenders import Product, Script, verify
from audit_assets_tests.benchmarks.peers.extracts import cached, census, generate, yesterday
from audit_assets_tests.benchmarks.peers.measuring import BenchmarkError, Cost, measure

pytestmark = pytest.mark.slow

LAST_DAY = date(2026, 3, 1)


def test_the_product_and_the_plain_script_agree_on_the_kpis_at_every_step(tmp_path):
    files = generate(tmp_path / "extracts", 6000, 30, yesterday())

    readings = compare([Product, Script], files, tmp_path, repeats=1, samples=1)

    assert [(reading.step, reading.contender) for reading in readings] == [
        (step, name) for step in STEPS for name in ("audit-assets", "script")
    ]
    ours, plain = tmp_path / "audit-assets/published/current", tmp_path / "script/published"
    with duckdb.connect() as db:
        findings, plain_findings, orders, plain_orders = (
            db.execute(f"select {columns} from '{files}' order by all").fetchall()
            for columns, files in (
                ("order_id, flag", ours / "order_findings/*.parquet"),
                ("order_id, flag", plain / "order_findings.parquet"),
                ("order_id, status, is_overdue", ours / "fact_orders/*.parquet"),
                ("order_id, status, is_overdue", plain / "fact_orders/*/*.parquet"),
            )
        )
    assert orders == plain_orders
    assert findings == plain_findings
    assert {flag for _, flag in findings} == {
        "missing_delivery_date",
        "canceled_after_delivery",
        "timestamps_out_of_order",
    }


def test_extracts_are_the_same_for_one_seed_and_hold_every_order(tmp_path):
    once, again, other = (
        generate(tmp_path / name, 3000, 60, LAST_DAY, seed)
        for name, seed in (("once", 1), ("again", 1), ("other", 2))
    )

    assert [file.read_bytes() for file in once] == [file.read_bytes() for file in again]
    assert once[-1].read_bytes() != other[-1].read_bytes()
    assert (len(once), once[-1].name) == (60, "orders_2026-03-01.csv")
    orders, events = census(once)
    assert orders == 3000
    assert events / orders == pytest.approx(3.2, abs=0.05)


def test_cached_extracts_are_reused_until_the_date_changes(tmp_path):
    (first,) = cached(tmp_path, 10, 1, LAST_DAY)
    first.write_text("kept")

    assert cached(tmp_path, 10, 1, LAST_DAY)[0].read_text() == "kept"
    assert cached(tmp_path, 10, 1, date(2026, 3, 2))[0].name == "orders_2026-03-02.csv"
    assert not first.exists()


def test_kpis_that_differ_or_lack_orders_fail_the_benchmark(tmp_path):
    files = generate(tmp_path / "extracts", 100, 3, LAST_DAY)
    right, wrong = Script(tmp_path / "right"), Script(tmp_path / "wrong")
    for script in (right, wrong):
        script.receive(files)
        script.run()
    verify([right, wrong], 100)
    with duckdb.connect(wrong.folder / "warehouse.duckdb") as db:
        db.execute("update gold.daily_kpis set revenue = revenue + 0.01")

    with pytest.raises(BenchmarkError, match="KPIs differ"):
        verify([right, wrong], 100)
    with pytest.raises(BenchmarkError, match="counts 100 orders; the files hold 101"):
        verify([right], 101)


def test_a_contender_whose_check_fails_gives_no_reading(tmp_path):
    (file,) = generate(tmp_path / "extracts", 100, 1, LAST_DAY)
    file.write_text(file.read_text().replace("approved,", "mislaid,", 1))
    script = Script(tmp_path / "script")
    script.receive([file])

    with pytest.raises(BenchmarkError, match="1 rows of bronze"):
        script.run()


def test_peak_memory_is_that_of_the_measured_process_alone(tmp_path):
    idle, hungry = (
        measure([sys.executable, "-c", f"b'x' * {size}"], tmp_path / "log", {}).peak_bytes
        for size in (1, 100_000_000)
    )

    assert idle < 30e6
    assert 100e6 < hungry < 130e6


def test_a_contender_gets_no_telemetry_and_none_of_the_callers_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIT_ASSETS_TARGET", "production")
    monkeypatch.setenv("DO_NOT_TRACK", "0")
    code = "import os; print(os.getenv('AUDIT_ASSETS_TARGET'), os.getenv('DO_NOT_TRACK'))"

    measure([sys.executable, "-c", code], tmp_path / "log", {})

    assert (tmp_path / "log").read_text() == "None 1\n"


def test_the_table_sets_costs_against_the_better_peer_of_each_row():
    costs = {
        "audit-assets": [Cost(7, 1, 1e9), Cost(70, 1, 1e9), Cost(6, 1, 1e9)],
        "dbt": [Cost(20, 1, 2e9)],
        "sqlmesh": [Cost(10, 1, 4e9)],
        "script": [Cost(1, 1, 1e8)],
    }
    readings = [Reading(name, s, cost, 0) for name in costs for cost in costs[name] for s in STEPS]

    text = table(readings)

    times = "7.00 s | 20.00 s | 10.00 s | 1.00 s | 0.70x sqlmesh"
    assert f"| First build | {times} | at most 0.7x: met |" in text
    assert f"| Nothing new | {times} | at most 0.88x: met |" in text
    day = "27.67 s | 20.00 s | 10.00 s | 1.00 s | 2.77x sqlmesh"
    assert f"| One more day | {day} | at most 0.6x: missed |" in text
    assert "| 0.10 GB | 0.50x dbt | at most 0.53x: met |" in text
