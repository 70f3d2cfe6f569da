"""`audit-assets demo`: the Delivery Audit on synthetic orders."""

import click

from audit_assets.cli.clock import today_in
from audit_assets.cli.options import command, command_line
from audit_assets.cli.run import execute
from audit_assets.cli.summary import print_summary
from audit_assets.demo import clearing, files
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings


@command("demo")
@click.option("--clear", is_flag=True, help="Remove all that the demo made, and nothing else.")
def demo(settings: Settings, clear: bool) -> int:
    """Write synthetic extracts up to today, and run them. Again, it adds the missing days."""
    project, data = load_project(settings.project_dir, settings.target), settings.data
    if clear:
        had_demo = files.marker_path(data).exists()
        removed = clearing.clear(data, project)
        done = f"Removed {removed} synthetic files, and all that was built from them."
        click.echo(done if removed or had_demo else f"There is no demo data in {data.root}.")
        return 0
    files.refuse_mixture(data, project)
    clearing.refuse_real_data(data, project)
    written = files.write_missing_days(data, project, today_in(project.timezone))
    click.echo(f"Wrote {written} files of synthetic orders into {data.landing}", err=True)
    summary = execute(settings, project)
    print_summary(summary)
    click.echo(
        "\nThese orders are synthetic.\n"
        f"  The charts:               {command_line('report')}\n"
        f"  Dagster's UI:             {command_line('dev')}\n"
        f"  Before you load your own: {command_line('demo --clear')}"
    )
    return summary.exit_code
