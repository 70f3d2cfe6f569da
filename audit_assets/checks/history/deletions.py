"""The rule on how many rows a database or a watched table may lose from one run to the next."""

import math
from dataclasses import replace
from itertools import pairwise

from audit_assets.checks.history.acceptances import find_unused_acceptances
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.past import WINDOW
from audit_assets.checks.history.results import find_skip_reason, make_result, set_scope
from audit_assets.ingest.landing.pull_names import lists_deletions
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict
from audit_assets.project.model.tables import Source, WatchedTable

BLOCKS_ABOVE = 0.18
"""The share of its rows by which a snapshot may fall, too."""
WARNS_ABOVE = 0.01
_ROOM = 1.5
_SEEN_OFTEN = 3
_KIND = RuleKind.DELETIONS


def check_deletions(new: HistoryInput, source: Source | WatchedTable) -> RuleResult | None:
    """Judge what is deleted, whatever was added beside it. It needs no baseline."""
    before = new.published.rows
    if not before or new.is_unchanged or find_skip_reason(source, RuleScope(_KIND)):
        return None
    live = [b for b in new.ledger.batches(source.key) if not b.retracted]
    if isinstance(source, WatchedTable):
        deleted, earlier = max(before - new.state.rows, 0), list(new.published.losses)
    elif source.mirror_key:
        deleted = sum(
            b.rows for b in new.batches if lists_deletions(b.file) and b.id not in new.reread
        )
        earlier = [batch.rows for batch in live if lists_deletions(batch.file)]
    else:
        deleted = max(before - new.state.rows, 0)
        earlier = [a.rows - b.rows for a, b in pairwise(b for b in live if not b.repeat_of)]
    earlier = sorted(earlier[-WINDOW:], reverse=True)
    accepted = [e for e in new.ledger.acceptances(source.key) if e.held.scope.kind is _KIND]
    shares = [1 - r[1] / r[0] for e in accepted if e.new_normal and (r := e.held.scope.rows)]
    usual = max([0.0, *earlier[_SEEN_OFTEN - 1 : _SEEN_OFTEN], *(s * before for s in shares)])
    chance = min(2 * math.sqrt(before), before / 2)
    most = math.floor(max(BLOCKS_ABOVE * before, chance, _ROOM * usual))
    gone = f"{deleted:,} of its {before:,} rows are gone from {source.provider}"
    message = f"{gone}; expected at most {most:,}."
    result = make_result(_KIND, Verdict.PASSED, message, deleted, low=0, high=most)
    if deleted <= most:
        if deleted > max(WARNS_ABOVE * before, chance, _ROOM * max([0, *earlier])):
            message = f"{gone}, which is more than in any recent run."
            return replace(result, verdict=Verdict.WARNED, message=message)
        return result
    for entry in reversed(find_unused_acceptances(new, _KIND)):
        if (rows := entry.held.scope.rows) and before - deleted >= rows[1]:
            message += f" Accepted by {entry.decision.by}: {entry.decision.reason}"
            return replace(result, message=message)
    return replace(
        set_scope(result, RuleScope(_KIND, rows=(before, before - deleted))),
        verdict=Verdict.FAILED,
        failures=deleted,
        advice=f"Restore them there, and run again. If they should go, run: "
        f"audit-assets accept {source.key} --reason '...' (with --new-normal if it will recur).",
    )
