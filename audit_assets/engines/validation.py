"""Finds what a server target would refuse, with no connection to it."""

from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import TYPE_CHECKING

from audit_assets.errors import AuditAssetsError, DeclarationError, Origin, Problem, QueryError
from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.model.rules import Expression, Reconciles, SqlCheck
from audit_assets.project.model.tables import BATCH_COLUMNS, Model, Project, Source, WatchedTable
from audit_assets.project.templating.templates import render_model, render_snippet
from audit_assets.sql.quoting import relation, subquery

if TYPE_CHECKING:
    from audit_assets.engines.translation.translator import Translator


def require_translatable(project: Project) -> None:
    """Refuse SQL that the target could not run as DuckDB would."""
    if problems := find_untranslatable(project):
        raise DeclarationError(problems)


def find_untranslatable(project: Project) -> list[Problem]:
    """Return the first refused construct of each model and of each rule.

    A Python model's columns are not known before it runs, so SQL that reads one is checked here
    only for functions that the target lacks. The rest of it is checked when it runs.
    """
    kind = project.target.type
    if kind == "duckdb":
        return []
    from audit_assets.engines.translation.refusal import UntranslatableError
    from audit_assets.engines.translation.schema_mirror import Stored
    from audit_assets.engines.translation.translator import Translator

    module = import_module(f"audit_assets.engines.{kind}.dialect.definition")
    dialect = getattr(module, f"{kind.title()}Dialect")()
    known: dict[str, Stored] = {}
    problems = []
    invocation = Invocation(datetime.now(UTC).date(), which="validate", log=lambda message: None)
    with closing(Translator(dialect, lambda *name: known.get(".".join(name)))) as translator:
        for table in project.tables.values():
            try:
                if columns := _find_columns(translator, project, table, invocation):
                    known[table.key.lower()] = Stored(relation(table.key), columns)
                for name in (table.layer, table.name):
                    translator.require_short(name)
                translator.require_storable(columns)
                for column_type in columns.values():
                    dialect.spelling(column_type)
            except UntranslatableError as error:
                problems.append(Problem(table.origin, str(error)))
            for origin, select in _render_selects(project, table, invocation):
                try:
                    translator.check(select)
                except UntranslatableError as error:
                    problems.append(Problem(origin, str(error)))
    return list(dict.fromkeys(problems))


def _find_columns(
    translator: "Translator", project: Project, table: Source | Model, invocation: Invocation
) -> dict[str, str]:
    if isinstance(table, Source | WatchedTable):
        declared = {c.name: c.data_type.sql for c in table.columns if c.data_type}
        return declared | (BATCH_COLUMNS if isinstance(table, Source) else {})
    if table.language == "sql":
        with suppress(QueryError):  # what DuckDB rejects is not a matter of translation
            rows = subquery(render_model(project, table, invocation).sql)
            return dict(translator.describe(f"select * from {rows} as built"))
    return {}


def _render_selects(
    project: Project, table: Source | Model, invocation: Invocation
) -> Iterator[tuple[Origin, str]]:
    if isinstance(table, Model) and table.language == "sql":
        selects = [render_model(project, table, invocation).sql]
        if table.materialized == "incremental":
            with suppress(AuditAssetsError):  # loading reports a template's own mistakes
                later = render_model(project, table, invocation, Bindings(is_incremental=True))
                selects += [later.sql, later.affected_keys or ""]
        for select in dict.fromkeys(filter(None, selects)):
            yield table.origin, subquery(select)[1:-1]

    def over(key: str, template: str) -> str:
        value = render_snippet(project, table, template, invocation)
        return f"select (\n{value}\n) as value from {relation(key)} as audited"

    for rule in table.rules:
        if rule.where:
            yield rule.origin, over(table.key, rule.where)
        match rule.test:
            case Expression(expression):
                yield rule.origin, over(table.key, expression)
            case Reconciles(to, measures):
                for measure in measures:
                    yield rule.origin, over(table.key, measure.here)
                    yield rule.origin, over(to, measure.there)
            case SqlCheck(sql):
                yield rule.origin, subquery(render_snippet(project, table, sql, invocation))[1:-1]
