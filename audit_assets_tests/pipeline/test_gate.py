import pytest

from audit_assets.engines.changes import LedgerRecord
from audit_assets.monitoring.trust import assess_trust
from audit_assets.outcomes import RELEASE, Status
from audit_assets.pipeline.recovery import retract
from audit_assets.state.ledger import FORMAT_VERSION
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

WITH_STORE = """
select sales.sale_id, stores.name
from {{ ref('latest_sales') }} as sales
join (values ('north', 'N'), ('south', 'S1'), ('south', 'S2')) as stores (store, name)
  on stores.store = sales.store
"""


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    rule = {"expression": {"name": "positive", "expression": "total > 0"}}
    declare_latest_sales(workspace, tests=[rule])
    declare_model(workspace, "gold.named", WITH_STORE, unique_key="sale_id", release=True)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    return workspace


@pytest.mark.contract
def test_a_join_that_fans_out_is_blocked_and_its_keys_can_be_listed(shop):
    release = shop.data.current_release.resolve()
    land_sales(shop, 2, sale("b", store="south"))

    outcomes = shop.run()

    assert outcomes.failed == {"gold.named": "blocked"}
    stored_in = outcomes.result("gold.named", "key_is_unique").stored_in
    assert shop.rows(f"select sale_id, times from {stored_in}") == [("b", 2)]
    assert shop.rows("select * from gold.named") == [("a", "N")]
    assert shop.run(RELEASE).failed == {RELEASE: "held"}
    assert shop.data.current_release.resolve() == release


def test_a_table_launched_alone_refuses_a_rejected_upstream_until_it_is_mended(shop):
    land_sales(shop, 2, sale("b", total="-1.00"))
    assert shop.run().failed == {"silver.latest_sales": "blocked"}

    alone = shop.run("gold.named")["gold.named"]
    assert alone.status is Status.HELD
    assert "silver.latest_sales" in alone.message

    land_sales(shop, 3, sale("b", day=3))
    shop.run().good()
    assert shop.released("select sale_id from gold.named order by 1") == [("a",), ("b",)]


def test_a_table_launched_alone_refuses_an_upstream_that_was_never_built(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    outcome = workspace.run("silver.latest_sales")["silver.latest_sales"]
    assert (outcome.status, outcome.message.split()[0]) == (Status.HELD, "bronze.sales")


def test_a_model_whose_sql_breaks_keeps_its_last_version_and_holds_the_release(shop):
    shop.write("models/gold/named.sql", "select nope from {{ ref('latest_sales') }}")
    outcomes = shop.run()
    assert outcomes.failed == {"gold.named": "broke"}
    assert "nope" in outcomes["gold.named"].message
    assert shop.rows("select * from gold.named") == [("a", "N")]
    assert shop.run(RELEASE).failed == {RELEASE: "held"}


def test_the_release_refuses_tables_from_different_states(shop):
    land_sales(shop, 2, sale("b"))
    outcomes = shop.run("bronze.sales", "silver.latest_sales", RELEASE)
    assert "gold.named was built from an older version" in outcomes[RELEASE].message


def test_fail_fast_attempts_nothing_after_the_first_failure(workspace):
    declare_model(workspace, "gold.a", "select 1 as id where false", unique_key="id")
    declare_model(workspace, "gold.b", "select 1 as id", unique_key="id")
    assert workspace.run(fail_fast=True).failed == {"gold.a": "blocked", "gold.b": "held"}
    assert workspace.run().failed == {"gold.a": "blocked"}


def test_tables_that_a_new_warehouse_lacks_are_not_trusted(shop):
    shop.data.warehouse.unlink()
    shop.run("bronze.sales", start_anew=True).good()
    states = assess_trust(shop.project, shop.data, shop.clock()).tables
    assert states["silver.latest_sales"].state == "never_built"


def test_retracted_rows_are_not_trusted_while_no_run_has_removed_them(shop):
    land_sales(shop, 2, sale("b"))
    shop.run().good()
    with shop.opened() as run:
        retract(run, ["2"], "Wrong.")
    assert (
        assess_trust(shop.project, shop.data, shop.clock()).tables["gold.named"].state != "trusted"
    )
    shop.run().good()
    assert assess_trust(shop.project, shop.data, shop.clock()).trusted


def test_no_scratch_table_outlives_a_run(shop):
    land_sales(shop, 2, sale("b", store="south"))
    shop.run()
    names = shop.rows("select table_name from duckdb_tables() where table_name like '%unaudited%'")
    assert names == []


def test_a_ledger_of_a_newer_format_is_refused_and_left_alone(shop):
    with shop.opened() as run:
        run.engine.publish([], [LedgerRecord("format", "", "", {"version": FORMAT_VERSION + 1})])
    land_sales(shop, 2, sale("b"))
    assert "Upgrade audit-assets" in shop.run()["bronze.sales"].message
    assert shop.value("select count(*) from bronze.sales") == 1
