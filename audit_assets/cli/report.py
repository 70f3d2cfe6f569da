"""`audit-assets report`: the results and their trust as one HTML file."""

from datetime import UTC, datetime
from pathlib import Path

import click

from audit_assets.cli.options import command
from audit_assets.project.loading import load_project
from audit_assets.report.page import write_report
from audit_assets.settings import Settings


@command("report")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write it. [default: report.html in the data folder]",
)
def report(settings: Settings, output: Path | None) -> None:
    """Write one HTML file that opens offline, and print its path. Exits 0 whatever it says."""
    project = load_project(settings.project_dir, settings.target)
    path = output or settings.data.root / "report.html"
    is_file = path.is_file() or not path.exists()
    path = path.resolve() if is_file else path
    if not write_report(settings.data, project, datetime.now(UTC), path).trusted:
        click.echo("Not every table can be trusted; the report says why.", err=True)
    if is_file:
        click.echo(path)
