"""A project inside a user's code location: their assets upstream, and the component."""

import dagster as dg
import pytest
import yaml
from dagster.components.testing import create_defs_folder_sandbox

import audit_assets
from audit_assets_tests.sales import declare_model, declare_sales


def declare_rates(workspace, upstream):
    code = f"select * from read_csv('{workspace.root / 'rates.csv'}')"
    declare_model(workspace, "silver.rates", code, unique_key="currency", upstream_assets=upstream)
    return audit_assets.build_definitions(workspace.project_dir, workspace.data.root)


@pytest.mark.slow
def test_the_scheduled_job_runs_a_users_asset_first_and_stops_if_it_fails(workspace):
    rates = [5, 6]

    @dg.asset(key=["erp", "rates"])
    def download():
        (workspace.root / "rates.csv").write_text(f"currency,rate\nUSD,{rates.pop(0)}\n")

    daily = dg.asset(name="daily", partitions_def=dg.DailyPartitionsDefinition("2026-01-01"))
    mine = [download, daily(lambda: 1), dg.AssetSpec("outside"), dg.asset(name="other")(lambda: 1)]
    ours = declare_rates(workspace, ["erp/rates", "daily", "outside"])
    defs = dg.Definitions.merge(dg.Definitions(assets=mine), ours)
    job = defs.resolve_job_def(defs.resolve_schedule_def("audit_pipeline_schedule").job_name)
    for rate in (5, 6):
        events = job.execute_in_process().get_asset_materialization_events()
        assert [e.asset_key.to_user_string() for e in events] == ["erp/rates", "silver/rates"]
        assert workspace.value("select rate from silver.rates") == rate
    assert not job.execute_in_process(raise_on_error=False).get_asset_materialization_events()
    assert workspace.invoke("run", "--select", "+rates").exit_code == 0


def test_an_upstream_asset_that_nobody_defines_is_an_error_at_load(workspace):
    mine = dg.Definitions(assets=[dg.AssetSpec(["erp", "rates"])])
    defs = dg.Definitions.merge(mine, declare_rates(workspace, "erp/rate"))
    with pytest.raises(Exception) as raised:
        dg.Definitions.validate_loadable(defs)
    message = f"{raised.value} {raised.value.__cause__}"
    assert "rates.yml line" in message and 'Did you mean "erp/rates"' in message


def test_the_component_loads_from_defs_yaml_with_paths_from_its_folder(workspace):
    declare_sales(workspace)
    assert "AuditProjectComponent" in dir(audit_assets)
    with create_defs_folder_sandbox() as sandbox:
        folder = sandbox.defs_folder_path / "shop"
        folder.mkdir()
        attributes = {"project_dir": str(workspace.project_dir), "data_dir": "d", "prefix": "shop"}
        body = {"type": "audit_assets.AuditProjectComponent", "attributes": attributes}
        (folder / "defs.yaml").write_text(yaml.safe_dump(body))
        with sandbox.load_component_and_build_defs(folder) as (_, defs):
            assert [spec.key.path for spec in defs.resolve_all_asset_specs()] == [
                ["shop", "bronze", "sales"]
            ]
            database = defs.resources["shop_warehouse"].database
            assert database == str(folder.resolve() / "d" / "warehouse.duckdb")
