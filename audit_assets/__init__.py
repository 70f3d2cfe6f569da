"""Pipelines that audit every table before publishing it.

Every command imports this module, so each function imports what it needs when it is called.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from audit_assets.errors import (
    AuditAssetsError,
    BlockedError,
    BrokeError,
    DeclarationError,
    UsageError,
)
from audit_assets.settings import Settings

if TYPE_CHECKING:
    from dagster import Definitions
    from pandas import DataFrame

    from audit_assets.monitoring.trust import Trust
    from audit_assets.release.refusals import UntrustedError, UntrustedWarning

__all__ = [
    "AuditAssetsError",
    "BlockedError",
    "BrokeError",
    "DeclarationError",
    "UntrustedError",
    "UntrustedWarning",
    "UsageError",
    "build_definitions",
    "read",
    "status",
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
    from audit_assets.monitoring.trust import assess_trust
    from audit_assets.project.loading import load_project

    settings = Settings.resolve(project_dir, data_dir, target)
    project = load_project(settings.project_dir, settings.target)
    return assess_trust(project, settings.data, datetime.now(UTC))


def build_definitions(
    project_dir: str | Path | None = None,
    data_dir: str | Path | None = None,
    target: str | None = None,
) -> "Definitions":
    """A project's assets, checks, job, schedule, sensors and `warehouse` resource, to merge."""
    from audit_assets.defs.assembly import assemble
    from audit_assets.defs.warehouse import LoadedProject
    from audit_assets.project.loading import load_project

    settings = Settings.resolve(project_dir, data_dir, target)
    return assemble(LoadedProject(settings, load_project(settings.project_dir, settings.target)))


if not TYPE_CHECKING:

    def __getattr__(name: str) -> type[Exception]:
        if name not in ("UntrustedError", "UntrustedWarning"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from audit_assets.release import refusals

        return getattr(refusals, name)
