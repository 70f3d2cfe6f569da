"""The Dagster code location. AUDIT_ASSETS_PROJECT and its kin say which project it shows."""

import os

import dagster as dg

from audit_assets.defs.assembly import assemble
from audit_assets.defs.warehouse import LoadedProject
from audit_assets.project.loading import load_project
from audit_assets.settings import WORKING_DIR, Settings

if WORKING_DIR in os.environ:
    os.chdir(os.environ[WORKING_DIR])
_settings = Settings.resolve()
_project = load_project(_settings.project_dir, _settings.target, refresh_dbt=True)
_loaded = LoadedProject(_settings, _project)

defs = dg.Definitions.merge(assemble(_loaded), dg.Definitions(executor=dg.in_process_executor))
