"""A table's next version, built and not yet audited."""

from dataclasses import dataclass
from uuid import uuid4

from audit_assets.engines.changes import Change, LedgerRecord
from audit_assets.outcomes import RuleResult
from audit_assets.project.model.invocation import Bindings
from audit_assets.project.model.tables import Table
from audit_assets.project.templating.templates import FULL_BUILD
from audit_assets.state.ledger import Batch, TableState, Watermark


@dataclass(frozen=True)
class Candidate:
    table: Table
    state: TableState
    """What the ledger will say."""
    relation: str
    """The table as it would be."""
    how: str
    changes: tuple[Change, ...] = ()
    new_rows: str | None = None
    """The rows that the published table lacks. None if any row may be new."""
    replaced_by: tuple[str, ...] = ()
    old_rows: str | None = None
    """Those published rows that a model's patch removes, if it removes by key."""
    bindings: Bindings = FULL_BUILD
    """What `changes()` and `touched()` gave the build."""
    is_unchanged: bool = False
    batches: tuple[Batch, ...] = ()
    loaded: str | None = None
    """The rows of those batches."""
    results: tuple[RuleResult, ...] = ()
    """Verdicts reached while building it."""
    notices: tuple[str, ...] = ()
    reread: frozenset[int] = frozenset()
    """Those of its batches that were published before, and are only read again."""
    revised: tuple[Batch, ...] = ()
    """Published batches whose profiles are to be stored again."""
    records: tuple[LedgerRecord, ...] = ()
    """What else the ledger gains if it is published."""


def new_epoch(mark: Watermark) -> Watermark:
    """Give the next version in a new epoch, so that incremental consumers compute every row."""
    return Watermark(uuid4().hex[:12], mark.version + 1, mark.last_batch)
