"""Summarizes a run, as a table for a person or as JSON."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import click

from audit_assets.cli.clock import today_in
from audit_assets.cli.columns import align
from audit_assets.cli.options import command_line
from audit_assets.errors import QueryError
from audit_assets.outcomes import RELEASE, Outcome, RuleResult, Status, Verdict
from audit_assets.plain_text import join_lines, printable
from audit_assets.project.model.exemptions import describe_waivers
from audit_assets.project.model.tables import Kpi, Project
from audit_assets.release.differences.kpis import KpiChange
from audit_assets.release.kpis import Number, compute_totals, format_kpi
from audit_assets.release.moves import find_moves
from audit_assets.settings import Settings
from audit_assets.state.rollback import Rollback, current_rollback

_SHOWN_PER_TABLE = 6


@dataclass(frozen=True)
class RunSummary:
    settings: Settings
    project: Project
    run_id: str
    outcomes: Mapping[str, Outcome | None]
    """None for a table that was not attempted."""
    is_misdeclared: bool
    problem: str
    """What Dagster says, if the run failed."""
    notices: tuple[str, ...]
    is_demo: bool
    seconds: float
    days: str = ""
    """The range of days that the run rebuilt, if it was asked to."""

    @property
    def attempts(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes.values() if outcome]

    @cached_property
    def status(self) -> str:
        statuses = {outcome.status for outcome in self.attempts}
        if Status.BROKE in statuses:
            return "broke"
        if statuses & {Status.BLOCKED, Status.HELD}:
            return "blocked"
        if self.problem:
            return "broke"
        is_stale = any(r.verdict.is_failure for outcome in self.attempts for r in outcome.results)
        return "stale" if is_stale else "published"

    @property
    def exit_code(self) -> int:
        return 2 if self.is_misdeclared else {"published": 0, "broke": 3}.get(self.status, 1)

    @cached_property
    def kpis(self) -> Mapping[Kpi, Number | QueryError | None]:
        release = self.outcomes.get(RELEASE)
        if release and release.status.is_good:
            return compute_totals(self.settings.data, self.project)
        return {}

    @cached_property
    def rollback(self) -> Rollback | None:
        """The rollback that keeps runs from releasing."""
        found = current_rollback(self.settings.data)
        return found if found and found.holds else None

    @cached_property
    def moves(self) -> Mapping[Kpi, KpiChange]:
        """Each KPI in the release before and in this run's. Empty if it made none, or the first."""
        outcome = self.outcomes.get(RELEASE)
        if not (outcome and outcome.status is Status.PUBLISHED):
            return {}
        totals = {k: v for k, v in self.kpis.items() if not isinstance(v, QueryError)}
        name = self.settings.data.current_release.resolve().name
        moves = find_moves(self.settings.data, self.project, name, totals)
        return moves.changes if moves else {}

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "run_id": self.run_id,
            "status": self.status,
            "exit_code": self.exit_code,
            "seconds": round(self.seconds, 2),
            "tables": {key: describe_outcome(outcome) for key, outcome in self.outcomes.items()},
            "kpis": {
                kpi.label: None
                if isinstance(value, QueryError | None) or value != value
                else float(value)
                for kpi, value in self.kpis.items()
            },
            "kpis_before": {
                kpi.label: None if change.before is None else float(change.before)
                for kpi, change in self.moves.items()
            },
            "rollback": self.rollback.to_json() if self.rollback else None,
            "notices": list(self.notices),
        }


def describe_outcome(outcome: Outcome | None) -> dict[str, Any]:
    if outcome is None:
        unknown = {"rows": None, "rows_added": 0, "rows_removed": 0, "seconds": 0.0}
        return {"status": "skipped", "message": "", **unknown, "checks": [], "notices": []}
    return {
        "status": outcome.status,
        "message": outcome.message,
        "rows": outcome.rows,
        "rows_added": outcome.rows_added,
        "rows_removed": outcome.rows_removed,
        "seconds": round(outcome.seconds, 3),
        "checks": [{k: v for k, v in asdict(r).items() if k != "scope"} for r in outcome.results],
        "notices": list(outcome.notices),
    }


def print_summary(summary: RunSummary) -> None:
    rows = [_format_row(key, outcome) for key, outcome in summary.outcomes.items()]
    colors = [_choose_color(outcome) for outcome in summary.outcomes.values()]
    header = ("table", "result", "rows", "added", "checks")
    lines = ["", *align(header, rows, right=("rows", "added"), colors=colors)]
    notices = [f"{o.table}: {n}" for o in summary.attempts for n in o.notices]
    notices += summary.notices
    today = today_in(summary.project.timezone)
    tables = summary.project.tables.values()
    notices += [f"{t.key}: {waiver}" for t in tables for waiver in describe_waivers(t, today)]
    said: set[str] = set()
    for outcome in sorted(summary.attempts, key=lambda outcome: not outcome.status.is_good):
        # A lock or a server fails every table alike, which is said once.
        if outcome.results or outcome.message not in said:
            lines += _format_details(outcome)
            said.add(outcome.message)
    if notices:
        lines += ["", *(join_lines(f"Note: {notice}") for notice in notices)]
    if summary.kpis:
        lines += ["", *_format_kpis(summary)]
    color = "red" if summary.exit_code else "yellow" if summary.rollback else "green"
    click.echo("\n".join([*lines, "", click.style(_format_closing(summary), fg=color, bold=True)]))


def _format_kpis(summary: RunSummary) -> list[str]:
    title = "KPI (synthetic data)" if summary.is_demo else "KPI"
    header = [title, "in the held release" if summary.rollback else "value"]
    rows = [[kpi.label, _format_figure(kpi, value)] for kpi, value in summary.kpis.items()]
    if summary.moves:
        header += ["last release", "move"]
        for kpi, row in zip(summary.kpis, rows, strict=True):
            move = summary.moves.get(kpi)
            row += [format_kpi(kpi, move.before), move.describe_move()] if move else ["n/a", ""]
    return align(header, rows, right=header[1:3])


def _format_figure(kpi: Kpi, value: Number | QueryError | None) -> str:
    if isinstance(value, QueryError):
        return f"could not be computed: {value}"
    return format_kpi(kpi, value)


def _format_row(key: str, outcome: Outcome | None) -> tuple[str, ...]:
    if outcome is None:
        return key, "skipped", "", "", ""
    if outcome.status is Status.NOT_CONNECTED:
        return key, "not connected", "", "", ""
    counts = Counter(verdict for _, verdict in {(r.rule, r.verdict) for r in outcome.results})
    shown = [verdict for verdict in Verdict if counts[verdict] and verdict is not Verdict.EXEMPT]
    growth = outcome.rows_added - outcome.rows_removed
    return (
        key,
        outcome.status,
        f"{outcome.rows:,}" if outcome.version else "",
        f"{growth:+,}" if growth else "",
        ", ".join(f"{counts[verdict]} {verdict}" for verdict in shown),
    )


def _choose_color(outcome: Outcome | None) -> str | None:
    if outcome is None:
        return "bright_black"
    if not outcome.status.is_good or any(result.verdict.is_failure for result in outcome.results):
        return "red"
    return "yellow" if any(result.verdict.is_warning for result in outcome.results) else None


def _format_details(outcome: Outcome) -> Iterator[str]:
    failures = [result for result in outcome.results if result.verdict.is_failure]
    warnings = [result for result in outcome.results if result.verdict.is_warning]
    if not outcome.status.is_good and not failures:
        yield "\n" + click.style(f"{outcome.table}: {outcome.status}", fg="red", bold=True)
        yield textwrap.indent(printable(outcome.message), "  ")
    results = failures + warnings
    for result in results[:_SHOWN_PER_TABLE]:
        color = "red" if result.verdict.is_failure else "yellow"
        title = join_lines(f"{outcome.table}: {result.rule} {result.verdict}")
        yield "\n" + click.style(title, fg=color, bold=True)
        yield textwrap.indent("\n".join(_format_result(result)), "  ")
    if more := len(results[_SHOWN_PER_TABLE:]):
        yield f"\n{outcome.table}: {more} more like these; `audit-assets run --json` has them all."


def _format_result(result: RuleResult) -> Iterator[str]:
    yield result.safe_message
    if result.sample:
        values = [
            ["null" if v is None else v if v.strip() else f'"{v}"' for v in row.values()]
            for row in result.sample
        ]
        yield from (f"  {line}" for line in align(list(result.sample[0]), values))
    if result.stored_in:
        yield "See them all: " + command_line(f'query "select * from {result.stored_in}"')
    if result.advice:
        yield join_lines(result.advice)


def _format_closing(summary: RunSummary) -> str:
    took, release = f"in {summary.seconds:.1f} s", summary.outcomes.get(RELEASE)
    where = summary.settings.data.current_release
    if summary.rollback and summary.status in ("published", "stale"):
        stale = " The data is stale." if summary.status == "stale" else ""
        return (
            f"Built {took}, but not released: a rollback holds release {summary.rollback.release} "
            f"until `audit-assets rollback --lift`.{stale}"
        )
    if summary.status == "stale":
        return f"Ran {took}, but the data is stale: readers are told not to trust it."
    if summary.status == "published":
        if all(outcome.status is not Status.PUBLISHED for outcome in summary.attempts):
            news = f"Rebuilt {summary.days}, and no row changed" if summary.days else "Nothing new"
            return f"{news}. Audited {took}."
        rebuilt = f"Rebuilt {summary.days}. " if summary.days else ""
        if release:
            return f"{rebuilt}Published {took}: {where}"
        note = " The release was not part of this run." if summary.project.released else ""
        return f"{rebuilt}Published {took}.{note}"
    failed = [outcome.table for outcome in summary.attempts if not outcome.status.is_good]
    if not failed:
        return join_lines(f"The run broke: {summary.problem}")
    if summary.rollback:
        readers = f"A rollback holds release {summary.rollback.release} for readers."
    elif release and release.status.is_good:
        readers = "The release does not depend on it."
    elif where.exists():
        readers = "Readers keep the last good release."
    else:
        readers = "Nothing has been released."
    return f"{summary.status.capitalize()} at {', '.join(failed)}. {readers}"
