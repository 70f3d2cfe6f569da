"""Builds a project's assets, the job that runs them, and their resource."""

import dagster as dg

from audit_assets.defs.assets import build_assets
from audit_assets.defs.ownership import JOB, build_run_tags
from audit_assets.defs.upstream import select_job
from audit_assets.defs.warehouse import RESOURCE_KEY, LoadedProject, Warehouse


def define_pipeline(loaded: LoadedProject, *, is_merged: bool = False) -> dg.Definitions:
    """With `is_merged`, the job includes the user's assets that the tables name as upstream."""
    project, names = loaded.project, loaded.names
    assets = build_assets(loaded.owner)
    job = dg.define_asset_job(
        names.qualify(JOB),
        selection=select_job(project, assets) if is_merged else dg.AssetSelection.assets(*assets),
        description="Load new files, then build, audit and publish every table and the release.",
        # Starting a process for each table would take longer than building it.
        executor_def=dg.in_process_executor,
        run_tags=build_run_tags(project),
    )
    warehouse = Warehouse(database=str(loaded.settings.data.warehouse), site=loaded)
    resources = {names.qualify(RESOURCE_KEY): warehouse}
    return dg.Definitions(assets=assets, jobs=[job], resources=resources)
