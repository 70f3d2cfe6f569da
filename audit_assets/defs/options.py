"""What the Launchpad offers for a run, and the refusal of a mistake before the run exists.

Dagster marks every asset of a failed run as failed. It applies config mappings while it plans a
run, so a mistake that a mapping refuses changes no asset's state.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any

import dagster as dg

from audit_assets.errors import UsageError
from audit_assets.pipeline.operations.rebuild import require_rebuildable
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir

_DAYS = ("as_of", "from_day", "to_day")
_FIXED = ("database", "connection_config")


@contextmanager
def refuse_launch() -> Iterator[None]:
    """Dagster shows an error of its own as it is, and buries any other under a second one."""
    try:
        yield
    except UsageError as refusal:
        raise dg.DagsterInvalidInvocationError(f"{refusal} Nothing was launched.") from None


def parse_day(name: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text.strip()) if text else None
    except ValueError:
        raise UsageError(f'{name} is "{text}", which is not a day such as 2026-03-01.') from None


def build_launch_schema(fields: Mapping[str, dg.Field]) -> dict[str, dg.Field]:
    """The Launchpad starts with the fields that have a default, and with no other."""
    schema = dict(fields)
    for name in _DAYS:
        described = fields[name].description
        schema[name] = dg.Field(fields[name].config_type, default_value="", description=described)
    for name in _FIXED:
        described = "It cannot be changed for one run."
        schema[name] = dg.Field(fields[name].config_type, is_required=False, description=described)
    return schema


def check_options(project: Project, data: DataDir, given: Mapping[str, Any]) -> dict[str, Any]:
    """Give the warehouse resource's config, unless the options make no sense."""
    options = {"database": str(data.warehouse), **given}
    if options["database"] != str(data.warehouse) or options.get("connection_config"):
        raise UsageError(
            "database and connection_config cannot be changed for one run. Set "
            "AUDIT_ASSETS_DATA_DIR, or memory_limit and threads in audit_project.yml."
        )
    days = {name: parse_day(name, options.get(name)) for name in _DAYS}
    names = ("from_day", "to_day", "full_refresh")
    require_rebuildable(project, days["from_day"], days["to_day"], options["full_refresh"], names)
    return options | {name: day and day.isoformat() for name, day in days.items()}
