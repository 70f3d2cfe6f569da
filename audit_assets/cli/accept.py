"""`audit-assets accept`: let through what a check on history, or on a restatement, held."""

from datetime import UTC, datetime

import click

from audit_assets.cli.clock import day_option
from audit_assets.cli.options import command
from audit_assets.pipeline.operations.accept import accept_table
from audit_assets.report.page import refresh_report
from audit_assets.settings import Settings


@command("accept")
@click.argument("table")
@click.option("--reason", required=True, help="Why it was real. It is recorded with your name.")
@day_option("--day", help="Only this one of the days held.")
@click.option("--new-normal", is_flag=True, help="Restart the baseline from that day.")
def accept(
    settings: Settings, table: str, reason: str, day: datetime | None, new_normal: bool
) -> None:
    """Overrule the checks on history or the restatement that blocked TABLE, or that warn."""
    accepted = accept_table(settings, table, reason, day.date() if day else None, new_normal)
    for line in (*accepted.lines, *accepted.obstacles):
        click.echo(line)
    if not accepted.is_asset and (
        problem := refresh_report(settings.data, accepted.project, datetime.now(UTC))
    ):
        click.echo(f"Warning: {problem}", err=True)
    if accepted.was_blocked and not accepted.obstacles:
        is_asset = accepted.is_asset
        click.echo("Now materialize it again." if is_asset else "Publish it with: audit-assets run")
