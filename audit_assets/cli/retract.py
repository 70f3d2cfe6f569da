"""`audit-assets retract`: withdraw loaded batches, and rebuild without them."""

from collections.abc import Sequence

import click

from audit_assets.cli.options import command
from audit_assets.cli.run import execute
from audit_assets.cli.summary import print_summary
from audit_assets.demo.files import refuse_mixture
from audit_assets.pipeline import recovery
from audit_assets.pipeline.runner import open_run
from audit_assets.pipeline.sources.redeclaration import name_files
from audit_assets.plain_text import printable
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
    recovery.require_warehouse(project, settings.data)
    with open_run(project, settings.data) as run:
        retraction = recovery.retract(run, batches, reason, reload=reload)
        as_of = max(
            (state.as_of for state in run.ledger.states.values() if state.as_of), default=None
        )
    gone = {batch.id for batch in retraction.batches}
    whole = [s.key for s in project.sources if s.key in batches or s.name in batches]
    for key in whole:
        count = sum(batch.table == key for batch in retraction.batches)
        click.echo(f"Reading {count:,} {'file' if count == 1 else 'files'} of {key} again.")
    if retraction.archived:
        files = name_files(retraction.archived)
        click.echo(printable(f"Kept as loaded, since the landing folder lacks them: {files}."))
    for batch in retraction.elsewhere:
        click.echo(f"The same content stays in {batch.table}, unless you retract {batch.id}.")
    for batch in (batch for batch in retraction.batches if batch.table not in whole):
        line = f"Retracted batch {batch.id}, {batch.file}, from {batch.table}."
        if batch.repeat_of and batch.repeat_of not in gone:
            line += f" It was only a copy: its rows stay, unless you retract {batch.repeat_of}."
        click.echo(printable(line))
    for key in retraction.unrebuilt:
        click.echo(
            f"{key} keeps its own past, so it may still hold rows made of what was retracted. "
            "It is blocked, with all that follows it, until you accept it or build it anew."
        )
    # Under the last run's logical day, the retraction is all that changes.
    summary = execute(settings, project, {"as_of": as_of.isoformat()} if as_of else None)
    blocking = {
        (outcome.table, result.rule)
        for outcome in filter(None, summary.outcomes.values())
        for result in outcome.results
        if result.blocks
    }
    if (
        summary.exit_code == 1
        and blocking
        and blocking <= {(key, "non_empty") for key in retraction.emptied}
    ):
        what = "the release is" if retraction.withdrew_release else "the tables made of it are"
        sources = " and ".join(retraction.emptied)
        click.echo(f"No row is left in {sources}, so {what} withdrawn until a new file is loaded.")
        return 0
    print_summary(summary)
    if summary.exit_code and not retraction.withdrew_release:
        click.echo("The retraction is recorded. Readers may see its rows until a run passes.")
    return summary.exit_code
