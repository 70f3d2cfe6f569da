"""Runs the job in this process, as a Dagster run that the UI shows like any other."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg
from filelock import FileLock

from audit_assets.defs.cancellation import STARTED_BY_TAG
from audit_assets.defs.instance import prepare_home, prune_runs
from audit_assets.defs.internals import CannotDeleteRunsError, open_instance
from audit_assets.defs.ownership import JOB
from audit_assets.defs.pipeline import define_pipeline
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
    """Run the selected assets, or all, in the data folder's own Dagster instance."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    definitions = define_pipeline(loaded)
    keys = select(selection, _list_assets(definitions)) if selection else None
    data = loaded.settings.data
    data.state.mkdir(parents=True, exist_ok=True)
    # Two processes that create Dagster's SQLite tables at once trip over each other.
    with FileLock(data.state / "dagster.lock"):
        instance = open_instance(prepare_home(data))
    with instance:
        result = _execute(instance, loaded, definitions, options, keys)
        with suppress(CannotDeleteRunsError):
            prune_runs(instance, loaded.owner, utc_now())
    return result


def launch_within(
    context: dg.OpExecutionContext, loaded: LoadedProject, options: Mapping[str, object]
) -> LaunchResult:
    """Run all assets from within another run, whose process and place in the queue it shares."""
    tags = {STARTED_BY_TAG: context.run.run_id}
    return _execute(context.instance, loaded, define_pipeline(loaded), options, None, tags)


def _list_assets(definitions: dg.Definitions) -> list[dg.AssetsDefinition]:
    return [a for a in definitions.assets or () if isinstance(a, dg.AssetsDefinition)]


def _execute(
    instance: dg.DagsterInstance,
    loaded: LoadedProject,
    definitions: dg.Definitions,
    options: Mapping[str, object],
    keys: Sequence[dg.AssetKey] | None,
    tags: Mapping[str, str] | None = None,
) -> LaunchResult:
    """`options` is the warehouse resource's config."""
    level = "DEBUG" if options.get("debug") else "CRITICAL"
    result = definitions.resolve_job_def(loaded.names.qualify(JOB)).execute_in_process(
        run_config={
            "resources": {loaded.names.qualify(RESOURCE_KEY): {"config": options}},
            "loggers": {"console": {"config": {"log_level": level}}},
        },
        instance=instance,
        asset_selection=keys,
        tags=tags,
        raise_on_error=False,
    )
    selected = keys or [key for asset in _list_assets(definitions) for key in asset.keys]
    failures = [getattr(event.event_specific_data, "error", None) for event in result.all_events]
    return LaunchResult(
        result.run_id,
        tuple(".".join(key.path) for key in selected),
        result.success,
        tuple((error.cause or error).message.strip() for error in failures if error),
    )
