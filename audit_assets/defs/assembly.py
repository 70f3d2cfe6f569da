"""Builds a project's Dagster definitions."""

import dagster as dg

from audit_assets.defs.assets import build_assets
from audit_assets.defs.ownership import JOB, Owner, build_run_tags
from audit_assets.defs.schedules import build_schedules
from audit_assets.defs.sensors import build_sensors
from audit_assets.defs.upstream import select_job
from audit_assets.defs.warehouse import RESOURCE_KEY, LoadedProject, Warehouse


def assemble(loaded: LoadedProject, *, is_merged: bool = False) -> dg.Definitions:
    """Build the definitions. They set no default executor, so that they merge with others.

    `is_merged` says that they will be, so that the job can include the user's upstream assets.
    """
    project, names = loaded.project, loaded.names
    owner = Owner(project, loaded.settings.data, names=names)
    assets = build_assets(owner)
    job = dg.define_asset_job(
        names.qualify(JOB),
        selection=select_job(project, assets) if is_merged else dg.AssetSelection.assets(*assets),
        description="Load new files, then build, audit and publish every table and the release.",
        # Starting a process for each table would take longer than building it.
        executor_def=dg.in_process_executor,
        run_tags=build_run_tags(project),
    )
    warehouse = Warehouse(database=str(loaded.settings.data.warehouse), site=loaded)
    return dg.Definitions(
        assets=assets,
        jobs=[job],
        schedules=build_schedules(owner, job),
        sensors=build_sensors(loaded.settings, project, job, names),
        resources={names.qualify(RESOURCE_KEY): warehouse},
    )
