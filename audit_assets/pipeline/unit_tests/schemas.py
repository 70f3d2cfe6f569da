"""Works out each table's columns from the declarations and the SQL, with no warehouse."""

from collections.abc import Mapping

from audit_assets.engines.base import Engine
from audit_assets.errors import AuditAssetsError
from audit_assets.pipeline.models.seeds import stage_seed
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import (
    BATCH_COLUMNS,
    Model,
    Project,
    Seed,
    Source,
    WatchedTable,
)
from audit_assets.project.templating.materializations import render_materialization
from audit_assets.project.templating.templates import render_model
from audit_assets.sql.quoting import quote, relation, subquery


class Schemas:
    """Each table that it has worked out stands, empty, on its engine, for others to select from."""

    def __init__(self, engine: Engine, project: Project, invocation: Invocation) -> None:
        self._engine, self._project, self._invocation = engine, project, invocation
        self._columns: dict[str, dict[str, str]] = {}
        self.unknown: dict[str, str] = {}
        """For a table that may have more columns than were found, the reason."""

    def find_columns(self, key: str) -> Mapping[str, str]:
        for other in (*self._project.ancestors(key), key):
            if other not in self._columns:
                self._columns[other] = columns = self._derive(self._project.tables[other])
                if columns:
                    nulls = (f"cast(null as {kind}) as {quote(n)}" for n, kind in columns.items())
                    create_table(self._engine, other, f"select {', '.join(nulls)} where false")
        return self._columns[key]

    def _derive(self, table: Source | Model) -> dict[str, str]:
        declared = {c.name: c.data_type.sql for c in table.columns if c.data_type}
        if isinstance(table, Source):
            return declared | BATCH_COLUMNS
        if isinstance(table, WatchedTable):
            return declared
        if table.language in ("python", "dbt"):
            how = "written in Python" if table.language == "python" else "built by dbt"
            self.unknown[table.key] = f"{table.key} is {how}"
            return declared
        if causes := [self.unknown[key] for key in table.inputs if key in self.unknown]:
            self.unknown[table.key] = causes[0]
        try:
            found = self._engine.describe(self._select(table))
        except AuditAssetsError as error:
            failure = f"{table.origin.file} does not run on empty tables ({error})"
            self.unknown.setdefault(table.key, failure)
            return declared
        # A pivot has more columns once it has rows.
        selected = {name.lower() for name in found}
        return found | {n: kind for n, kind in declared.items() if n.lower() not in selected}

    def _select(self, model: Model) -> str:
        project, invocation = self._project, self._invocation
        if isinstance(model, Seed):
            return stage_seed(self._engine, model, project.timezone)[0]
        compiled = render_model(project, model, invocation)
        rows, model = subquery(compiled.sql), compiled.model
        if model.materialized not in project.materializations:
            return rows
        columns = tuple(self._engine.describe(rows))
        return subquery(render_materialization(project, model, invocation, rows, None, columns))


def create_table(engine: Engine, key: str, select: str) -> None:
    """Put a table under its own name on an engine in memory, where SQL finds it as in a run."""
    engine.rows(f"create schema if not exists {quote(key.partition('.')[0])}")
    engine.rows(f"create or replace table {relation(key)} as {select}")
