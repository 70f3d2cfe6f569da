"""`audit-assets validate`: load everything, build nothing."""

from collections.abc import Iterator
from datetime import date

import click

from audit_assets.cli.clock import today_in
from audit_assets.cli.options import command
from audit_assets.engines.trino import address
from audit_assets.engines.validation import require_translatable
from audit_assets.errors import DeclarationError
from audit_assets.monitoring.links import check_address
from audit_assets.monitoring.receivers import check_receivers
from audit_assets.pipeline.models.seeds import require_readable_seeds
from audit_assets.pipeline.unit_tests.runner import open_runner
from audit_assets.project.dbt.gaps import list_gaps, list_notes
from audit_assets.project.dbt.tables import NO_GRAIN
from audit_assets.project.loading import load_project
from audit_assets.project.model.exemptions import describe_reasons, describe_waivers
from audit_assets.project.model.tables import Project
from audit_assets.project.unwatched_reads import list_unwatched_reads
from audit_assets.settings import Settings


@command("validate")
def validate(settings: Settings) -> None:
    """Check the project's declarations, and list what they exempt. Builds nothing."""
    project = load_project(settings.project_dir, settings.target, refresh_dbt=True)
    require_translatable(project)
    require_readable_seeds(project)
    if project.target.type == "trino" and project.target.url:
        address.parse(project.target.url)
    today = today_in(project.timezone)
    _require_fitting_unit_tests(project, today)
    click.echo("\n".join(_summarize(project, today)))


def _require_fitting_unit_tests(project: Project, today: date) -> None:
    """Refuse the unit tests of SQL that name an unknown column, or a value of the wrong type."""
    if tests := [(m, t) for m in project.models if m.language == "sql" for t in m.unit_tests]:
        with open_runner(project, today) as runner:
            results = [runner.run(model, test) for model, test in tests]
        if mistakes := [result.mistake for result in results if result.mistake]:
            raise DeclarationError(list(dict.fromkeys(mistakes)))


def _summarize(project: Project, today: date) -> Iterator[str]:
    tables = project.tables.values()
    counts = {
        "source": len(project.sources) + len(project.watched),
        "model": len(project.models) - len(project.seeds) - len(project.watched),
        **({"seed": len(project.seeds)} if project.seeds else {}),
        "declared check": sum(len(table.rules) for table in tables),
    }
    counted = ", ".join(f"{n} {noun}{'' if n == 1 else 's'}" for noun, n in counts.items())
    yield f"{project.name} is valid: {counted}."
    schedule = project.schedule
    if project.dbt:
        manifest = project.dbt.manifest
        yield f"  dbt:      {manifest.name} on {manifest.adapter}, with {len(manifest.tests)} tests"
    yield f"  Target:   {project.target.name}"
    yield f"  Schedule: {f'{schedule.cron} ({schedule.timezone})' if schedule else 'none'}"
    yield f"  Released: {', '.join(model.name for model in project.released) or 'nothing'}"
    if tests := sum(len(model.unit_tests) for model in project.models):
        yield f"  Unit tests: {tests}, which `audit-assets test` runs"
    reasons = (f"{t.key}: {line}" for t in tables for line in describe_reasons(t))
    sections = {
        "Warning: reads that nothing watches": list(list_unwatched_reads(project, today)),
        "Waivers": [f"{t.key}: {line}" for t in tables for line in describe_waivers(t, today)],
        "Written reasons": [line for line in reasons if not line.endswith(NO_GRAIN)],
        "Where dbt can be green without checking": list(list_gaps(project)),
        "dbt behind the gate": list(list_notes(project)),
    }
    for title, lines in sections.items():
        if lines:
            yield f"\n{title}"
            yield from (f"  {line}" for line in lines)
    if problems := [*check_receivers(), *check_address()]:
        yield ""
        yield from problems
