"""What Dagster is told, in real Dagster runs."""

import dagster as dg
import duckdb
import pytest
from dagster_duckdb import DuckDBResource

from audit_assets.defs.assembly import assemble
from audit_assets.defs.ownership import JOB
from audit_assets.defs.selection import select
from audit_assets.defs.warehouse import LoadedProject
from audit_assets.errors import UsageError
from audit_assets.settings import Settings
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)


def definitions(workspace):
    return assemble(
        LoadedProject(Settings(workspace.project_dir, workspace.data), workspace.project)
    )


def execute(workspace, **options):
    job = definitions(workspace).resolve_job_def(JOB)
    return job.execute_in_process(raise_on_error=False, **options)


def materialized(result):
    return {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}


def checks(result, table):
    evaluations = result.get_asset_check_evaluations()
    return {e.check_name: e for e in evaluations if e.asset_key.to_user_string() == table}


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace, tests=[{"expression": {"expression": "total > 0"}}])
    code = """
        select sale_id, '{{ as_of }} {{ flags.FULL_REFRESH }}' as options
        from {{ ref('latest_sales') }}
    """
    declare_model(workspace, "gold.ids", code, unique_key="sale_id", release=True)
    land_sales(workspace, 1, sale("a"))
    return workspace


def test_the_code_location_holds_the_delivery_audit():
    from audit_assets.definitions import defs

    dg.Definitions.validate_loadable(defs)
    sources = ["customers", "order_items", "orders", "payments"]
    assert sorted(asset.key.to_user_string() for asset in defs.assets) == [
        *(f"bronze/{name}" for name in sources),
        *(f"gold/{name}" for name in ("daily_kpis", "fact_orders", "order_findings")),
        "release/current",
        *(f"silver/{name}" for name in sources),
    ]
    for asset in defs.assets:
        spec = asset.get_asset_spec()
        assert spec.group_name == asset.key.path[0]
        assert spec.freshness_policy is not None
        assert all(check.description for check in asset.check_specs)
        blocking = {check.name for check in asset.check_specs if check.blocking}
        assert blocking >= {"unique", "non_empty"} or spec.group_name == "release"
    assert isinstance(defs.resources["warehouse"], DuckDBResource)


def test_a_good_run_passes_every_declared_check_and_takes_launchpad_options(shop):
    options = {"database": str(shop.data.warehouse), "as_of": "2020-02-02", "full_refresh": True}
    result = execute(shop, run_config={"resources": {"warehouse": {"config": options}}})
    assert result.success
    declared = {key for asset in definitions(shop).assets for key in asset.check_keys}
    assert {e.asset_check_key for e in result.get_asset_check_evaluations() if e.passed} == declared
    assert shop.released("select options from gold.ids") == [("2020-02-02 True",)]


def test_a_check_that_is_still_learning_says_so_and_does_not_look_failed(workspace):
    workspace.land("orders/a.csv", "order_id,status,purchased_at", "a,created,2026-03-01 10:00:00")
    result = execute(workspace)
    assert result.success and "release/current" in materialized(result)
    learning = checks(result, "bronze/orders")["history"]
    assert learning.passed and learning.metadata["verdict"].value == "learning"
    assert learning.description.startswith("Learning: ")


def test_a_rejected_candidate_is_not_materialized_and_its_check_shows_the_rows(shop):
    land_sales(shop, 2, sale("b", total="-1.00"))
    result = execute(shop)
    assert not result.success
    assert materialized(result) == {"bronze/sales"}
    contract = checks(result, "silver/latest_sales")["contract"]
    assert (contract.passed, contract.severity) == (False, dg.AssetCheckSeverity.ERROR)
    assert "rejected" in contract.description
    assert "-1.00" in contract.metadata["offending_rows"].value.replace("\\", "")

    alone = execute(shop, asset_selection=[dg.AssetKey(["gold", "ids"])])
    assert (
        "silver.latest_sales" in alone.get_step_failure_events()[0].step_failure_data.error.message
    )


def test_a_scheduled_run_retries_what_broke_and_not_what_was_blocked(shop, monkeypatch):
    monkeypatch.setattr("audit_assets.defs.assets._SECONDS_BEFORE_RETRY", 0)
    declare_model(shop, "gold.broken", "select nope as id", unique_key="id")
    declare_model(shop, "gold.empty", "select 1 as id where false", unique_key="id")
    result = execute(shop, tags={"dagster/schedule_name": "daily"})
    retried = [event.step_key for event in result.all_events if event.is_step_up_for_retry]
    assert retried == ["gold__broken"] * shop.project.retries


def test_the_resource_lets_go_of_the_warehouse_after_an_exception(shop):
    warehouse = definitions(shop).resources["warehouse"]
    with pytest.raises(duckdb.Error), warehouse.get_connection() as connection:
        connection.execute("begin; create table mine as select 1; select nope")
    with pytest.raises(duckdb.ConnectionException):
        connection.execute("select 1")
    assert shop.rows("from duckdb_tables()") == []
    assert shop.value("select current_setting('autoinstall_known_extensions')") is False


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gold/ids", ["ids"]),
        ("gold.ids latest_sales", ["ids", "latest_sales"]),
        ("+latest_sales", ["sales", "latest_sales"]),
        ("latest_sales+", ["ids", "current", "latest_sales"]),
        ('1+key:"gold/*"', ["ids", "latest_sales"]),
        ("group:silver or group:bronze", ["sales", "latest_sales"]),
        ("not group:release and not group:bronze", ["ids", "latest_sales"]),
    ],
)
def test_selections(shop, text, names):
    assert [key.path[1] for key in select([text], definitions(shop).assets)] == names


@pytest.mark.parametrize("text", ["gold/idz", 'key:"gold/ids" or key:"gold/idz"', "tag:x", "(("])
def test_a_selection_that_names_nothing_is_refused(shop, text):
    with pytest.raises(UsageError, match="Did you mean gold/ids" if "idz" in text else "--select"):
        select([text], definitions(shop).assets)


def test_every_asset_has_owners_and_a_code_version(workspace):
    specs = definitions(workspace).resolve_all_asset_specs()
    assert len(specs) == 12
    assert all(spec.owners == ["team:data"] and spec.code_version for spec in specs)
