"""Runs the job in this process, as a Dagster run that the UI shows like any other."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg
from filelock import FileLock

from audit_assets.defs.assembly import assemble
from audit_assets.defs.instance import prepare_home, prune_runs
from audit_assets.defs.internals import CannotDeleteRunsError, open_instance
from audit_assets.defs.ownership import JOB, Owner
from audit_assets.defs.selection import select
from audit_assets.defs.warehouse import RESOURCE_KEY, LoadedProject
from audit_assets.pipeline.runner import utc_now


@dataclass(frozen=True)
class LaunchResult:
    run_id: str
    selected: tuple[str, ...]
    succeeded: bool
    errors: tuple[str, ...]
    """Dagster's error message for each step that failed."""


def launch(
    loaded: LoadedProject, options: Mapping[str, object], selection: Sequence[str]
) -> LaunchResult:
    """Run the selected assets, or all. `options` is the warehouse resource's config."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    definitions = assemble(loaded)
    assets = [a for a in definitions.assets or () if isinstance(a, dg.AssetsDefinition)]
    keys = select(selection, assets) if selection else None
    data = loaded.settings.data
    data.state.mkdir(parents=True, exist_ok=True)
    # Two processes that create Dagster's SQLite tables at once trip over each other.
    with FileLock(data.state / "dagster.lock"):
        instance = open_instance(prepare_home(data))
    with instance:
        result = definitions.resolve_job_def(JOB).execute_in_process(
            run_config={
                "resources": {
                    RESOURCE_KEY: {"config": {"database": str(data.warehouse), **options}}
                },
                "loggers": {
                    "console": {
                        "config": {"log_level": "DEBUG" if options.get("debug") else "CRITICAL"}
                    }
                },
            },
            instance=instance,
            asset_selection=keys,
            raise_on_error=False,
        )
        with suppress(CannotDeleteRunsError):
            prune_runs(instance, Owner(loaded.project, data), utc_now())
    failures = [getattr(event.event_specific_data, "error", None) for event in result.all_events]
    return LaunchResult(
        result.run_id,
        tuple(".".join(key.path) for key in keys or [k for asset in assets for k in asset.keys]),
        result.success,
        tuple((error.cause or error).message.strip() for error in failures if error),
    )
