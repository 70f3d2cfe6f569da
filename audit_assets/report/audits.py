"""Each table's checks as the journal remembers them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from audit_assets.checks.catalog import describe_checks
from audit_assets.outcomes import Outcome, RuleResult, Status, Verdict
from audit_assets.project.model.rules import Waiver
from audit_assets.project.model.tables import Project, Table
from audit_assets.state.journal import Journal

ATTEMPTS = 20
_SHOWN = 12
_WORST_FIRST = (
    Verdict.ERRORED,
    Verdict.FAILED,
    Verdict.WAIVED,
    Verdict.WARNED,
    Verdict.LEARNING,
    Verdict.PASSED,
    Verdict.EXEMPT,
)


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
class Audit:
    table: Table
    attempts: Sequence[Outcome]
    """Oldest first."""

    @property
    def past(self) -> list[tuple[datetime, str]]:
        return [(attempt.at, _in_a_word(attempt)) for attempt in self.attempts]

    @property
    def last_results(self) -> list[RuleResult]:
        return _ranked(_judged(self.attempts[-1])) if self.attempts else []

    @property
    def offences(self) -> list[RuleResult]:
        return [r for r in self.last_results if r.sample and r.verdict in _WORST_FIRST[:4]]

    @property
    def checks(self) -> list[Check]:
        checks = []
        for name, protects in describe_checks(self.table).items():
            past = [
                (attempt.at, _worst([r for r in _judged(attempt) if r.check == name]))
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


def audits(project: Project, journal: Journal) -> list[Audit]:
    """By layer, and within it in the order of building."""
    layers = list(dict.fromkeys(table.layer for table in project.tables.values()))
    tables = sorted(project.tables.values(), key=lambda table: layers.index(table.layer))
    return [Audit(table, journal.history(table.key, ATTEMPTS)[::-1]) for table in tables]


def _judged(attempt: Outcome) -> Sequence[RuleResult]:
    """That a table with no file yet breaks no rule is not worth showing in green."""
    is_idle = attempt.status is Status.NOT_CONNECTED
    return [r for r in attempt.results if not (is_idle and r.verdict is Verdict.PASSED)]


def _ranked(results: Sequence[RuleResult]) -> list[RuleResult]:
    newest_first = sorted(results, key=lambda result: result.subject, reverse=True)
    return sorted(newest_first, key=lambda result: _WORST_FIRST.index(result.verdict))


def _worst(results: Sequence[RuleResult]) -> str:
    return _ranked(results)[0].verdict if results else "skipped"


def _in_a_word(attempt: Outcome) -> str:
    """Of the rules that could judge; one still learning shows in its own check's strip."""
    results = [r for r in _judged(attempt) if r.verdict is not Verdict.LEARNING]
    return _worst(results) if attempt.status.is_good else attempt.status
