"""A ledger whose commits wait, so that several tables can be published in one transaction."""

from collections.abc import Sequence
from copy import copy

from audit_assets.engines.changes import Change, LedgerRecord
from audit_assets.state.ledger import Ledger


class PendingLedger(Ledger):
    """It reads as the ledger would after its commits, which may be of states and rejections."""

    def __init__(self, ledger: Ledger) -> None:
        vars(self).update(vars(ledger))
        self.states, self.rejections = copy(ledger.states), copy(ledger.rejections)
        self.commits: list[tuple[Sequence[Change], Sequence[LedgerRecord]]] = []

    def commit(self, changes: Sequence[Change], records: Sequence[LedgerRecord]) -> None:
        self.commits.append((changes, records))
        for record in records:
            self._apply(record)
