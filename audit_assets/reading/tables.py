"""Reading from Python."""

import warnings
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from audit_assets.project.loading import load_project
from audit_assets.project.tables import Project
from audit_assets.reading.refusals import UntrustedWarning
from audit_assets.settings import DataDir, Settings
from audit_assets.sql import quote
from audit_assets.watch.manifest import current_release
from audit_assets.watch.trust import Trust, trust

if TYPE_CHECKING:
    from pandas import DataFrame


def trust_now(settings: Settings) -> Trust:
    project = load_project(settings.project_dir, settings.target)
    return trust(project, settings.data, datetime.now(UTC))


def read_table(settings: Settings, table: str, allow_untrusted: bool) -> "DataFrame":
    project = load_project(settings.project_dir, settings.target)
    key = table.replace("/", ".")
    if (frame := _trusted_and_released(settings.data, project, key)) is not None:
        return frame

    from audit_assets.reading.query import open_query

    name = ".".join(map(quote, key.split(".", 1)))
    with open_query(
        settings.data,
        project,
        f"select * from {name}",
        datetime.now(UTC),
        allow_untrusted=allow_untrusted,
        option="allow_untrusted=True",
    ) as answer:
        from audit_assets.engines.frames import to_frame

        for doubt in answer.doubts:
            warnings.warn(doubt, UntrustedWarning, stacklevel=3)
        return to_frame(answer.connection, f"from {answer.view}")


def _trusted_and_released(data: DataDir, project: Project, name: str) -> "DataFrame | None":
    """The usual read, without DuckDB. Every refusal and warning is left to the query."""
    keys = [key for key, table in project.tables.items() if name in (key, table.name)]
    if keys not in ([model.key] for model in project.released):
        return None
    if not trust(project, data, datetime.now(UTC)).tables[keys[0]].trusted:
        return None
    release = current_release(data)
    if release is None or keys[0] not in release.tables:
        return None

    from audit_assets.reading.plain import plain_frame

    return plain_frame(release.tables[keys[0]], project.timezone)
