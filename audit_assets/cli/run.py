"""`audit-assets run`: one Dagster run, and what came of it."""

import gc
import json
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

import click

from audit_assets.cli.options import command, is_debug
from audit_assets.cli.progress import Progress
from audit_assets.cli.run_options import (
    read_options,
    report_idle_days,
    require_runnable,
    run_options,
)
from audit_assets.cli.start_up import importing
from audit_assets.cli.summary import RunSummary, print_summary
from audit_assets.demo.files import marker_path
from audit_assets.errors import UsageError
from audit_assets.ingest.landing.files import hashing_ahead, unread_files
from audit_assets.outcomes import Outcome
from audit_assets.project.loading import load_project
from audit_assets.project.model.tables import Project
from audit_assets.settings import Settings

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""The ledger lives as long as the run, so looking for garbage more often would find little."""


@command("run")
@run_options
def run(
    settings: Settings, select: Sequence[str], as_json: bool, **given: datetime | bool | None
) -> int:
    """Load new files, then build, audit and publish every table and the release."""
    project = load_project(settings.project_dir, settings.target, refresh_dbt=True)
    options = read_options(project, given)
    summary = execute(settings, project, options, select)
    idle = report_idle_days(project, options, summary.outcomes)
    summary = replace(summary, notices=(*summary.notices, *idle))
    first, last = options.get("from_day"), options.get("to_day")
    if (first or last) and not idle:
        summary = replace(summary, days=f"{first or 'the start'} to {last or 'the end'}")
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
    require_runnable(project, settings.data)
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
        with importing(), hashing_ahead(settings.data, () if select else project.sources):
            from audit_assets.defs.launch import launch
            from audit_assets.defs.warehouse import LoadedProject

        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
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


def _place(project: Project) -> Callable[[str], int]:
    places = {key: place for place, key in enumerate(project.tables)}
    return lambda key: places.get(key, len(places))
