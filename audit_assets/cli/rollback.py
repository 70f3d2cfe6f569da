"""`audit-assets rollback`: give readers a kept release, and hold it until that is lifted."""

from datetime import UTC, datetime
from functools import partial

import click

from audit_assets.cli.options import command, command_line
from audit_assets.errors import UsageError
from audit_assets.pipeline.operations.rollback import lift_hold, restore_release
from audit_assets.project.loading import load_project
from audit_assets.report.page import refresh_report
from audit_assets.settings import Settings


@command("rollback")
@click.argument("release", metavar="[ID]", required=False)
@click.option("--reason", help="Why. It is recorded with your name.")
@click.option("--lift", is_flag=True, help="End the hold, so that the next run releases.")
def rollback(settings: Settings, release: str | None, reason: str | None, lift: bool) -> None:
    """Put a kept release back, by default the one before, and hold it through later runs."""
    if lift and release is not None:
        raise UsageError("--lift ends the present hold, so it takes no release.")
    if not lift and reason is None:
        raise UsageError("Say why with --reason, or end a rollback with --lift.")
    project = load_project(settings.project_dir, settings.target)
    data, log = settings.data, partial(click.echo, err=True)
    if lift:
        lines, closing = lift_hold(project, data, reason, log), f"  {command_line('run')}"
    else:
        lines = restore_release(project, data, release, reason or "", log)
        lifting = command_line("rollback --lift")
        closing = f"Runs go on building, and release nothing until: {lifting}"
    click.echo("\n".join([*lines, closing]))
    if problem := refresh_report(data, project, datetime.now(UTC)):
        log(f"Warning: {problem}")
