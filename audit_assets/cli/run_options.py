"""The options that `run` and `plan` share, and the refusals that come before either starts."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any, TypeVar

import click

from audit_assets.cli.clock import day_option
from audit_assets.demo.files import refuse_mixture
from audit_assets.engines.validation import require_translatable
from audit_assets.errors import UsageError
from audit_assets.pipeline.operations.rebuild import list_partitioned, require_rebuildable
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.state.ownership import require_own_folder

_Command = TypeVar("_Command", bound=Callable[..., Any])
_OPTIONS = (
    click.option(
        "--select",
        "-s",
        multiple=True,
        metavar="ASSETS",
        help="Dagster's selection syntax, or table names.",
    ),
    click.option("--full-refresh", is_flag=True, help="Rebuild incremental models. Bronze stays."),
    day_option("--from", "from_day", help="Rebuild date partitions from this day."),
    day_option("--to", "to_day", help="Rebuild date partitions up to this day."),
    day_option("--as-of", help="The run's logical day. [default: today]"),
    click.option("--fail-fast", is_flag=True, help="Stop at the first table that fails."),
    click.option("--store-failures", is_flag=True, help="Keep the offending rows of warnings too."),
    click.option("--warn-error", is_flag=True, help="Let warnings block."),
    click.option("--start-anew", is_flag=True, help="Go on with a new or older warehouse."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)


def run_options(function: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def read_options(
    project: Project, given: Mapping[str, datetime | bool | None]
) -> dict[str, object]:
    """Give the options that were set, as the config of Dagster's warehouse resource."""
    options: dict[str, object] = {
        name: value.date().isoformat() if isinstance(value, datetime) else value
        for name, value in given.items()
        if value
    }
    first, last = (given.get(name) for name in ("from_day", "to_day"))
    days = [day.date() if isinstance(day, datetime) else None for day in (first, last)]
    names = ("--from", "--to", "--full-refresh")
    require_rebuildable(project, days[0], days[1], bool(given.get("full_refresh")), names)
    return options


def report_idle_days(
    project: Project, options: Mapping[str, object], selected: Collection[str]
) -> tuple[str, ...]:
    has_days = "from_day" in options or "to_day" in options
    if has_days and not any(key in selected for key in list_partitioned(project)):
        return ("--from and --to did nothing: no selected model has date partitions.",)
    return ()


def require_runnable(project: Project, data: DataDir) -> None:
    if project.dbt and not project.tables:
        raise UsageError(
            f"There is nothing to run: dbt builds no table of this project, on the adapter "
            f"{project.dbt.manifest.adapter}. `audit-assets validate` says what to do."
        )
    require_own_folder(project, data)
    refuse_mixture(data, project)
    require_translatable(project)
