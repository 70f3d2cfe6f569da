"""Reading from Python."""

import warnings
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from audit_assets.project.loading import load_project
from audit_assets.reading.refusals import UntrustedWarning
from audit_assets.settings import Settings
from audit_assets.sql import quote
from audit_assets.watch.trust import Trust, trust

if TYPE_CHECKING:
    from pandas import DataFrame


def trust_now(settings: Settings) -> Trust:
    project = load_project(settings.project_dir, settings.target)
    return trust(project, settings.data, datetime.now(UTC))


def read_table(settings: Settings, table: str, allow_untrusted: bool) -> "DataFrame":
    from audit_assets.reading.query import open_query

    project = load_project(settings.project_dir, settings.target)
    name = ".".join(map(quote, table.replace("/", ".").split(".", 1)))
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
