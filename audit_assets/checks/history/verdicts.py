"""What every result of a check on history is given before it leaves: its day, and the way out."""

from dataclasses import replace
from datetime import date

from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.project.model.tables import Source, Table

_CURES = {
    "volume": "If rows are missing, replace the file with a whole one.",
    "missing_day": "Put that day's file in the landing folder.",
    "companions": "Put that day's file in the landing folder.",
    "null_rate": "If the column was emptied or renamed, replace the file, or add an alias.",
    "scale": "If the unit or the decimal mark changed, replace the file.",
    "mix": "If the export was filtered or overwritten, replace the file.",
    "old_rows": "If an old export was sent again, replace the file or remove it.",
    "parents": "If the parents are late, load them; if the keys changed form, replace the file.",
}


def is_skipped(table: Table, rule: str) -> str | None:
    """The reason for which the rule, or its column, is not judged."""
    name, _, column = rule.partition(":")
    skip = table.history.skip
    return skip.get(rule) or skip.get(name) or skip.get(column)


def finished(result: RuleResult, table: Table, day: date, is_accepted: bool = False) -> RuleResult:
    if result.verdict != Verdict.FAILED:
        return replace(result, subject=day.isoformat())
    if is_accepted:
        message = f"Accepted as real: {result.message}"
        return replace(result, subject=day.isoformat(), verdict=Verdict.PASSED, message=message)
    return replace(result, subject=day.isoformat(), failures=1, advice=_advice(result.rule, table))


def _advice(rule: str, table: Table) -> str:
    name, _, column = rule.partition(":")
    is_source = isinstance(table, Source)
    if rule == "future":
        return "Correct the date in the name of the file."
    if name == "future":
        return (
            f"Correct the value{', or the date in the name of the file' if is_source else ''}. "
            f"If {column} is a promise or a plan, set event_time on {table.key} to the columns "
            "that say when something happened."
        )
    cure = _CURES[name] if is_source or name == "parents" else "Check the model and its inputs."
    return (
        f"{cure} If it is real, run: audit-assets accept {table.key} --reason '...' "
        "(with --new-normal if it will stay so)."
    )
