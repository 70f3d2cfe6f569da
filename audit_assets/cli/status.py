"""`audit-assets status`: trust per table."""

import json
import textwrap
from collections.abc import Iterator
from datetime import datetime

import click

from audit_assets.cli.clock import now_option, resolve_now
from audit_assets.cli.options import command
from audit_assets.monitoring.alerts import describe
from audit_assets.monitoring.assets import SENSOR
from audit_assets.monitoring.deadlines import DAEMON, WATCHDOG
from audit_assets.monitoring.findings import RUN_AGAIN
from audit_assets.monitoring.incidents import join_names
from audit_assets.monitoring.receivers import NO_RECEIVER
from audit_assets.monitoring.trust import State, TableTrust, Trust, assess_all, list_monitored
from audit_assets.plain_text import join_lines, printable
from audit_assets.project.model.assets import is_asset_key
from audit_assets.project.model.calendars import local_time, span
from audit_assets.settings import Settings

_COLORS = {State.TRUSTED: "green", State.NOT_CONNECTED: None}


@command("status")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@now_option
def status(settings: Settings, as_json: bool, now: datetime | None) -> int:
    """Say whether each table can be trusted. Exits 0 only if all can."""
    projects = list_monitored(settings)
    timezone = projects[0].timezone
    result = assess_all(projects, settings.data, resolve_now(now, timezone))
    if as_json:
        click.echo(json.dumps(result.to_json(), indent=2))
        if not result.receivers:
            click.echo(NO_RECEIVER, err=True)
    else:
        click.echo("\n".join(format_status(result, timezone)))
    return 0 if result.trusted else 1


def format_status(result: Trust, timezone: str) -> Iterator[str]:
    width = max(map(len, [*result.tables, "table"]))
    yield click.style(
        f"{'table':<{width}}  {'state':<13}  {'rows':>11}  {'data age':>8}", bold=True
    )
    for key, table in result.tables.items():
        state = click.style(f"{table.state:<13}", fg=_COLORS.get(table.state, "red"))
        rows = "-" if table.rows is None else f"{table.rows:,}"
        age = span(result.now - table.data_at) if table.data_at else "-"
        yield f"{key:<{width}}  {state}  {rows:>11}  {age:>8}  {_format_note(key, table)}".rstrip()

    for alert in result.alerts:
        color = "red" if alert.kind.is_grave else "yellow"
        yield "\n" + click.style(join_lines(f"{alert.kind}: {alert.title}"), fg=color, bold=True)
        yield textwrap.indent(describe(alert, timezone, result.now), "  ")

    yield ""
    yield from _format_warnings(result)
    for message in result.undelivered:
        since = local_time(message.created_at, timezone)
        yield join_lines(
            f"Undelivered since {since}: {message.text.title}. {message.error}"
        ).strip()
    for run in result.running:
        yield f"Run {run.run_id[:8]} is under way, due by {local_time(run.deadline, timezone)}."
    for name in (DAEMON, SENSOR, WATCHDOG):
        if seen := result.heartbeats.get(name):
            who = f"sensor {name}" if name == SENSOR else name
            yield f"The {who} was last seen {span(result.now - seen)} ago."
    if not result.receivers:
        yield NO_RECEIVER
    held = " The release is rolled back." if result.rollback and result.rollback.holds else ""
    yield _format_verdict(result) + held


def _format_note(key: str, table: TableTrust) -> str:
    notes = []
    others = [cause for cause in table.causes if cause != key]
    if others and table.state is not State.NEVER_BUILT:
        notes.append(f"because of {join_names(others, 2)}")
    if count := len(table.warnings):
        notes.append(f"{count} warning{'s' * (count > 1)}")
    return "; ".join(notes)


def _format_warnings(result: Trust) -> Iterator[str]:
    """Yield the warnings and first causes that no alert above has spelled out."""
    said = "\n".join(alert.what for alert in result.alerts)
    tables: dict[str, list[str]] = {}
    for key, table in result.tables.items():
        own = table.reasons[:1] if table.causes == (key,) and table.built_at else ()
        for message in (*own, *table.warnings):
            if message not in said:
                tables.setdefault(message, []).append(key)
    for message, keys in tables.items():
        yield printable(f"{join_names(keys, 3)}: {message}")


def _format_verdict(result: Trust) -> str:
    if result.trusted:
        return click.style("All tables can be trusted.", fg="green")
    states = [table.state for table in result.tables.values() if not table.trusted]
    verdict = f"{len(states)} of {len(result.tables)} tables cannot be trusted."
    unbuilt = [key for key, table in result.tables.items() if table.state is State.NEVER_BUILT]
    how = " Materialize them in Dagster." if all(map(is_asset_key, unbuilt)) else f" {RUN_AGAIN}"
    hint = how if unbuilt and not result.alerts else ""
    return click.style(verdict, fg="red") + hint
