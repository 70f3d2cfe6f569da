from datetime import UTC, date, datetime

import pytest

from audit_assets.outcomes import Outcome, RuleKind, RuleResult, RuleScope, Status, Verdict
from audit_assets.settings import DataDir
from audit_assets.state.journal import Journal
from audit_assets.state.ledger import HistoryFailure, Rejection, rejection_record
from audit_assets.state.rule_text import format_rule, format_subject

DAY = date(2026, 3, 1)
FORMAT_1 = {
    ("volume", "2026-03-01"): RuleScope(RuleKind.VOLUME, day=DAY),
    ("scale:net: R$", "2026-03-01"): RuleScope(RuleKind.SCALE, "net: R$", DAY),
    ("parents:id", ""): RuleScope(RuleKind.PARENTS, "id"),
    ("never_shrinks", "1200 to 0 rows"): RuleScope(RuleKind.NEVER_SHRINKS, rows=(1200, 0)),
    ("retracted_rows", "batches 9 10"): RuleScope(RuleKind.RETRACTED_ROWS, batch_ids=(9, 10)),
}


@pytest.mark.parametrize(("texts", "scope"), FORMAT_1.items())
def test_a_hold_is_stored_as_two_texts_and_read_back_typed(texts, scope):
    assert (format_rule(scope), format_subject(scope)) == texts
    held = HistoryFailure(*texts, "Odd.")
    assert held.scope == Rejection(f"{held.rule}: Odd.", held=[held]).first_failure == scope


@pytest.mark.parametrize("scope", FORMAT_1.values())
def test_the_ledger_keeps_a_scope_whatever_the_texts_say(workspace, scope):
    rejection = Rejection("Odd.", [], [HistoryFailure("", "", "Odd.", [], scope)], scope)
    with workspace.opened() as run:
        run.ledger.commit([], [rejection_record("bronze.orders", rejection)])
    with workspace.opened() as run:
        read = run.ledger.rejections["bronze.orders"]
    assert (read.first_failure, read.held[0].scope) == (scope, scope)


def test_a_declared_rule_whose_name_begins_like_a_rule_on_history_is_none():
    assert Rejection("future:sold_at: Ahead.").first_failure.kind is RuleKind.FUTURE
    assert Rejection("futures_are_priced: 1 of 2 rows").first_failure.kind is RuleKind.OTHER


def test_the_journal_gives_results_on_history_their_scope_back(tmp_path):
    results = [RuleResult("history", r, Verdict.FAILED, "Odd.", subject=s) for r, s in FORMAT_1]
    results.append(RuleResult("contract", "volume", Verdict.FAILED, "Declared."))
    outcome = Outcome("t", Status.BLOCKED, datetime.now(UTC), results=tuple(results))
    with Journal.open(DataDir(tmp_path)) as journal:
        journal.record("run", outcome)
        read = journal.snapshot().tables["t"].latest.results
    assert [result.scope for result in read] == [*FORMAT_1.values(), RuleScope()]
