"""`audit-assets retract`: withdraw loaded batches, and rebuild without them."""

from collections.abc import Sequence

import click

from audit_assets.cli.options import command
from audit_assets.cli.run import execute
from audit_assets.cli.summary import print_summary
from audit_assets.demo.files import refuse_mixture
from audit_assets.pipeline.operations.retract import retract_batches
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings


@command("retract")
@click.argument("batches", metavar="FILE_OR_ID...", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why. It is recorded with your name.")
@click.option("--reload", is_flag=True, help="Read the file, or a whole source, anew.")
def retract(settings: Settings, batches: Sequence[str], reason: str, reload: bool) -> int:
    """Withdraw a batch, then run: all downstream becomes what it would have been without it."""
    project = load_project(settings.project_dir, settings.target, refresh_dbt=True)
    refuse_mixture(settings.data, project)
    retracted = retract_batches(project, settings.data, batches, reason, reload)
    for line in retracted.lines:
        click.echo(line)
    summary = execute(settings, project, retracted.options)
    if summary.exit_code == 1 and (emptied := retracted.explain_emptiness(summary.attempts)):
        click.echo(emptied)
        return 0
    print_summary(summary)
    if summary.exit_code and retracted.caveat:
        click.echo(retracted.caveat)
    return summary.exit_code
