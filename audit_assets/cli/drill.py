"""`audit-assets drill`: inject faults, and say which are caught."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

import click

from audit_assets.cli.columns import align
from audit_assets.cli.options import command
from audit_assets.cli.progress import Progress
from audit_assets.drill.results import Drill, Fault, Result, Trial
from audit_assets.drill.runner import MAX_ROWS, run_drill
from audit_assets.pipeline.operations.tables import find_tables
from audit_assets.plain_text import printable
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings

_COLORS = {Result.MISSED: "red", Result.BROKE: "yellow", Result.NOT_APPLICABLE: "bright_black"}
_WORDS = {Result.MISSED: "MISSED", Result.NOT_APPLICABLE: "n/a"}


@command("drill")
@click.option("--select", "-s", multiple=True, metavar="TABLE", help="Only this table's faults.")
@click.option(
    "--fault",
    multiple=True,
    type=click.Choice([fault.value for fault in Fault]),
    metavar="FAULT",
    help=f"Only this fault: {', '.join(Fault)}.",
)
@click.option(
    "--max-rows",
    type=click.IntRange(min=1),
    default=MAX_ROWS,
    show_default=True,
    metavar="N",
    help="How many earlier rows of each source to copy.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def drill(
    settings: Settings, select: Sequence[str], fault: Sequence[str], max_rows: int, as_json: bool
) -> int:
    """Inject one fault at a time into a scratch copy, and say which check catches it."""
    project = load_project(settings.project_dir, settings.target)
    with Progress() as progress:
        found = run_drill(
            project,
            settings.data,
            datetime.now(UTC),
            tables=[key for name in select for key in find_tables(project, name)],
            faults=[Fault(name) for name in fault],
            max_rows=max_rows,
            progress=progress,
        )
    lines = [json.dumps(found.to_json(), indent=2)] if as_json else _format_drill(found)
    click.echo("\n".join(lines))
    return found.exit_code


def _format_drill(found: Drill) -> Iterator[str]:
    days = ", ".join(map(str, found.days))
    yield f"Replayed {days} in a scratch copy. The control run, with no fault, passed.\n"
    groups = _group(found.trials)
    yield from align(
        ("table", "fault", "result", "by"),
        [_format_row(group) for group in groups],
        colors=[_COLORS.get(group[0].result) for group in groups],
    )
    for trial in found.trials:
        if trial.result in (Result.MISSED, Result.BROKE):
            title = f"{trial.result.upper()} {trial.table or 'all'}, {_format_fault([trial])}"
            yield "\n" + click.style(printable(title), fg=_COLORS[trial.result], bold=True)
            text = trial.detail
            if remedy := trial.remedy:
                text += f"\n{remedy.advice}\n{textwrap.indent(remedy.yaml, '  ')}"
            yield from (f"  {printable(line)}" for line in text.rstrip().splitlines())
    counts = [
        f"{count} {result.replace('_', ' ')}"
        for result, count in found.counts.items()
        if count or result in (Result.CAUGHT, Result.MISSED)
    ]
    yield f"\n{', '.join(counts)}."


def _group(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Group the columns of one fault that had the same result, so that they share a line."""
    groups: list[list[Trial]] = []
    for _, same_fault in groupby(trials, key=lambda trial: (trial.table, trial.fault)):
        alike: dict[tuple[Result, str | None], list[Trial]] = {}
        for trial in same_fault:
            alike.setdefault((trial.result, trial.caught_in), []).append(trial)
        groups += alike.values()
    return groups


def _format_fault(group: Sequence[Trial]) -> str:
    first = group[0]
    columns = f"{len(group)} columns" if group[1:] else first.column
    return f"{first.fault}: {columns}" if columns else first.fault


def _format_row(group: Sequence[Trial]) -> tuple[str, ...]:
    first = group[0]
    rules = (trial.rule_kind or trial.rules[0] for trial in group if trial.rules)
    by = ", ".join(dict.fromkeys(rules))
    if first.caught_in not in (None, first.table):
        by += f" on {first.caught_in}"
    if first.result is Result.NOT_APPLICABLE:
        by = f"({first.detail})"
    return first.table or "all", _format_fault(group), _WORDS.get(first.result, first.result), by
