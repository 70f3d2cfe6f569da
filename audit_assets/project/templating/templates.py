"""Renders models, and the snippets in checks, for one invocation."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.model.rules import Expression, Reconciles, Rule, SqlCheck
from audit_assets.project.model.tables import Model, Project, Table
from audit_assets.project.problems import MistakeError, collect_problems
from audit_assets.project.templating.compiler import compile_template, has_jinja
from audit_assets.project.templating.config_access import table_after_sets
from audit_assets.project.templating.scope import ProjectInfo, Scope
from audit_assets.project.validation.consistency import find_strategy_problem

FULL_BUILD = Bindings()


@dataclass(frozen=True)
class Compiled:
    sql: str
    affected_keys: str | None
    """A select of the key values to rebuild: `partition_by`, else the columns of `unique_key`."""
    model: Model
    """A copy of the model after this invocation's `config.set` calls."""


def render_model(
    project: Project, model: Model, invocation: Invocation, bindings: Bindings = FULL_BUILD
) -> Compiled:
    """Render a model's SQL. A Python model or a seed has none, and gives an empty text."""
    if model.language != "sql":
        return Compiled("", None, model)
    with collect_problems(model.origin):
        scope = Scope(ProjectInfo.of(project), model, invocation, bindings)
        sql = compile_template(model.code, model.origin.file).render(scope.names())
        after = table_after_sets(scope.config)
        assert isinstance(after, Model)
        if problem := find_strategy_problem(after):
            raise MistakeError(f"After config.set(): {problem}")
    return Compiled(sql.strip(), scope.usage.affected_keys, after)


def render_snippet(
    project: Project,
    table: Table,
    text: str,
    invocation: Invocation,
    bindings: Bindings = FULL_BUILD,
) -> str:
    """Render a rule's expression, `where` or measure, or an SQL check."""
    if not has_jinja(text):
        return text
    rule = next((rule for rule in table.rules if text in list_snippets(rule)), None)
    origin = rule.origin if rule else table.origin
    is_file = rule is not None and isinstance(rule.test, SqlCheck)
    with collect_problems(origin):
        scope = Scope(ProjectInfo.of(project), table, invocation, bindings)
        return compile_template(text, origin.file if is_file else "").render(scope.names())


def render_advice(
    project: Project, table: Table, invocation: Invocation, text: str, values: Sequence[str]
) -> str:
    with collect_problems(table.origin):
        scope = Scope(ProjectInfo.of(project), table, invocation, FULL_BUILD)
        return compile_template(text, "").render(scope.names() | {"values": values}).strip()


def list_snippets(rule: Rule) -> list[str]:
    """List the templates in a rule."""
    found = [rule.where] if rule.where else []
    match rule.test:
        case Expression(expression=text) | SqlCheck(sql=text):
            found.append(text)
        case Reconciles(measures=measures):
            found += [text for measure in measures for text in (measure.here, measure.there)]
    return found
