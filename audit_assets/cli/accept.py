"""`audit-assets accept`: let through what a check on history held."""

from datetime import datetime

import click

from audit_assets.build import recovery
from audit_assets.build.pipeline import open_run
from audit_assets.cli.options import command
from audit_assets.cli.tables import tables_called
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings
from audit_assets.watch.alerts import printable


@command("accept")
@click.argument("table")
@click.option("--reason", required=True, help="Why it was real. It is recorded with your name.")
@click.option(
    "--day",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DAY",
    help="Only this one of the days held.",
)
@click.option("--new-normal", is_flag=True, help="Restart the baseline from that day.")
def accept(
    settings: Settings, table: str, reason: str, day: datetime | None, new_normal: bool
) -> None:
    """Overrule the checks on history that blocked TABLE in the last run."""
    project = load_project(settings.project_dir, settings.target)
    keys = tables_called(project, table)
    with open_run(project, settings.data) as run:
        key = next((key for key in keys if key in run.ledger.rejections), keys[0])
        only = day.date().isoformat() if day else None
        for held in recovery.accept(run, key, reason, day=only, new_normal=new_normal):
            click.echo(printable(f"Accepted on {key}, {held.rule}: {held.message}"))
    click.echo("Publish it with: audit-assets run")
