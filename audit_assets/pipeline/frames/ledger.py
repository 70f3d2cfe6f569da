"""An audited asset's ledger, which lies in the journal, as the asset has no warehouse of ours.

Each day's batch and rejection is an entry of its own, so that partitions which are audited at the
same time need no lock, and do not overwrite each other.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from audit_assets.engines.changes import Change, LedgerRecord
from audit_assets.engines.duckdb.engine import DuckDBEngine
from audit_assets.engines.local import connect
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.asset_store import AssetStore
from audit_assets.state.journal import Journal
from audit_assets.state.ledger import Ledger


class ScratchEngine(DuckDBEngine):
    """A DuckDB in memory that publishes no table. It keeps the ledger's new records in a list."""

    def __init__(self, data: DataDir, project: Project, stored: Sequence[LedgerRecord]) -> None:
        self._stored = [*stored]
        self.written: list[LedgerRecord] = []
        super().__init__(data, project, lambda message: None, read_only=False)

    def _open(
        self, stack: ExitStack, data: DataDir, project: Project, progress: Callable[[str], None]
    ) -> duckdb.DuckDBPyConnection:
        spill = Path(stack.enter_context(TemporaryDirectory(prefix="audit-assets-")))
        return stack.enter_context(connect(":memory:", project, spill=spill))

    def records(self) -> list[LedgerRecord]:
        return self._stored

    def publish(self, changes: Sequence[Change], records: Sequence[LedgerRecord]) -> None:
        self.written += records


def read_records(
    store: AssetStore, key: str, without_days: Sequence[date] = ()
) -> Iterator[LedgerRecord]:
    """Read the ledger but for its rejections, and for the batches that are about to be replaced."""
    for body in store.read_ledger("state", key).values():
        yield LedgerRecord("state", key, "", body)
    replaced = {day.isoformat() for day in without_days}
    for number, (day, body) in enumerate(store.read_ledger("batch", key).items(), 1):
        if day not in replaced:
            yield LedgerRecord("batch", key, str(number), body | {"id": number})
    for name, body in store.read_ledger("acceptance", key).items():
        yield LedgerRecord("acceptance", key, name, body)


def _read_rejection(store: AssetStore, key: str) -> Iterator[LedgerRecord]:
    """Read the rejections of all partitions as one, which holds all that any of them holds."""
    each = sorted(store.read_ledger("rejection", key).values(), key=lambda body: not body["held"])
    for first in each[:1]:
        held = [entry for body in each for entry in body["held"]]
        yield LedgerRecord("rejection", key, "", first | {"held": held})


def save_records(store: AssetStore, records: Sequence[LedgerRecord], days: Sequence[date]) -> None:
    """Store what was written for these days. Call it within a transaction."""
    own = {day.isoformat() for day in days}
    for record in records:
        key, body = record.table, record.body
        if body and record.kind == "state":
            store.save_ledger("state", key, "", body)
        elif body and record.kind == "acceptance":
            store.save_ledger("acceptance", key, record.key, body)
        elif body and record.kind == "batch":
            # Another run may have replaced an earlier day whose profile this one trimmed.
            stored = store.read_ledger("batch", key, body["day"]).get(body["day"], {})
            if body["day"] in own or stored.get("sha256") == body["sha256"]:
                store.save_ledger("batch", key, body["day"], body)
            if body["day"] in own:
                _pin_acceptances(store, key, body["day"], body["sha256"])


def _pin_acceptances(store: AssetStore, key: str, day: str, sha256: str) -> None:
    """Tie the day's acceptances to the rows that were written, so that they cover no others.

    Until then they cover any rows of that day, as a function seldom returns the same twice.
    """
    for name, body in store.read_ledger("acceptance", key).items():
        if body["held"]["scope"]["day"] == day:
            held = body["held"] | {"contents": [sha256]}
            store.save_ledger("acceptance", key, name, body | {"held": held})


@contextmanager
def open_scratch_run(
    project: Project, data: DataDir, stored: Sequence[LedgerRecord], now: datetime
) -> Iterator[tuple[RunContext, list[LedgerRecord]]]:
    """Give a run on this ledger, and the list in which the records that it writes are kept."""
    invocation = Invocation(now.astimezone(load_zone(project.timezone)).date())
    with closing(ScratchEngine(data, project, stored)) as engine:
        ledger = Ledger(engine)
        run = RunContext(project, data, engine, ledger, invocation, lambda: now, invocation.log)
        yield run, engine.written


@contextmanager
def open_asset_run(project: Project, data: DataDir) -> Iterator[RunContext]:
    """Open the ledgers of these assets for `accept`, and store what it writes."""
    with Journal.open(data) as journal:
        store = AssetStore(journal)
        stored = [
            record
            for key in project.tables
            for record in (*read_records(store, key), *_read_rejection(store, key))
        ]
        with open_scratch_run(project, data, stored, datetime.now(UTC)) as (run, written):
            yield run
            with journal.transaction():
                save_records(store, written, ())
