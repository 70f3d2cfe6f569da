"""Make the result of a rule on history, and give it its day and advice."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from audit_assets.checks.offending_files import name_files
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict
from audit_assets.project.model.tables import Source, Table, WatchedTable
from audit_assets.state.rule_text import format_rule, format_subject

ACCEPTED = "Accepted as real"
_UNRESERVED = (RuleKind.REPEATS, RuleKind.HOURS, RuleKind.SHAPE, RuleKind.VARIETY, RuleKind.SWAP)
_CURES = {
    RuleKind.VOLUME: "If rows are missing, replace {file} with a whole one.",
    RuleKind.MISSING_DAY: "Put that day's file in the landing folder.",
    RuleKind.COMPANIONS: "Put that day's file in the landing folder.",
    RuleKind.NULL_RATE: "If the column was emptied or renamed, replace {file}, or add an alias.",
    RuleKind.SCALE: "If the unit or the decimal mark changed, replace {file}.",
    RuleKind.MIX: "If the export was filtered or overwritten, replace {file}.",
    RuleKind.REPEATS: "If rows were exported twice, replace {file}.",
    RuleKind.HOURS: "If the export ran early or in another time zone, replace {file}.",
    RuleKind.SHAPE: "If a spreadsheet or a narrow field changed the values, replace {file}.",
    RuleKind.VARIETY: "If the column was overwritten or rounded, replace {file}.",
    RuleKind.SWAP: "If the header does not match the columns, replace {file}.",
    RuleKind.OLD_ROWS: "If an old export was sent again, replace {file} or remove it.",
    RuleKind.PARENTS: (
        "If the parents are late, load them; if the keys changed form, replace {file}."
    ),
}


def make_result(
    about: RuleKind | RuleScope,
    verdict: Verdict,
    message: str,
    observed: float | None = None,
    expected: float | None = None,
    low: float | None = None,
    high: float | None = None,
) -> RuleResult:
    scope = about if isinstance(about, RuleScope) else RuleScope(about)
    result = RuleResult("history", "", verdict, message, observed=observed, expected=expected)
    return set_scope(replace(result, low=low, high=high), scope)


def set_scope(result: RuleResult, scope: RuleScope) -> RuleResult:
    return replace(result, scope=scope, rule=format_rule(scope), subject=format_subject(scope))


def find_skip_reason(table: Table, scope: RuleScope) -> str | None:
    """Give the reason for which the rule, or its column, is not checked."""
    skip = table.history.skip
    # A column may have the name of a rule, such as hours, and is then what the name means.
    is_column = any(column.name == scope.kind for column in table.columns)
    of_rule = None if is_column and scope.kind in _UNRESERVED else skip.get(scope.kind)
    return of_rule or skip.get(scope.column or "")


def finalize(
    result: RuleResult,
    table: Table,
    day: date,
    is_accepted: bool = False,
    files: Sequence[str] = (),
) -> RuleResult:
    """Set the result's day. A failure passes if it was accepted, and else gets its advice."""
    result = set_scope(result, replace(result.scope, day=day))
    if result.verdict != Verdict.FAILED:
        return result
    if is_accepted:
        message = f"{ACCEPTED}: {result.message}"
        return replace(result, verdict=Verdict.PASSED, message=message)
    return replace(result, failures=1, advice=_advise(result.scope, table, name_files(files)))


def _advise(scope: RuleScope, table: Table, file: str) -> str:
    is_source = isinstance(table, Source) and table.is_fed_by_files
    if scope.kind is RuleKind.FUTURE and scope.column is None:
        return f"Correct the date in the name of {file}."
    if scope.kind is RuleKind.FUTURE:
        return (
            f"Correct the value{f', or the date in the name of {file}' if is_source else ''}. "
            f"If {scope.column} is a promise or a plan, set event_time on {table.key} to the "
            "columns that say when something happened."
        )
    has_cure = is_source or scope.kind is RuleKind.PARENTS
    cure = _CURES[scope.kind].format(file=file) if has_cure else "Check the model and its inputs."
    if isinstance(table, Source) and not is_source:
        cure = f"If it is wrong, mend {table.provider}: the next run pulls again."
    elif isinstance(table, WatchedTable):
        cure = f"If it is wrong, mend {table.provider}, then run again."
    return (
        f"{cure} If it is real, run: audit-assets accept {table.key} --reason '...' "
        "(with --new-normal if it will stay so)."
    )
