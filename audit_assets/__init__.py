"""Pipelines that audit every table before publishing it.

Every command imports this module, so each function imports what it needs when it is called.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from audit_assets.errors import (
    AuditAssetsError,
    BlockedError,
    BrokeError,
    DeclarationError,
    UsageError,
)
from audit_assets.settings import Settings

if TYPE_CHECKING:
    from dagster import AssetsDefinition, Definitions
    from pandas import DataFrame

    from audit_assets.defs.component import AuditProjectComponent
    from audit_assets.monitoring.trust import Trust
    from audit_assets.release.refusals import UntrustedError, UntrustedWarning

__all__ = [
    "AuditAssetsError",
    "AuditProjectComponent",
    "BlockedError",
    "BrokeError",
    "DeclarationError",
    "UntrustedError",
    "UntrustedWarning",
    "UsageError",
    "audited_asset",
    "build_definitions",
    "read",
    "status",
    "watch_assets",
]


def read(
    table: str,
    *,
    allow_untrusted: bool = False,
    project_dir: str | Path | None = None,
    data_dir: str | Path | None = None,
    target: str | None = None,
) -> "DataFrame":
    """A table, such as `gold.fact_orders`, with no value changed on the way.

    Raises `UntrustedError` if it is stale, blocked or built on one that is. With
    `allow_untrusted` it gives the last good version, and an `UntrustedWarning`.
    """
    from audit_assets.release.read import read_table

    return read_table(Settings.resolve(project_dir, data_dir, target), table, allow_untrusted)


def status(
    *,
    project_dir: str | Path | None = None,
    data_dir: str | Path | None = None,
    target: str | None = None,
) -> "Trust":
    """Whether each table can be trusted now: `.trusted`, `.tables[name].state`, `.to_json()`."""
    from audit_assets.monitoring.trust import assess_all, list_monitored

    settings = Settings.resolve(project_dir, data_dir, target)
    return assess_all(list_monitored(settings), settings.data, datetime.now(UTC))


def build_definitions(
    project_dir: str | Path | None = None,
    data_dir: str | Path | None = None,
    target: str | None = None,
    *,
    prefix: str | None = None,
) -> "Definitions":
    """A project's assets, checks, job, schedule, sensors and `warehouse` resource, to merge.

    With `prefix="shop"` they are named `shop/gold/fact_orders`, `shop_warehouse` and so on.
    """
    from audit_assets.defs.assembly import assemble
    from audit_assets.defs.names import Names
    from audit_assets.defs.warehouse import LoadedProject
    from audit_assets.project.loading import load_project

    settings = Settings.resolve(project_dir, data_dir, target)
    project = load_project(settings.project_dir, settings.target, refresh_dbt=True)
    return assemble(LoadedProject(settings, project, names=Names(prefix)), is_merged=True)


def audited_asset(
    function: Callable[..., Any] | None = None,
    *,
    unique_key: str | Sequence[str] | None = None,
    no_grain: str | None = None,
    allow_empty: str | None = None,
    freshness: dict[str, Any] | None = None,
    columns: Sequence[dict[str, Any]] | None = None,
    data_tests: Sequence[Any] | None = None,
    history: dict[str, Any] | None = None,
    event_time: str | Sequence[str] | None = None,
    timezone: str | None = None,
    data_dir: str | Path | None = None,
    **asset_arguments: Any,
) -> Callable[[Callable[..., Any]], "AssetsDefinition"]:
    """`@asset` with the gate: the frame is audited, and on a failure nothing is written.

    The rules are written as in a project's YAML. Every other argument is passed to `@asset`.
    """
    from audit_assets.defs.audited import define_audited_asset

    rules = {
        "unique_key": unique_key,
        "no_grain": no_grain,
        "allow_empty": allow_empty,
        "freshness": freshness,
        "columns": columns,
        "data_tests": data_tests,
        "history": history,
        "event_time": event_time,
        "timezone": timezone,
    }

    def decorate(function: Callable[..., Any]) -> "AssetsDefinition":
        return define_audited_asset(function, rules, data_dir, asset_arguments)

    if function is not None:
        raise UsageError(
            "audited_asset needs its rules: write @audited_asset(unique_key=..., freshness=...)."
        )
    return decorate


def watch_assets(
    defs: "Definitions",
    *,
    deadline: str | dict[str, str] | None = None,
    timezone: str = "UTC",
    run_deadline: str = "30m",
    selection: Any = None,
    data_dir: str | Path | None = None,
) -> "Definitions":
    """A sensor, to merge, that alerts when your assets are late, fail, hang or fail a check.

    `deadline` is a cron expression, for the assets that have no `FreshnessPolicy` of their own.
    `status` and the watchdog then know the assets too.
    """
    from audit_assets.defs.watch import build_watch

    arguments = {"deadline": deadline, "timezone": timezone, "run_deadline": run_deadline}
    return build_watch(defs, selection, arguments, data_dir)


_IMPORTED_ON_USE = {
    "AuditProjectComponent": "defs.component",
    "UntrustedError": "release.refusals",
    "UntrustedWarning": "release.refusals",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)

    def __dir__() -> list[str]:
        """`dg list components` finds the component here."""
        return [*globals(), *_IMPORTED_ON_USE]
