"""Whether new rows find their parents as often as earlier ones did."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from audit_assets.checks.catalog import find_monitored_relationships
from audit_assets.checks.history.acceptances import find_unused_acceptances
from audit_assets.checks.history.detectors.base import FEWEST_ROWS
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.past import WINDOW
from audit_assets.checks.history.results import finalize, find_skip_reason, make_result
from audit_assets.checks.history.statistics import UNLIKELY, quantile, score_binomial_tail
from audit_assets.checks.probes import select_orphans
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict
from audit_assets.project.model.rules import Relationship
from audit_assets.project.model.tables import Table
from audit_assets.sql.quoting import quote
from audit_assets.sql.time_zones import load_zone

FALL = 0.3
FEWEST_PUBLISHES = 5


def check_parents(new: HistoryInput) -> tuple[HistoryInput, list[RuleResult]]:
    """Count and check each monitored relationship, and add the counts to the table's state."""
    table, state = new.table, new.state
    counts, results = dict(state.parents), []
    day = (state.data_at or new.now).astimezone(load_zone(new.project.timezone)).date()
    for name, test in find_monitored_relationships(table).items():
        found = total = 0
        is_own = test.to == table.key
        # A rule that is new learns from the rows that are there.
        has_news = not new.is_unchanged or name not in counts
        if has_news and (is_own or new.ledger.state(test.to).is_connected):
            rows = new.new_rows or new.relation
            keyed = f"(select * from {rows} as keyed where {quote(test.column)} is not null)"
            parent = new.relation if is_own else new.relation_of(test.to)
            total = new.engine.count(keyed)
            if total:
                found = total - new.engine.count(f"({select_orphans(test, keyed, parent)})")
        # After a retraction, parents are missing for a recorded reason.
        earlier = () if state.retractions > new.published.retractions else counts.get(name, ())
        # It is tied to the version: a file that comes after `accept` moves the day.
        accepted = find_unused_acceptances(new, RuleKind.PARENTS, test.column)
        files = [batch.file for batch in new.batches if batch.rows]
        results.append(
            check_match_rate(table, test, earlier, found, total, day, bool(accepted), files)
        )
        if any(entry.new_normal for entry in accepted):
            earlier = ()
        if total:
            counts[name] = (*earlier, (found, total))[-WINDOW:]
    return replace(new, state=replace(state, parents=counts)), results


def check_match_rate(
    table: Table,
    test: Relationship,
    history: Sequence[tuple[int, int]],
    found: int,
    total: int,
    day: date,
    is_accepted: bool = False,
    files: Sequence[str] = (),
) -> RuleResult:
    """Check `found` of `total` new keys against the counts of earlier publishes, oldest first."""
    rule = RuleScope(RuleKind.PARENTS, test.column)
    if reason := find_skip_reason(table, rule):
        return make_result(rule, Verdict.EXEMPT, f"Not judged: {reason}")
    if not total:
        return make_result(rule, Verdict.EXEMPT, f"No new {test.column} to look up.")
    earlier = [(hits, keys) for hits, keys in history if keys][-WINDOW:]
    share = found / total
    message = f"{found:,} of {total:,} new values of {test.column} ({share:.0%}) are in {test.to}"
    if sum(keys for _, keys in earlier) < FEWEST_ROWS:
        message += "; too few earlier rows to know what is usual."
        return finalize(make_result(rule, Verdict.LEARNING, message, share), table, day)

    shares = [hits / keys for hits, keys in earlier]
    usual = quantile(shares, 0.5)
    least = min(quantile(shares, 0.1), max(shares[-3:]))
    # A first load finds more parents than a day's file does, as stragglers have had time to come.
    low = max(least - FALL, least / 4) if len(earlier) >= FEWEST_PUBLISHES else least / 3
    is_off = (
        share < low and score_binomial_tail(total - found, total, max(1 - least, 0.05)) > UNLIKELY
    )
    low = low if is_off else min(low, share)
    verdict = Verdict.FAILED if is_off else Verdict.PASSED
    message += f"; expected about {usual:.0%} (range {low:.0%} to 100%)."
    result = make_result(rule, verdict, message, round(share, 4), round(usual, 4), round(low, 4), 1)
    return finalize(result, table, day, is_accepted, files)
