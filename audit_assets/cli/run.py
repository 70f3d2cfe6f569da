"""`audit-assets run`: one Dagster run, and what came of it."""

import gc
import json
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

import click

from audit_assets.cli.clock import day_option
from audit_assets.cli.options import command, is_debug
from audit_assets.cli.progress import Progress
from audit_assets.cli.summary import RunSummary, print_summary
from audit_assets.demo.files import marker_path, refuse_mixture
from audit_assets.engines.validation import require_translatable
from audit_assets.errors import UsageError
from audit_assets.ingest.landing.files import unread_files
from audit_assets.outcomes import Outcome
from audit_assets.project.loading import load_project
from audit_assets.project.model.tables import Project
from audit_assets.settings import Settings
from audit_assets.state.ownership import require_own_folder

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@command("run")
@click.option(
    "--select",
    "-s",
    multiple=True,
    metavar="ASSETS",
    help="Dagster's selection syntax, or table names.",
)
@click.option("--full-refresh", is_flag=True, help="Rebuild incremental models. Bronze stays.")
@day_option("--from", "from_day", help="Rebuild date partitions from this day.")
@day_option("--to", "to_day", help="Rebuild date partitions up to this day.")
@day_option("--as-of", help="The run's logical day. [default: today]")
@click.option("--fail-fast", is_flag=True, help="Stop at the first table that fails.")
@click.option("--store-failures", is_flag=True, help="Keep the offending rows of warnings too.")
@click.option("--warn-error", is_flag=True, help="Let warnings block.")
@click.option("--start-anew", is_flag=True, help="Go on with a new or older warehouse.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def run(
    settings: Settings, select: Sequence[str], as_json: bool, **given: datetime | bool | None
) -> int:
    """Load new files, then build, audit and publish every table and the release."""
    project = load_project(settings.project_dir, settings.target)
    options = {
        name: value.date().isoformat() if isinstance(value, datetime) else value
        for name, value in given.items()
        if value
    }
    first, last = options.get("from_day"), options.get("to_day")
    if first and last and str(first) > str(last):
        raise UsageError(f"--from {first} is after --to {last}.")
    partitioned = [
        m.key for m in project.models if m.partition_by and m.materialized == "incremental"
    ]
    if (first or last) and not partitioned:
        raise UsageError(
            "--from and --to rebuild date partitions, and no incremental model has partition_by."
        )
    if (first or last) and options.get("full_refresh"):
        raise UsageError("--full-refresh rebuilds every day, so --from and --to cannot go with it.")
    summary = execute(settings, project, dict(options), select)
    if (first or last) and not any(key in summary.outcomes for key in partitioned):
        notice = "--from and --to did nothing: no selected model has date partitions."
        summary = replace(summary, notices=(*summary.notices, notice))
    if as_json:
        click.echo(json.dumps(summary.to_json(), indent=2))
    else:
        print_summary(summary)
    return summary.exit_code


def execute(
    settings: Settings,
    project: Project,
    options: dict[str, object] | None = None,
    select: Sequence[str] = (),
) -> RunSummary:
    started = time.monotonic()
    require_own_folder(project, settings.data)
    refuse_mixture(settings.data, project)
    require_translatable(project)
    outcomes: dict[str, Outcome] = {}
    errors: dict[str, Exception] = {}

    def note(outcome: Outcome, error: Exception | None) -> None:
        outcomes[outcome.table] = outcome
        if error is not None:
            errors[outcome.table] = error
            if is_debug():
                traceback.print_exception(error)

    with Progress() as progress:
        progress("Starting Dagster")
        with _without_collecting():
            from audit_assets.defs.launch import launch
            from audit_assets.defs.warehouse import LoadedProject

        loaded = LoadedProject(settings, project, progress, progress.say, note)
        launched = launch(loaded, {**(options or {}), "debug": is_debug()}, select)
    return RunSummary(
        settings,
        project,
        launched.run_id,
        {key: outcomes.get(key) for key in sorted(launched.selected, key=_place(project))},
        is_misdeclared=any(isinstance(error, UsageError) for error in errors.values()),
        problem="" if launched.succeeded else next(iter(launched.errors), "The run failed."),
        notices=unread_files(settings.data, project),
        is_demo=marker_path(settings.data).exists(),
        seconds=time.monotonic() - started,
    )


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Dagster's modules live as long as the process. Looking through them for garbage, while they
    load, during the run and at exit, takes a fifth of a run that has nothing to do. The ledger
    lives as long, so collections then stay rare."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


def _place(project: Project) -> Callable[[str], int]:
    places = {key: place for place, key in enumerate(project.tables)}
    return lambda key: places.get(key, len(places))
