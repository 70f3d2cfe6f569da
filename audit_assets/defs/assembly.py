"""Builds a project's Dagster definitions."""

import dagster as dg

from audit_assets.defs.pipeline import define_pipeline
from audit_assets.defs.recovery import build_recovery_jobs
from audit_assets.defs.schedules import build_schedules
from audit_assets.defs.sensors import build_sensors
from audit_assets.defs.warehouse import LoadedProject


def assemble(loaded: LoadedProject, *, is_merged: bool = False) -> dg.Definitions:
    """Build the definitions. They set no default executor, so that they merge with others.

    `is_merged` says that they will be, so that the job can include the user's upstream assets.
    """
    pipeline = define_pipeline(loaded, is_merged=is_merged)
    (job,) = pipeline.jobs or ()
    operating = dg.Definitions(
        jobs=build_recovery_jobs(loaded),
        schedules=build_schedules(loaded.owner, job),
        sensors=build_sensors(loaded.settings, loaded.project, job, loaded.names),
    )
    return dg.Definitions.merge(pipeline, operating)
