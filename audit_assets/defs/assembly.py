"""A project as Dagster definitions."""

import dagster as dg

from audit_assets.defs.assets import build_assets
from audit_assets.defs.instance import run_tags
from audit_assets.defs.schedules import build_schedules
from audit_assets.defs.sensors import build_sensors
from audit_assets.defs.warehouse import RESOURCE_KEY, LoadedProject, Warehouse

JOB = "audit_pipeline"


def assemble(site: LoadedProject) -> dg.Definitions:
    """It sets no default executor, so that it merges into another project's definitions."""
    project, assets = site.project, build_assets(site.project)
    job = dg.define_asset_job(
        JOB,
        selection=dg.AssetSelection.assets(*assets),
        description="Load new files, then build, audit and publish every table and the release.",
        # Starting a process for each table would take longer than building it.
        executor_def=dg.in_process_executor,
        run_tags=run_tags(project),
    )
    warehouse = Warehouse(database=str(site.settings.data.warehouse), site=site)
    return dg.Definitions(
        assets=assets,
        jobs=[job],
        schedules=build_schedules(project, job),
        sensors=build_sensors(site.settings, project, job),
        resources={RESOURCE_KEY: warehouse},
    )
