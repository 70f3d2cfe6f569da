"""Whether new rows find their parents as often as earlier ones did."""

from collections.abc import Sequence
from datetime import date

from audit_assets.checks.history.contents import FEWEST_ROWS, UNLIKELY
from audit_assets.checks.history.past import WINDOW, AcceptedDay
from audit_assets.checks.history.statistics import quantile, surprise
from audit_assets.checks.history.verdicts import finished, is_skipped
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.project.model.rules import Relationship
from audit_assets.project.model.tables import Table

FALL = 0.3
FEWEST_PUBLISHES = 5


def judge_parents(
    table: Table,
    rule_name: str,
    history: Sequence[tuple[int, int]],
    found: int,
    total: int,
    day: date,
    acceptances: Sequence[AcceptedDay] = (),
) -> RuleResult:
    """Judge `found` of `total` new keys, against the same counts of earlier publishes.

    `history` is oldest first. The result's rule is `parents:<column>`.
    """
    test = next((rule.test for rule in table.rules if rule.name == rule_name), None)
    column, parent = (
        (test.column, test.to) if isinstance(test, Relationship) else (rule_name, "its parent")
    )
    rule = f"parents:{column}"
    if reason := is_skipped(table, rule):
        return RuleResult("history", rule, Verdict.EXEMPT, f"Not judged: {reason}")
    if not total:
        return RuleResult("history", rule, Verdict.EXEMPT, f"No new {column} to look up.")

    earlier = [(hits, keys) for hits, keys in history if keys][-WINDOW:]
    restarts = [given.day for given in acceptances if given.new_normal and given.rule == rule]
    if restarts:  # Publishes carry no day; there is about one a day.
        earlier = earlier[-max((day - max(restarts)).days, 1) :]
    share = found / total
    message = f"{found:,} of {total:,} new values of {column} ({share:.0%}) are in {parent}"
    if sum(keys for _, keys in earlier) < FEWEST_ROWS:
        message += "; too few earlier rows to know what is usual."
        result = RuleResult("history", rule, Verdict.LEARNING, message, observed=share)
        return finished(result, table, day)

    shares = [hits / keys for hits, keys in earlier]
    usual = quantile(shares, 0.5)
    least = min(quantile(shares, 0.1), max(shares[-3:]))
    # A first load finds more parents than a day's file does, as stragglers have had time to come.
    low = max(least - FALL, least / 4) if len(earlier) >= FEWEST_PUBLISHES else least / 3
    is_off = share < low and surprise(total - found, total, max(1 - least, 0.05)) > UNLIKELY
    low = low if is_off else min(low, share)
    result = RuleResult(
        "history",
        rule,
        Verdict.FAILED if is_off else Verdict.PASSED,
        f"{message}; expected about {usual:.0%} (range {low:.0%} to 100%).",
        observed=round(share, 4),
        expected=round(usual, 4),
        low=round(low, 4),
        high=1,
    )
    is_accepted = any(given.rule == rule and given.day == day for given in acceptances)
    return finished(result, table, day, is_accepted=is_accepted)
