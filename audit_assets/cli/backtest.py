"""`audit-assets backtest`: which of a source's loaded days the checks on history would hold."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from audit_assets.checks.history.backtest import ReplayedDay, read_profiled_past, replay_days
from audit_assets.cli.options import command
from audit_assets.cli.progress import Progress
from audit_assets.engines.opening import open_engine
from audit_assets.errors import UsageError
from audit_assets.outcomes import Verdict
from audit_assets.pipeline.operations.tables import find_tables
from audit_assets.pipeline.recovery import require_warehouse
from audit_assets.pipeline.runner import utc_now
from audit_assets.plain_text import join_lines
from audit_assets.project.loading import load_project
from audit_assets.project.model.tables import Source
from audit_assets.settings import Settings
from audit_assets.state.ledger import Ledger
from audit_assets.state.ownership import require_own_folder, require_owner

_WORDS = {
    Verdict.FAILED: "held",
    Verdict.WARNED: "warned",
    Verdict.PASSED: "passed",
    Verdict.LEARNING: "learning",
}


@command("backtest")
@click.argument("source")
@click.option("--json", "as_json", is_flag=True, help="Print every day as JSON.")
def backtest(settings: Settings, source: str, as_json: bool) -> None:
    """Replay the loaded days of SOURCE, and show which would have been held. Writes nothing."""
    project, now = load_project(settings.project_dir, settings.target), utc_now()
    found = [project.tables[key] for key in find_tables(project, source)]
    table = next((table for table in found if isinstance(table, Source)), None)
    if table is None and found[0].key in project.watched:
        raise UsageError(f"{found[0].key} is watched in place, so it has no loaded days to replay.")
    if table is None:
        names = ", ".join(other.name for other in project.sources) or "none"
        raise UsageError(f"{found[0].key} is no source. The sources are: {names}.")
    require_warehouse(project, settings.data)
    require_own_folder(project, settings.data)
    with open_engine(settings.data, project, read_only=True) as engine:
        ledger = Ledger(engine)
        require_owner(project, ledger.owner, "The warehouse")
        if all(batch.retracted for batch in ledger.batches(table.key)):
            raise UsageError(
                f"{table.key} has no loaded day. Put its past files in "
                f"{settings.data.landing / table.name}/ and run once: a first load is not judged."
            )
        past = read_profiled_past(engine, ledger, project, table, now)
    days: list[ReplayedDay] = []
    with Progress() as progress:
        for day in replay_days(project, table, past, now):
            days.append(day)
            if len(days) % 100 == 0:
                progress(f"Replayed {len(days):,} days, up to {day.day}")
    if as_json:
        click.echo(json.dumps(_to_json(table.key, days), indent=2))
    else:
        click.echo("\n".join(_format(table.key, days)))


def _format(key: str, days: Sequence[ReplayedDay]) -> Iterator[str]:
    for day in (day for day in days if day.findings):
        accepted = ", and was accepted" if day.was_accepted else ""
        color = "red" if day.verdict is Verdict.FAILED else "yellow"
        yield click.style(f"{day.day:%a} {day.day} {_WORDS[day.verdict]}{accepted}", fg=color)
        yield from (f"  {join_lines(r.rule)}: {r.safe_message}" for r in day.findings)
    counts = Counter(day.verdict for day in days)
    shares = ", ".join(
        f"{counts[verdict]:,} {word} ({counts[verdict] / len(days):.1%})"
        for verdict, word in _WORDS.items()
    )
    gap = "\n" * any(day.findings for day in days)
    yield f"{gap}{key}, {len(days):,} days from {days[0].day} to {days[-1].day}: {shares}."
    if counts[Verdict.FAILED]:
        yield (
            "If those days were real, see `audit-assets explain` for the role of each column, and "
            "set holidays, history.roles or history.skip."
        )


def _to_json(key: str, days: Sequence[ReplayedDay]) -> dict[str, Any]:
    counts = Counter(day.verdict for day in days)
    return {
        "format_version": 1,
        "source": key,
        "counts": {word: counts[verdict] for verdict, word in _WORDS.items()},
        "days": [
            {
                "day": day.day.isoformat(),
                "files": list(day.files),
                "rows": day.rows,
                "result": _WORDS[day.verdict],
                "accepted": day.was_accepted,
                "findings": [
                    {"rule": r.rule, "result": _WORDS[r.verdict], "message": r.message}
                    | {name: getattr(r, name) for name in ("observed", "expected", "low", "high")}
                    for r in day.findings
                ],
            }
            for day in days
        ],
    }
