from decimal import Decimal

import pytest

from audit_assets.outcomes import Status, Verdict
from audit_assets_tests.sales import (
    HEADER,
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)


def ids(workspace, table="silver.latest_sales"):
    return sorted(row[0] for row in workspace.rows(f"select sale_id from {table}"))


@pytest.mark.parametrize("has_header", [False, True])
def test_a_first_run_without_rows_is_blocked(workspace, has_header):
    declare_sales(workspace)
    if has_header:
        land_sales(workspace, 1)
    assert workspace.run().result("bronze.sales", "non_empty").verdict is Verdict.FAILED


def test_the_run_says_when_files_were_read_in_an_encoding_that_is_no_utf(workspace):
    declare_sales(workspace)
    for day, encoding in enumerate(["utf-8", "cp1252", "utf-16", "cp1252"], start=1):
        land_sales(workspace, day, sale(f"ação {day}"))
        [path] = workspace.data.landing.glob(f"sales/*0{day}.csv")
        path.write_text(path.read_text("utf-8"), encoding)
    [notice] = workspace.run().good()["bronze.sales"].notices
    assert notice.startswith("sales_2026-03-02.csv and 1 more were read as cp1252.")
    assert "format.encoding" in notice
    assert not workspace.run().good()["bronze.sales"].notices


def test_each_row_knows_its_file_line_and_load_time(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"), sale("b"))
    workspace.run().good()
    rows = workspace.rows("select sale_id, _file, _line, _loaded_at is not null from bronze.sales")
    assert sorted(rows) == [
        ("a", "sales_2026-03-01.csv", 2, True),
        ("b", "sales_2026-03-01.csv", 3, True),
    ]


@pytest.mark.contract
def test_the_same_content_is_loaded_once_under_any_name(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    workspace.land("sales/copy.csv", HEADER, sale("a"))
    first = workspace.run().good()["bronze.sales"]
    land_sales(workspace, 2, sale("a"))

    again = workspace.run().good()["bronze.sales"]

    assert ids(workspace, "bronze.sales") == ["a"]
    assert (again.status, again.data_at) == (Status.UNCHANGED, first.data_at)


def test_pending_files_load_all_or_none_and_replacing_the_bad_one_is_the_cure(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    land_sales(workspace, 2, sale("b"))
    land_sales(workspace, 3, sale("c", total="12x"))
    for _ in range(2):
        outcome = workspace.run()["bronze.sales"]
        assert outcome.status is Status.BLOCKED
        assert "sales_2026-03-03.csv line 2" in outcome.message
    assert ids(workspace, "bronze.sales") == ["a"]

    land_sales(workspace, 3, sale("c"))
    workspace.run().good()
    assert ids(workspace, "bronze.sales") == ["a", "b", "c"]


def test_a_file_that_changed_is_a_new_batch_whose_rows_win_a_tie(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    land_sales(workspace, 1, sale("a", total="20.00"))
    workspace.run().good()
    land_sales(workspace, 1, sale("a", total="15.00"))
    assert "changed since it was loaded" in workspace.run().good()["bronze.sales"].notices[0]
    assert workspace.value("select total from silver.latest_sales") == Decimal(15)


@pytest.mark.contract
def test_rows_set_aside_can_be_queried_and_the_run_warns(workspace):
    declare_sales(workspace, max_rejected=1)
    for day in (1, 2):
        land_sales(workspace, day, sale(f"good{day}"), sale(f"bad{day}", total="12x"))
        result = workspace.run().good().result("bronze.sales", "files_are_readable")
        assert (result.verdict, result.failures) == (Verdict.WARNED, 1)
    assert workspace.rows(f"select _line, value from {result.stored_in}") == [(3, "12x")] * 2
    assert ids(workspace, "bronze.sales") == ["good1", "good2"]


def test_an_undeclared_column_is_kept_and_reported_once(workspace):
    declare_sales(workspace)
    notices = []
    for day in (1, 2):
        workspace.land(f"sales/{day}.csv", f"{HEADER},coupon", f"{sale(day)},XMAS")
        notices += workspace.run().good()["bronze.sales"].notices
    assert ["coupon" in notice for notice in notices] == [True]
    assert workspace.rows("select distinct _extra->>'coupon' from bronze.sales") == [("XMAS",)]


def test_keys_absent_from_the_latest_snapshot_leave_everything_downstream(workspace):
    declare_sales(workspace, extract="snapshot")
    declare_latest_sales(workspace)
    code = "select sale_id from {{ changes(ref('latest_sales')) }}"
    declare_model(workspace, "gold.ids", code, materialized="incremental", unique_key="sale_id")
    for day, rows, expected in [(2, "ab", "ab"), (3, "bc", "bc"), (1, "z", "bc"), (4, "ab", "ab")]:
        land_sales(workspace, day, *map(sale, rows))
        workspace.run().good()
        assert ids(workspace) == ids(workspace, "gold.ids") == list(expected)
    assert workspace.value("select count(*) from bronze.sales") == 5


def test_an_optional_source_is_not_connected_until_its_first_file(workspace):
    declare_sales(workspace, optional=True)
    declare_latest_sales(workspace)
    assert {outcome.status for outcome in workspace.run().values()} == {Status.NOT_CONNECTED}
    assert ids(workspace) == []
    land_sales(workspace, 1, sale("a"))
    assert {outcome.status for outcome in workspace.run().values()} == {Status.PUBLISHED}
    assert ids(workspace) == ["a"]


def test_changed_declarations_never_cost_bronze_a_value(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a", total="10.25"))
    workspace.run().good()
    path = "models/bronze/sales.yml"

    workspace.edit(path, "decimal(12,2)", "decimal(12,1)")
    assert "10.25" in workspace.run()["bronze.sales"].message

    workspace.edit(path, "decimal(12,1)", "decimal(18,3)")
    workspace.edit(path, "name: store", "name: shop")
    workspace.land("sales/2.csv", "sale_id,sold_at,shop,total", sale("b", total="0.125"))
    workspace.run().good()
    assert workspace.run(full_refresh=True).good()["bronze.sales"].status is Status.UNCHANGED
    assert sorted(workspace.rows("select sale_id, store, shop, total from bronze.sales")) == [
        ("a", "north", None, Decimal("10.25")),
        ("b", None, "north", Decimal("0.125")),
    ]
