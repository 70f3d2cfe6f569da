import json
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from audit_assets.engines import local
from audit_assets.outcomes import RELEASE, Status
from audit_assets.pipeline import recovery
from audit_assets.release import parquet
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

DATED = "select *, cast(sold_at as date) as sold_on from {{ changes(ref('latest_sales')) }}"


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    config = {"unique_key": "sale_id", "partition_by": "sold_on", "release": True}
    declare_model(workspace, "gold.dated", DATED, materialized="incremental", **config)
    land_sales(workspace, 1, sale("a", 1), sale("b", 2), sale("c", 3))
    return workspace


def manifest(shop):
    return json.loads((shop.data.current_release / "manifest.json").read_text())


def files(shop):
    return {f.name: f.stat().st_ino for f in (shop.data.current_release / "dated").iterdir()}


def test_the_manifest_gives_rows_checks_and_validity(shop):
    shop.now = datetime(2026, 3, 4, 6, tzinfo=UTC)
    shop.run().good()
    written = manifest(shop)
    assert written["published_at"] == shop.now.isoformat()
    assert written["valid_until"] == (shop.now + timedelta(hours=50)).isoformat()
    table = written["tables"]["gold.dated"]
    assert table["rows"] == 3
    assert {check["check"] for check in table["checks"]} == {
        "unique",
        "non_empty",
        "fresh",
        "restatement",
    }


def test_a_run_with_nothing_new_leaves_the_release_and_its_validity_alone(shop):
    shop.now = datetime(2026, 3, 4, 6, tzinfo=UTC)
    shop.run().good()
    first = manifest(shop)
    shop.now += timedelta(hours=20)
    assert shop.run()[RELEASE].status is Status.UNCHANGED
    assert manifest(shop) == first


@pytest.mark.parametrize("rows_a_day", [1, 1000])
def test_a_large_table_has_only_its_touched_files_written_again(shop, monkeypatch, rows_a_day):
    monkeypatch.setattr(parquet, "_SPLIT_ABOVE_ROWS", 0)
    monkeypatch.setattr(parquet, "_DAY_FILE_ROWS", rows_a_day)
    land_sales(shop, 2, "z,2026-02-01 10:00:00,north,1.00")
    shop.run().good()
    before = files(shop)
    land_sales(shop, 3, sale("a", 3))

    shop.run().good()

    kept = {name for name, inode in files(shop).items() if before.get(name) == inode}
    by_day = {"2026-02-01.parquet", "2026-03-02.parquet"}
    assert kept == (by_day if rows_a_day == 1 else {"2026-02.parquet"})
    assert sorted(shop.released("from gold.dated")) == sorted(shop.rows("from gold.dated"))


def test_only_the_last_few_releases_are_kept(shop):
    shop.edit("audit_project.yml", "name: shop", "name: shop\nretention: {releases: 2}")
    for day in (2, 3, 4):
        land_sales(shop, day, sale(day, day))
        shop.run().good()
    kept = sorted((shop.data.published / "releases").iterdir())
    assert (len(kept), kept[-1]) == (2, shop.data.current_release.resolve())


@pytest.mark.parametrize("damage", ["file removed", "file cut", "all removed", "link followed"])
def test_a_damaged_release_is_written_again(shop, damage):
    shop.run().good()
    current = shop.data.current_release
    if damage == "file removed":
        (current / "dated" / "all.parquet").unlink()
    elif damage == "file cut":
        (current / "dated" / "all.parquet").write_bytes(b"PAR1")
    elif damage == "all removed":
        shutil.rmtree(shop.data.published)
    else:
        real = current.resolve()
        current.unlink()
        shutil.copytree(real, current)
        land_sales(shop, 2, sale("a", 2))
    assert shop.run()[RELEASE].status is Status.PUBLISHED
    assert shop.released("select count(*) from gold.dated") == [(3,)]


@pytest.fixture
def split_shop(shop, monkeypatch):
    monkeypatch.setattr(parquet, "_SPLIT_ABOVE_ROWS", 0)
    monkeypatch.setattr(parquet, "_DAY_FILE_ROWS", 1)
    return shop


def assert_the_release_is_the_table(shop):
    select = "select cast(dated as varchar) from gold.dated order by all"
    assert shop.released(select) == shop.rows(select)


def test_a_day_in_several_files_is_replaced_or_kept_whole(split_shop, monkeypatch):
    monkeypatch.setattr(local, "_ROWS_HELD_FOR_A_PART", 1)
    shop, days = split_shop, [date(2025, 1, 1) + timedelta(n) for n in range(300)]
    land_sales(shop, 2, *(f"s{n},{days[n % 300]} 10:00:00,north,1.00" for n in range(30_000)))
    shop.run().good()
    before = files(shop)
    touched, *others = sorted(name[:10] for name in before if name.endswith(".1.parquet"))
    assert others
    assert_the_release_is_the_table(shop)
    land_sales(shop, 3, f"late,{touched} 11:00:00,north,2.00")

    shop.run().good()

    kept = {name for name, inode in files(shop).items() if before.get(name) == inode}
    assert kept == {name for name in before if not name.startswith(touched)}
    assert_the_release_is_the_table(shop)


@pytest.mark.parametrize("sold_since", ["a", "x", "xy"])
def test_a_restored_warehouse_keeps_no_file_of_a_release_made_after_its_backup(
    split_shop, sold_since
):
    shop, backup = split_shop, split_shop.root / "backup"
    shop.run().good()
    shutil.copy(shop.data.warehouse, backup)
    wrong = land_sales(shop, 2, sale("a", 1, "999.00"))
    shop.run().good()
    wrong.unlink()
    shutil.copy(backup, shop.data.warehouse)
    for day, sale_id in enumerate(sold_since):
        land_sales(shop, 3 + day, sale(sale_id, 3))
        shop.run("bronze.sales", "silver.latest_sales", "gold.dated", start_anew=not day).good()
    shop.run().good()
    assert_the_release_is_the_table(shop)


def test_rows_that_outlive_a_change_of_time_zone_are_released_once(split_shop):
    shop = split_shop
    config = {"unique_key": "sale_id", "partition_by": "sold_at", "full_refresh": False}
    declare_model(shop, "gold.dated", DATED, materialized="incremental", release=True, **config)
    land_sales(shop, 2, sale("night", 3, hour=1))
    shop.run().good()
    shop.edit("audit_project.yml", "name: shop", "name: shop\ntimezone: America/Sao_Paulo")
    assert shop.run().failed == {"bronze.sales": "blocked"}
    with shop.opened() as run:
        recovery.accept(run, "bronze.sales", "The shop moved")
    shop.run().good()
    land_sales(shop, 3, sale("d", 2))
    shop.run().good()
    assert_the_release_is_the_table(shop)


@pytest.mark.parametrize(
    ("day", "rows_a_day"),
    [("date '12026-03-01'", 1), ("date '-infinity'", 1000), ("date '0001-01-01' - 5", 1)],
)
def test_a_row_moves_to_an_impossible_day_and_back(split_shop, monkeypatch, day, rows_a_day):
    shop = split_shop
    monkeypatch.setattr(parquet, "_DAY_FILE_ROWS", rows_a_day)
    usual = "cast(sold_at as date)"
    shop.edit("models/gold/dated.sql", usual, f"if(store = 'odd', {day}, {usual})")
    shop.run().good()
    for number, store in ((2, "odd"), (3, "north")):
        land_sales(shop, number, sale("a", number, store=store))
        shop.run().good()
        assert_the_release_is_the_table(shop)


def test_a_sum_of_integers_that_parquet_would_round_is_not_released(workspace):
    model = "{{ config(no_grain='one row', release=true, freshness={'reason': 'fixed'}) }} select "
    total = f"sum(n) as total from (values ({2**53 + 1})) as t (n)"
    workspace.write("models/gold/big.sql", model + total)
    assert "a release would round" in workspace.invoke("run").output
    workspace.write("models/gold/big.sql", model + total.replace("sum(n)", "sum(n)::bigint"))
    workspace.run().good()
    assert workspace.released("select total from gold.big") == [(2**53 + 1,)]
