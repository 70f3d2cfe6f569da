"""`audit-assets accept`: let through what a check on history, or on a restatement, held."""

from collections import defaultdict
from datetime import datetime

import click

from audit_assets.cli.clock import day_option
from audit_assets.cli.options import command
from audit_assets.cli.tables import find_tables
from audit_assets.errors import UsageError
from audit_assets.monitoring.assets import AssetProject
from audit_assets.monitoring.trust import list_monitored
from audit_assets.outcomes import RuleKind
from audit_assets.pipeline import recovery
from audit_assets.pipeline.frames.ledger import open_asset_run
from audit_assets.pipeline.runner import open_run
from audit_assets.plain_text import join_lines, printable
from audit_assets.project.model.assets import is_asset_key
from audit_assets.project.model.tables import Project
from audit_assets.settings import Settings

_MOST_SHOWN = 5


@command("accept")
@click.argument("table")
@click.option("--reason", required=True, help="Why it was real. It is recorded with your name.")
@day_option("--day", help="Only this one of the days held.")
@click.option("--new-normal", is_flag=True, help="Restart the baseline from that day.")
def accept(
    settings: Settings, table: str, reason: str, day: datetime | None, new_normal: bool
) -> None:
    """Overrule the checks on history or the restatement that blocked TABLE, or that warn."""
    project, keys = _find_project(settings, table)
    is_asset = isinstance(project, AssetProject)
    if not is_asset:
        recovery.require_warehouse(project, settings.data)
    with (open_asset_run if is_asset else open_run)(project, settings.data) as run:
        warned = (key for key in keys if run.state(key).history_warnings)
        key = next((key for key in keys if key in run.ledger.rejections), next(warned, keys[0]))
        only = day.date() if day else None
        accepted = recovery.accept(run, key, reason, day=only, new_normal=new_normal)
        rejection = run.ledger.rejections.get(key)
        covered = [*accepted, *(entry.held for entry in run.ledger.acceptances(key))]
    by_rule: dict[str, list[str]] = defaultdict(list)
    for held in accepted:
        by_rule[held.rule].append(held.message)
    for rule, messages in by_rule.items():
        for message in messages[:_MOST_SHOWN]:
            click.echo(join_lines(f"Accepted on {key}, {rule}: {message}"))
        if more := len(messages[_MOST_SHOWN:]):
            click.echo(join_lines(f"Accepted on {key}, {rule}: {more:,} more days."))
    if any(held.scope.kind is RuleKind.RESTATEMENT for held in accepted):
        click.echo("This covers what the same change does to other tables, and no later change.")
    if new_normal:
        click.echo(
            f"The baseline of {key} starts again. While its checks on history are learning, one "
            "to two weeks for a daily feed, they block nothing but a time in the future."
        )
    if rejection is None:
        return
    rest = [f"{held.rule}: {held.message}" for held in rejection.held if held not in covered]
    # The message is that of the first failure, and those that can be accepted come last.
    if rejection.first_failure not in [held.scope for held in rejection.held]:
        rest.insert(0, rejection.message)
    for problem in rest:
        click.echo(printable(f"Still blocked by {problem}"))
    if not rest:
        click.echo("Now materialize it again." if is_asset else "Publish it with: audit-assets run")


def _find_project(settings: Settings, table: str) -> tuple[Project, list[str]]:
    """Find the table in the project, or else among the user's own Dagster assets."""
    refusals = []
    for project in list_monitored(settings):
        try:
            return project, find_tables(project, table)
        except UsageError as refusal:
            refusals.append(refusal)
    raise refusals[-1 if is_asset_key(table) else 0]
