"""Checks that a source has as many rows, and the same sums, as its origin had when pulled."""

from datetime import datetime
from decimal import Decimal

from audit_assets.engines.base import Engine
from audit_assets.ingest.extractors.pulls import Totals
from audit_assets.outcomes import AGREEMENT, RuleResult, Verdict
from audit_assets.project.model.calendars import local_time
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import quote


def check_agreement(
    engine: Engine,
    source: Source,
    rows: str,
    totals: Totals | None,
    agreed_at: datetime | None,
    timezone: str,
) -> list[RuleResult]:
    """Compare the candidate's `rows` with the totals. Without totals, say when they last agreed."""
    if totals is None:
        if agreed_at is None:
            return []
        message = (
            f"Last compared with {source.provider} at {local_time(agreed_at, timezone)}. Rows that "
            "were deleted or committed late since then are found by the next full check."
        )
        return [RuleResult("contract", AGREEMENT, Verdict.EXEMPT, message)]
    measures = ["count(*)", *(f"coalesce(sum({quote(name)}), 0)" for name in totals.sums)]
    (found,) = engine.rows(f"select {', '.join(measures)} from {rows} as candidate")
    ours = dict(zip(("rows", *(f"sum of {name}" for name in totals.sums)), found, strict=True))
    theirs = dict(zip(ours, [totals.rows, *map(Decimal, totals.sums.values())], strict=True))
    origin = f"{source.provider} as of {local_time(totals.at, timezone)}"
    differences = "; ".join(
        f"{name} {value:,} here and {theirs[name]:,} there"
        for name, value in ours.items()
        if value != theirs[name]
    )
    if totals.withheld:
        verdict, failures = Verdict.WARNED, totals.withheld
        message = f"It differs from {origin} in {failures:,} rows whose changes were retracted."
        advice = "Mend those rows there, or take the batch in again with `retract ID --reload`."
    elif differences:
        verdict, failures, message = Verdict.FAILED, 1, f"It differs from {origin}: {differences}."
        advice = "See that the key is unique there, and that no summed value is read as null."
    else:
        shown = ", ".join(f"{name} {value:,}" for name, value in ours.items())
        verdict, failures, message, advice = (
            Verdict.PASSED,
            0,
            f"Agrees with {origin}: {shown}.",
            "",
        )
    return [RuleResult("contract", AGREEMENT, verdict, message, failures, advice)]
