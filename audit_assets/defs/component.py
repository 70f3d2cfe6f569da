"""A project as a Dagster Component."""

from pathlib import Path

import dagster as dg
from pydantic import Field

import audit_assets


class AuditProjectComponent(dg.Component, dg.Model, dg.Resolvable):
    """An audit-assets project: its assets, checks, job, schedule and sensors.

    Relative paths start at the folder of `defs.yaml`.
    """

    project_dir: str = Field(description="The folder with audit_project.yml.")
    data_dir: str | None = Field(
        default=None,
        description="Landing files and state. Default: AUDIT_ASSETS_DATA_DIR, or ./data.",
    )
    target: str | None = Field(default=None, description="Where to build. Default: DuckDB.")
    prefix: str | None = Field(default=None, description="Put every Dagster name under this one.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        project_dir, data_dir = (
            None if path is None else context.path / Path(path).expanduser()
            for path in (self.project_dir, self.data_dir)
        )
        return audit_assets.build_definitions(
            project_dir, data_dir, self.target, prefix=self.prefix
        )
