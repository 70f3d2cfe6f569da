"""Lets runs go first. On DuckDB a reader's open file shuts a run out, as a run's does a reader."""

import time

from audit_assets.engines.duckdb.lock import WriterLock
from audit_assets.errors import BrokeError
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir

PATIENCE_SECONDS = 2
POLL_SECONDS = 0.1
RUN_GOES_FIRST = (
    "A run or a plan has the warehouse, and goes first. Ask again when it has ended. Released "
    "tables can be read meanwhile."
)


def require_no_run(project: Project, data: DataDir, patience: float = PATIENCE_SECONDS) -> None:
    give_up = time.monotonic() + patience
    while project.target.type == "duckdb" and WriterLock(data).is_held():
        if time.monotonic() >= give_up:
            raise BrokeError(RUN_GOES_FIRST)
        time.sleep(POLL_SECONDS)
