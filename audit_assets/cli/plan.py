"""`audit-assets plan`: what the next run would do, and what it would change."""

import json
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

import click

from audit_assets.cli.clock import today_in
from audit_assets.cli.options import command, is_debug
from audit_assets.cli.plan_summary import PlanSummary
from audit_assets.cli.progress import Progress
from audit_assets.cli.run_options import (
    read_options,
    report_idle_days,
    require_runnable,
    run_options,
)
from audit_assets.cli.summary import RunSummary
from audit_assets.demo.files import marker_path
from audit_assets.errors import UsageError
from audit_assets.ingest.landing.files import unread_files
from audit_assets.pipeline.plan.planning import make_plan
from audit_assets.pipeline.plan.scratch import open_scratch
from audit_assets.pipeline.runner import list_steps
from audit_assets.project.loading import load_project
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Project
from audit_assets.release.differences.forms import as_markdown, as_text
from audit_assets.settings import Settings


@command("plan")
@run_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"]),
    help="markdown suits a pull request. [default: text]",
)
def plan(
    settings: Settings,
    select: Sequence[str],
    as_json: bool,
    form: str | None,
    **given: datetime | bool | None,
) -> int:
    """Show what `run` would do with these options, and change nothing. It exits as `run` would."""
    if as_json and form not in (None, "json"):
        raise UsageError(f"--json and --format {form} cannot go together.")
    started, data = time.monotonic(), settings.data
    project = load_project(settings.project_dir, settings.target, refresh_dbt=True)
    options = read_options(project, given)
    with open_scratch(data) as scratch:
        require_runnable(project, scratch)
    keys = _select(settings, project, select)
    with Progress() as progress:
        invocation = _make_invocation(project, given, progress.say)
        made = make_plan(project, data, invocation, keys, progress=progress)
    for error in made.errors.values() if is_debug() else ():
        traceback.print_exception(error)
    run = RunSummary(
        settings,
        project,
        run_id="",
        outcomes={key: made.outcomes.get(key) for key in keys},
        is_misdeclared=any(isinstance(error, UsageError) for error in made.errors.values()),
        problem="",
        notices=(*unread_files(data, project), *report_idle_days(project, options, keys)),
        is_demo=marker_path(data).exists(),
        seconds=time.monotonic() - started,
    )
    summary = PlanSummary(made, run)
    if as_json or form == "json":
        click.echo(json.dumps(summary.to_json(), indent=2))
    else:
        write = as_markdown if form == "markdown" else as_text
        click.echo(write(summary.describe()), nl=False)
    return run.exit_code


def _select(settings: Settings, project: Project, select: Sequence[str]) -> list[str]:
    """List the selected tables and the release, in the order of a run."""
    keys = list_steps(project)
    if not select:
        return keys
    # Only a selection needs Dagster, which takes longer to import than a small plan to make.
    from audit_assets.defs.assets import build_assets
    from audit_assets.defs.ownership import Owner
    from audit_assets.defs.selection import select as resolve

    assets = build_assets(Owner(project, settings.data))
    chosen = {".".join(key.path) for key in resolve(select, assets)}
    return [key for key in keys if key in chosen]


def _make_invocation(
    project: Project, given: Mapping[str, datetime | bool | None], log: Callable[[str], None]
) -> Invocation:
    days = {name: value.date() for name, value in given.items() if isinstance(value, datetime)}
    return Invocation(
        days.get("as_of") or today_in(project.timezone),
        days.get("from_day"),
        days.get("to_day"),
        full_refresh=bool(given["full_refresh"]),
        fail_fast=bool(given["fail_fast"]),
        store_failures=bool(given["store_failures"]),
        warn_error=bool(given["warn_error"]),
        start_anew=bool(given["start_anew"]),
        debug=is_debug(),
        log=log,
    )
