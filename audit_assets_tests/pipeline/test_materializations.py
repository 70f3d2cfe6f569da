from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from audit_assets.outcomes import Status
from audit_assets.pipeline import recovery
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

HISTORY = Path(__file__).parents[2] / "docs" / "examples" / "history.py"
MARKED = "select sale_id, {{ is_incremental() }} as patched from {{ changes(source('sales')) }}"


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    return workspace


def declare_marked(shop, code=MARKED, **config):
    config = {"materialized": "incremental", "unique_key": "sale_id", **config}
    declare_model(shop, "silver.marked", code, **config)


def patched_rows_after_a_new_file(shop, **flags):
    land_sales(shop, 2, sale("b"))
    shop.run(**flags).good()
    return shop.value("select count(*) from silver.marked where patched")


@pytest.mark.parametrize(
    ("config", "flag", "patched"),
    [
        ({}, False, 1),
        ({}, True, 0),
        ({"full_refresh": False}, True, 1),
        ({"full_refresh": True}, False, 0),
    ],
)
def test_the_full_refresh_config_beats_the_flag(shop, config, flag, patched):
    declare_marked(shop, **config)
    shop.run().good()
    assert patched_rows_after_a_new_file(shop, full_refresh=flag) == patched


@pytest.mark.parametrize("cause", ["sql", "macro", "view", "dropped"])
def test_a_full_build_follows_a_change_of_code_or_kind(shop, cause):
    shop.write("macros/keep.sql", "{% macro keep() %}true{% endmacro %}")
    code = MARKED + " where {{ keep() }}"
    declare_marked(shop, code, **({"materialized": "view"} if cause == "view" else {}))
    shop.run().good()
    declare_marked(shop, code + (" and true" if cause == "sql" else ""))
    if cause == "macro":
        shop.edit("macros/keep.sql", "true", "1 = 1")
    if cause == "dropped":
        shop.rows("drop table silver.marked")
    assert patched_rows_after_a_new_file(shop) == 0
    assert shop.value("select count(*) from silver.marked") == 2


def test_a_description_or_a_tag_causes_no_rebuild(shop):
    declare_marked(shop)
    shop.run().good()
    declare_marked(shop, tags=["new"], columns=[{"name": "sale_id", "description": "The id."}])
    assert patched_rows_after_a_new_file(shop) == 1


def test_a_view_is_audited_and_follows_its_input(shop):
    code = "select sale_id, total from {{ source('sales') }}"
    declare_model(shop, "gold.seen", code, materialized="view", unique_key="sale_id", release=True)
    shop.run().good()
    land_sales(shop, 2, sale("b"))
    assert shop.run().good()["gold.seen"].rows == 2
    land_sales(shop, 3, sale("b", 3))
    assert shop.run().failed == {"gold.seen": "blocked"}
    assert shop.released("select count(*) from gold.seen") == [(2,)]


@pytest.mark.contract
def test_a_python_model_gets_exact_frames_and_passes_the_same_gate(shop):
    code = """
        def model(dbt, session):
            sales = dbt.source("sales")
            return sales[["sale_id", "sold_at", "total"]].assign(double=sales["total"] * 2)
    """
    declare_model(shop, "gold.doubled", code, suffix="py", unique_key="sale_id")
    shop.run().good()
    assert shop.rows('select sale_id, "double" from gold.doubled') == [("a", Decimal("20.00"))]
    land_sales(shop, 2, sale("a", 2))
    assert shop.run().failed == {"gold.doubled": "blocked"}


def test_a_python_model_with_the_same_result_leaves_its_table_unchanged(shop):
    code = "def model(dbt, session):\n    return dbt.source('sales')[['sale_id']]"
    declare_model(shop, "gold.ids", code, suffix="py", unique_key="sale_id")
    shop.run().good()
    assert shop.run()["gold.ids"].status is Status.UNCHANGED


def test_a_custom_materialization_cannot_skip_the_audit(shop):
    twice = "def build(context):\n    return f'from {context.sql} union all from {context.sql}'"
    shop.write("materializations/twice.py", twice)
    declare_marked(shop, "select sale_id from {{ source('sales') }}", materialized="twice")
    assert shop.run().failed == {"silver.marked": "blocked"}


def test_descriptions_become_comments_and_stay_text(shop):
    columns = [{"name": "sale_id", "description": "It's the id'; drop table x; --"}]
    docs = {"relation": True, "columns": True}
    declare_marked(shop, columns=columns, persist_docs=docs)
    comment = (
        "select comment from duckdb_columns() where table_name = 'marked' and column_index = 1"
    )
    for flags in ({}, {"full_refresh": True}):
        shop.run(**flags).good()
        assert shop.value(comment) == columns[0]["description"]
    declare_marked(shop)
    shop.run().good()
    assert shop.value(comment) is None


def test_days_are_the_projects_whatever_the_machine_says(shop):
    shop.edit("audit_project.yml", "name: shop", "name: shop\ntimezone: America/Sao_Paulo")
    with shop.opened() as run:
        recovery.retract(run, ["sales"], "The times were local", reload=True)
    land_sales(shop, 2, "b,2026-03-02T01:00:00Z,north,1.00", "c,2026-03-02 01:00:00,north,1.00")
    code = "select sale_id, cast(sold_at as date) as sold_on from {{ source('sales') }}"
    declare_model(shop, "gold.days", code, unique_key="sale_id")
    shop.run().good()
    days = dict(shop.rows("select * from gold.days"))
    assert (days["b"], days["c"]) == (date(2026, 3, 1), date(2026, 3, 2))


def test_the_documented_history_table_keeps_each_version(shop):
    shop.write("materializations/history.py", HISTORY.read_text())
    declare_latest_sales(shop)
    code = "select sale_id, total from {{ ref('latest_sales') }}"
    config = {"history_key": "sale_id", "grain": ["sale_id", "valid_from"]}
    declare_model(shop, "gold.versions", code, materialized="history", **config)
    shop.run(as_of=date(2026, 3, 1)).good()
    land_sales(shop, 2, sale("a", 2, "12.00"))
    for _ in range(2):
        shop.run(as_of=date(2026, 3, 2)).good()
        assert shop.rows("select total, valid_from, valid_to from gold.versions order by 2") == [
            (Decimal(10), date(2026, 3, 1), date(2026, 3, 2)),
            (Decimal(12), date(2026, 3, 2), None),
        ]

    code = "select sale_id, total, store from {{ ref('latest_sales') }}"
    declare_model(shop, "gold.versions", code, materialized="history", **config)
    shop.run(as_of=date(2026, 3, 3)).good()
    stores = shop.rows("select store from gold.versions order by valid_from")
    assert stores == [(None,), (None,), ("north",)]


@pytest.mark.parametrize(
    ("columns", "said"),
    [("*, total * 2 as Total", "two columns called total"), ("sale_id, 1 as _removed", "reserved")],
)
def test_a_repeated_or_reserved_column_name_is_refused(shop, columns, said):
    code = f"select {columns} from {{{{ source('sales') }}}}"
    declare_model(shop, "gold.odd", code, unique_key="sale_id")
    outcomes = shop.run()
    assert outcomes.failed == {"gold.odd": "blocked"}
    assert said in outcomes["gold.odd"].message


@pytest.mark.parametrize("ending", ["; -- it's done", ";;\n/* ; */", " -- a; b"])
def test_a_model_may_end_in_a_semicolon_or_a_comment(workspace, ending):
    declare_model(workspace, "gold.one", f"select 'a; -- b' as id{ending}", unique_key="id")
    workspace.run().good()
    assert workspace.rows("from gold.one") == [("a; -- b",)]


def test_a_model_follows_a_table_outside_the_project(shop):
    shop.rows("create schema mine; create table mine.rates as select 1 as rate")
    code = "select sale_id, rate from {{ source('sales') }} cross join mine.rates"
    declare_model(shop, "gold.rated", code, unique_key="sale_id")
    shop.run().good()
    assert shop.run()["gold.rated"].status is Status.UNCHANGED
    shop.rows("update mine.rates set rate = 2")
    shop.run().good()
    assert shop.value("select rate from gold.rated") == 2


def test_a_name_that_changes_case_and_back_is_built_again(workspace):
    for name, number in (("one", 1), ("One", 2), ("one", 1)):
        for file in workspace.root.glob("project/models/gold/*"):
            file.unlink()
        code = f"select {number} as id from {{{{ ref('base') }}}}"
        declare_model(workspace, "silver.base", "select 1 as id", unique_key="id")
        declare_model(workspace, f"gold.{name}", code, unique_key="id")
        workspace.run().good()
        assert workspace.value("select id from gold.one") == number
