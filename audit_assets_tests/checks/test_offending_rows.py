"""An offending row says which row it is, and the advice says which file to mend."""

import pytest

from audit_assets.checks.offending_files import name_files
from audit_assets_tests.sales import declare_sales, land_sales, sale

SALES = "bronze.sales"


def positive(**config):
    test = {"name": "positive", "column_name": "total", "min_value": 0, "config": config}
    return [{"accepted_range": test}]


@pytest.mark.contract("postgres")
def test_advice_names_every_file_at_fault_and_no_other_even_beyond_the_sample(workspace):
    declare_sales(workspace, positive())
    land_sales(workspace, 1, *(sale(f"a{n}", total=-1) for n in range(6)))
    land_sales(workspace, 2, sale("good"))
    land_sales(workspace, 3, sale("c", total=-1))
    result = workspace.run().result(SALES, "positive")
    files = "sales_2026-03-01.csv and sales_2026-03-03.csv"
    assert result.advice == f"Replace or remove {files}, then run again."
    place = {"_file": "sales_2026-03-01.csv", "_line": "2"}
    assert result.sample[0] == place | {"sale_id": "a0", "total": "-1.00"}


def test_a_rule_that_shows_no_rows_still_names_the_file(workspace):
    declare_sales(workspace, positive(store_failures=False))
    land_sales(workspace, 1, sale("a", total=-1))
    result = workspace.run().result(SALES, "positive")
    assert (result.sample, "sales_2026-03-01.csv" in result.advice) == ((), True)


@pytest.mark.contract("postgres")
def test_a_repeated_key_names_the_new_file_and_not_the_one_that_first_had_it(workspace):
    declare_sales(workspace, [{"unique": {"name": "once", "columns": ["sale_id"]}}])
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    land_sales(workspace, 2, sale("a", day=2))
    advice = workspace.run().result(SALES, "once").advice
    assert advice == "Replace or remove sales_2026-03-02.csv, then run again."


def test_a_check_that_selects_every_column_of_a_wide_source_still_shows_place_and_id(workspace):
    workspace.copy_delivery_audit()
    check = "{{ config(table='bronze.orders') }} select * from {{ this }} as orders"
    workspace.write("checks/no_orders.sql", check)
    workspace.land("orders/a.csv", "order_id,status,purchased_at", "7,created,2026-03-01 10:00:00")
    (row,) = workspace.run("bronze.orders").result("bronze.orders", "no_orders").sample
    assert (row["_file"], row["_line"], row["order_id"]) == ("a.csv", "2", "7")


def test_the_delivery_audits_rows_are_known_by_their_keys(workspace):
    assert {source.name: source.identified_by for source in workspace.project.sources} == {
        "orders": ("order_id",),
        "order_items": ("order_id", "order_item_id"),
        "payments": ("order_id", "payment_sequential"),
        "customers": ("customer_id",),
    }


def test_many_files_are_counted_and_a_name_starts_no_line():
    assert name_files(["a\nb", "c", "c", "d", "e", "f"]) == "a b, c, d and 2 more files"
