"""A rule's scope as the two texts that users read and that format 1 stores, and back.

Only records in format 1, which the journal still uses, are read back from these texts.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from audit_assets.outcomes import RuleKind, RuleResult, RuleScope


def format_rule(scope: RuleScope) -> str:
    return scope.kind.value if scope.column is None else f"{scope.kind}:{scope.column}"


def format_subject(scope: RuleScope) -> str:
    if scope.rows:
        return f"{scope.rows[0]} to {scope.rows[1]} rows"
    if scope.batch_ids:
        return f"batches {' '.join(map(str, scope.batch_ids))}"
    return str(scope.day or "")


def parse_scope(rule: str, subject: str = "") -> RuleScope:
    name, _, column = rule.partition(":")
    scope, words = RuleScope(RuleKind(name), column or None), subject.split()
    if not words or scope.kind is RuleKind.OTHER:
        return scope
    if scope.kind in (RuleKind.NEVER_SHRINKS, RuleKind.DELETIONS):
        return replace(scope, rows=(int(words[0]), int(words[2])))
    if scope.kind is RuleKind.RETRACTED_ROWS:
        return replace(scope, batch_ids=tuple(map(int, words[1:])))
    return replace(scope, day=date.fromisoformat(subject))


def parse_first_failure(message: str, held: Iterable[RuleScope]) -> RuleScope:
    """Read the rule that begins a rejection's message. A column's name may hold a colon."""
    named = (scope for scope in held if message.startswith(f"{format_rule(scope)}: "))
    return next(named, parse_scope(message.partition(": ")[0]))


def restore_scope(result: RuleResult) -> RuleResult:
    if result.check != "history":
        return result
    return replace(result, scope=parse_scope(result.rule, result.subject))
