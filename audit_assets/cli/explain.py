"""`audit-assets explain`: a table's config and where it came from, its SQL and its checks."""

import json
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from textwrap import indent

import click

from audit_assets.checks.catalog import describe, describe_checks, get_check_name
from audit_assets.checks.history.daily import infer_past_roles
from audit_assets.checks.history.model_past import read_model_past
from audit_assets.checks.history.past import Past
from audit_assets.checks.history.source_past import read_source_past
from audit_assets.cli.clock import day_option, today_in
from audit_assets.cli.options import command, is_debug
from audit_assets.errors import AuditAssetsError
from audit_assets.pipeline.operations.tables import find_tables
from audit_assets.project.loading import load_project
from audit_assets.project.model.exemptions import describe_reasons, describe_waivers
from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.model.rules import Rule, Threshold
from audit_assets.project.model.tables import Model, Project, Setting, Source, WatchedTable
from audit_assets.project.templating.templates import render_model
from audit_assets.settings import Settings
from audit_assets.state.ledger import Ledger, TableState, read_ledger

_WIDEST_VALUE = 48


@command("explain")
@click.argument("table")
@day_option("--as-of", help="Compile for this logical date. [default: today]")
@click.option("--full-refresh", is_flag=True, help="Compile as a run with this flag would.")
def explain(settings: Settings, table: str, as_of: datetime | None, full_refresh: bool) -> None:
    """Show each config value of TABLE and where it came from, its SQL, and its checks."""
    project = load_project(settings.project_dir, settings.target)
    today = today_in(project.timezone)
    invocation = Invocation(
        as_of.date() if as_of else today,
        full_refresh=full_refresh,
        debug=is_debug(),
        which="explain",
        log=lambda message: click.echo(message, err=True),
    )
    tables = [project.tables[key] for key in find_tables(project, table)]
    ledger = _read_ledger(settings, project) if any(t.history.enabled for t in tables) else None
    pages = ("\n".join(_format_table(project, t, invocation, today, ledger)) for t in tables)
    click.echo("\n\n".join(pages))


def _format_table(
    project: Project,
    table: Source | Model,
    invocation: Invocation,
    today: date,
    ledger: Ledger | None,
) -> Iterator[str]:
    yield f"{click.style(table.key, bold=True)} ({table.origin.file})"
    if table.description:
        yield indent(table.description, "  ")
    landing = table.provider if isinstance(table, Source | WatchedTable) else "no table"
    yield f"  Reads: {', '.join(table.inputs) or landing}"
    yield f"  Grain: {', '.join(table.grain) or 'none'}"
    yield f"  Code version: {table.code_version}"
    yield from _format_section("Config", _align(_list_config(project, table)))
    if isinstance(table, Source | WatchedTable):
        yield from _format_section("Columns", _align(_list_columns(table)))
    else:
        yield from _format_code(project, table, invocation)
    if table.history.enabled:
        yield from _format_section(
            "Roles in the checks on history", _format_roles(project, table, ledger)
        )
    yield from _format_section("Checks", _format_checks(table))
    yield from _format_section(
        "Exemptions", [*describe_waivers(table, today), *describe_reasons(table)]
    )


def _read_ledger(settings: Settings, project: Project) -> Ledger | None:
    """Read the ledger if that can be done at once. All else is explained without it."""
    try:
        return read_ledger(settings.data, project.with_patience(0.3))
    except AuditAssetsError:
        return None


def _format_roles(project: Project, table: Source | Model, ledger: Ledger | None) -> Iterator[str]:
    state = ledger.state(table.key) if ledger else TableState()
    if isinstance(table, Source):
        columns = {c.name: c.data_type.sql for c in table.columns if c.data_type}
        past = read_source_past(ledger, table.key) if ledger else Past([])
    else:
        columns, past = dict(state.columns), read_model_past(state)
    roles = infer_past_roles(project, table, columns, past)
    yield from _align((name, found.role, found.why) for name, found in roles.columns.items())
    if not any(arrival.profile.details for arrival in past.arrivals):
        yield "No loaded values could be read, so these rest on names and types alone."
    yield "To correct one, set history: {roles: {COLUMN: ROLE}}, or event_time."


def _list_config(project: Project, table: Source | Model) -> Iterator[tuple[str, str, str]]:
    for key, setting in sorted(table.settings.items()):
        if key != "description":
            value = setting.value
            is_word = isinstance(value, str)
            shown = value if is_word else json.dumps(value, ensure_ascii=False, default=str)
            yield key, " ".join(shown.splitlines()), _format_origins(setting)
    is_incremental = isinstance(table, Model) and table.materialized == "incremental"
    if is_incremental and "incremental_strategy" not in table.settings:
        yield "incremental_strategy", f"chosen by {project.target.type}", "default"


def _format_origins(setting: Setting) -> str:
    if setting.origin is None:
        return "default"
    return " + ".join(map(str, (*setting.merged_from, setting.origin)))


def _list_columns(source: Source | WatchedTable) -> Iterator[tuple[str, str, str]]:
    for column in source.columns:
        kind = f"{column.data_type}{', optional' if column.optional else ''}"
        yield column.name, kind, f"or {', '.join(column.aliases)}" if column.aliases else ""


def _format_code(project: Project, model: Model, invocation: Invocation) -> Iterator[str]:
    if model.language == "csv":
        return
    if model.language == "dbt":
        yield from _format_section("Code in dbt", [model.code.strip()])
        return
    if model.language == "python":
        yield from _format_section("Python", [model.code.strip()])
        return
    full = render_model(project, model, invocation)
    if model.materialized != "incremental":
        yield from _format_section("SQL", [full.sql])
        return
    yield from _format_section("SQL of a full build", [full.sql])
    stand_ins = Bindings(
        is_incremental=True,
        changes=lambda key: f"<new rows of {key}>",
        touched=lambda key: f"<rows added to or removed from {key}>",
        is_affected=lambda columns: f"({', '.join(columns)}) in <affected keys>",
    )
    partial = render_model(project, model, invocation, stand_ins)
    if partial.affected_keys:
        yield from _format_section("Affected keys", [partial.affected_keys])
    if partial.sql != full.sql:
        yield from _format_section("SQL of an incremental build", [partial.sql])


def _format_checks(table: Source | Model) -> Iterator[str]:
    for check, purpose in describe_checks(table).items():
        own = [rule for rule in table.rules if get_check_name(rule) == check]
        if check == "contract" and own:
            yield "contract:"
            yield from (f"  {rule.name}: {describe(rule)} ({_format_terms(rule)})" for rule in own)
        else:
            yield f"{check}: {purpose} ({_format_terms(own[0]) if own else 'built in'})"


def _format_terms(rule: Rule) -> str:
    terms = ["warns" if rule.severity == "warn" else "blocks"]
    limits = {"error_if": rule.error_if, "warn_if": rule.warn_if}
    terms += [f"{name} {limit}" for name, limit in limits.items() if limit != Threshold()]
    if rule.where:
        terms.append(f"where {' '.join(rule.where.split())}")
    return f"{', '.join(terms)}; {rule.origin}"


def _align(rows: Iterable[tuple[str, str, str]]) -> list[str]:
    cells = list(rows)
    first = max((len(name) for name, _, _ in cells), default=0)
    second = min(max((len(value) for _, value, _ in cells), default=0), _WIDEST_VALUE)
    return [f"{name:{first}}  {value:{second}}  {note}".rstrip() for name, value, note in cells]


def _format_section(title: str, lines: Iterable[str]) -> Iterator[str]:
    if body := "\n".join(lines):
        yield f"\n{click.style(title, bold=True)}"
        yield indent(body, "  ")
