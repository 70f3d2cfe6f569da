"""Reads the recent results of each table's checks from the journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from audit_assets.checks.catalog import describe_checks
from audit_assets.outcomes import AGREEMENT, WORST_FIRST, Outcome, RuleResult, Status, Verdict
from audit_assets.project.model.rules import Waiver
from audit_assets.project.model.tables import Project, Table
from audit_assets.report.gauges import Gauge, place_gauge
from audit_assets.report.language import Language
from audit_assets.state.journal import Journal

ATTEMPTS = 20
_SHOWN = 12


@dataclass(frozen=True)
class Check:
    name: str
    protects: str
    past: Sequence[tuple[datetime, str]]
    """Its worst verdict in each attempt, oldest first; `skipped` where it was not evaluated."""
    results: Sequence[RuleResult]
    """Of the last attempt, worst first."""
    left_out: int


@dataclass(frozen=True)
class TableAudit:
    table: Table
    attempts: Sequence[Outcome]
    """Oldest first."""
    language: Language

    @property
    def past(self) -> list[tuple[datetime, str]]:
        return [(attempt.at, _summarize(attempt)) for attempt in self.attempts]

    @cached_property
    def last_results(self) -> list[RuleResult]:
        return _rank(_shown_results(self.attempts[-1])) if self.attempts else []

    @property
    def agreement(self) -> str:
        """What the last run found when it compared the table with its origin."""
        return next((r.message for r in self.last_results if r.rule == AGREEMENT), "")

    @property
    def offences(self) -> list[RuleResult]:
        return [r for r in self.last_results if r.sample and r.verdict in WORST_FIRST[:4]]

    @property
    def tripped(self) -> list[tuple[RuleResult, Gauge]]:
        """The measures that the checks on history found outside their ranges."""
        off = (
            r for r in self.last_results if r.check == "history" and r.verdict in WORST_FIRST[:4]
        )
        return [(result, gauge) for result in off if (gauge := place_gauge(result, self.language))]

    @property
    def checks(self) -> list[Check]:
        checks = []
        for name, protects in describe_checks(self.table).items():
            past = [
                (attempt.at, _worst([r for r in _shown_results(attempt) if r.check == name]))
                for attempt in self.attempts
            ]
            last = [result for result in self.last_results if result.check == name]
            checks.append(Check(name, protects, past, last[:_SHOWN], len(last[_SHOWN:])))
        return checks

    @property
    def waivers(self) -> list[tuple[str, Waiver]]:
        declared = [(rule.name, rule.waiver) for rule in self.table.rules]
        declared.append(("history", self.table.history.waiver))
        return [(rule, waiver) for rule, waiver in declared if waiver]


def read_audits(project: Project, journal: Journal, language: Language) -> list[TableAudit]:
    """Read every table's attempts: by layer, and within it in the order of building."""
    layers = list(dict.fromkeys(table.layer for table in project.tables.values()))
    tables = sorted(project.tables.values(), key=lambda table: layers.index(table.layer))
    return [
        TableAudit(table, journal.history(table.key, ATTEMPTS)[::-1], language) for table in tables
    ]


def _shown_results(attempt: Outcome) -> Sequence[RuleResult]:
    """Return its results, less the passes of a table with no file yet, which mean nothing."""
    is_idle = attempt.status is Status.NOT_CONNECTED
    return [r for r in attempt.results if not (is_idle and r.verdict is Verdict.PASSED)]


def _rank(results: Sequence[RuleResult]) -> list[RuleResult]:
    newest_first = sorted(results, key=lambda result: result.subject, reverse=True)
    return sorted(newest_first, key=lambda result: WORST_FIRST.index(result.verdict))


def _worst(results: Sequence[RuleResult]) -> str:
    return _rank(results)[0].verdict if results else "skipped"


def _summarize(attempt: Outcome) -> str:
    """Return its status or worst verdict. A rule still learning shows only in its own check."""
    results = [r for r in _shown_results(attempt) if r.verdict is not Verdict.LEARNING]
    return _worst(results) if attempt.status.is_good else attempt.status
