"""Choosing the engine for a project's target."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from audit_assets.engines.base import Engine
from audit_assets.engines.duckdb import DuckDBEngine
from audit_assets.errors import UsageError
from audit_assets.project.tables import Project
from audit_assets.settings import DataDir


@contextmanager
def open_engine(
    data: DataDir, project: Project, progress: Callable[[str], None] = lambda message: None
) -> Iterator[Engine]:
    """The project's warehouse, with the writer's lock held until the block ends."""
    if project.target.type != "duckdb":
        raise UsageError(f"Targets of type {project.target.type} are not supported.")
    with closing(DuckDBEngine(data, project, progress)) as engine:
        yield engine
