import pytest

from audit_assets_tests.sales import declare_model, declare_sales, land_sales, sale

POLICIES = {
    "ignore": (["sale_id", "store"], [("a", "north"), ("b", None)]),
    "append_new_columns": (["sale_id", "store", "total"], [("a", "north", None), ("b", None, 10)]),
    "sync_all_columns": (["sale_id", "total"], [("a", None), ("b", 10)]),
}


def declare(workspace, policy, columns):
    declare_model(
        workspace,
        f"silver.{policy}_sales",
        f"select sale_id, {columns} from {{{{ changes(source('sales')) }}}} as sales",
        materialized="incremental",
        unique_key="sale_id",
        on_schema_change=policy,
        full_refresh=False,
    )


@pytest.mark.contract
def test_each_policy_does_as_it_says_and_names_the_columns(workspace):
    declare_sales(workspace)
    for day, columns in ((1, "store"), (2, "total")):
        land_sales(workspace, day, sale("ab"[day - 1]))
        for policy in (*POLICIES, "fail"):
            declare(workspace, policy, columns)
        outcomes = workspace.run()

    assert outcomes.failed == {"silver.fail_sales": "blocked"}
    assert "new: total; removed: store" in outcomes["silver.fail_sales"].message
    assert workspace.rows("select * from silver.fail_sales") == [("a", "north")]
    for policy, (columns, rows) in POLICIES.items():
        key = f"silver.{policy}_sales"
        assert "new: total; removed: store" in outcomes[key].notices[0]
        assert (list(outcomes[key].columns), workspace.contents(key)[key]) == (columns, rows)


def test_a_column_that_appears_upstream_fails_by_default_until_a_full_refresh(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    code = "select * from {{ changes(ref('narrow')) }}"
    declare_model(workspace, "gold.wide", code, materialized="incremental", unique_key="sale_id")
    for columns in ("sale_id", "sale_id, store"):
        code = f"select {columns} from {{{{ source('sales') }}}}"
        declare_model(workspace, "silver.narrow", code, unique_key="sale_id")
        outcomes = workspace.run()
    assert "new: store" in outcomes["gold.wide"].message
    workspace.run(full_refresh=True).good()
    assert workspace.rows("from gold.wide") == [("a", "north")]


def test_ignore_never_rounds_a_value_into_the_old_type(workspace):
    declare_sales(workspace)
    for day, columns in ((1, "cast(total as integer) as total"), (2, "total")):
        land_sales(workspace, day, sale(day, total="1.50"))
        declare(workspace, "ignore", columns)
        outcomes = workspace.run()
    assert "retyped: total" in outcomes["silver.ignore_sales"].message
    assert outcomes.failed
