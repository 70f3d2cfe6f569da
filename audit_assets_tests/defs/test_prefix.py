"""Several projects, and a user's own names, in one code location."""

import dagster as dg
import pytest

import audit_assets
from audit_assets_tests.sales import declare_latest_sales, declare_sales, land_sales, sale


def define(workspace, prefix):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    workspace.edit("audit_project.yml", "name: shop", "name: shop\nrun_on_arrival: true")
    land_sales(workspace, 1, sale("a"))
    return audit_assets.build_definitions(workspace.project_dir, workspace.data.root, prefix=prefix)


@pytest.mark.slow
def test_two_projects_and_a_users_warehouse_resource_share_a_code_location(new_workspace):
    north, south = new_workspace(), new_workspace()
    mine = dg.Definitions(resources={"warehouse": object()})
    defs = dg.Definitions.merge(mine, define(north, "north"), define(south, "south"))
    dg.Definitions.validate_loadable(defs)
    names = [part.name for part in (*defs.jobs, *defs.schedules, *defs.sensors)]
    assert len(names) == 18 and all(name.startswith(("north_", "south_")) for name in names)

    with dg.DagsterInstance.ephemeral() as instance:
        result = defs.resolve_job_def("north_audit_pipeline").execute_in_process(instance=instance)
        built = {e.asset_key.to_user_string() for e in result.get_asset_materialization_events()}
        assert built == {"north/bronze/sales", "north/silver/latest_sales"}
        assert {e.asset_key.path[0] for e in result.get_asset_check_evaluations()} == {"north"}
        assert not south.data.warehouse.exists()

        north.data.warehouse.unlink()
        sensor = defs.resolve_sensor_def("north_missing_materializations")
        sensor(dg.build_sensor_context(instance=instance))
        check = dg.AssetCheckKey(dg.AssetKey(["north", "bronze", "sales"]), "fresh")
        assert not instance.get_latest_asset_check_evaluation_record(check).evaluation.passed


@pytest.mark.parametrize("prefix", ["", "my shop", "são", "a/b", "1st"])
def test_a_prefix_that_dagster_would_refuse_is_named(prefix):
    with pytest.raises(audit_assets.UsageError, match=f'prefix is "{prefix}"'):
        audit_assets.build_definitions(prefix=prefix)
