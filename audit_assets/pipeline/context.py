"""The objects that every step of one run shares, and the SQL that reads a published table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from audit_assets.engines.base import Engine
from audit_assets.ingest.landing.files import Scan, scan
from audit_assets.ingest.mirror import select_present
from audit_assets.ingest.watched import open_watched
from audit_assets.pipeline.candidate import Candidate
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Project, Source, Table, WatchedTable
from audit_assets.settings import DataDir
from audit_assets.sql import quoting
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.ledger import Batch, Ledger, TableState


@dataclass(frozen=True)
class RunContext:
    project: Project
    data: DataDir
    engine: Engine
    ledger: Ledger
    invocation: Invocation
    clock: Callable[[], datetime]
    progress: Callable[[str], None]
    held_logs: dict[tuple[str, str, int], str] = field(default_factory=dict)
    """By table, epoch and version, the logs of changes that are not stored."""
    withdrawn: list[str] = field(default_factory=list)
    """The tables that this run took out of the release."""
    observers: list[Callable[[Candidate], None]] = field(default_factory=list)
    """Each is shown every audited candidate, before it is published or rejected."""
    watched_rows: dict[str, str] = field(default_factory=dict)
    """How this run reads each watched table that it has opened."""
    compiled: dict[str, str] = field(default_factory=dict)
    """The SQL that dbt ran for each of its tables."""
    _scans: dict[str, Scan] = field(default_factory=dict)

    @property
    def is_plan(self) -> bool:
        """A plan's engine stores nothing. Whatever writes to `published/` must ask this first."""
        return self.data.is_plan

    @property
    def today(self) -> date:
        """By the wall clock, whatever `as_of` is."""
        return self.clock().astimezone(load_zone(self.project.timezone)).date()

    def quietly(self) -> "RunContext":
        """Give the same run, in which a model that is rendered once more does not log twice."""
        return replace(self, invocation=replace(self.invocation, log=lambda message: None))

    def landing(self, source: Source) -> Scan:
        if source.key not in self._scans:
            self._scans[source.key] = scan(self.data, source)
        return self._scans[source.key]

    def forget_landing(self, source: Source) -> None:
        """Have the source's folder scanned again, after a pull has added to it."""
        self._scans.pop(source.key, None)

    def state(self, key: str) -> TableState:
        return self.ledger.state(key)

    def relation(self, key: str) -> str:
        """A published table as its consumers see it."""
        table = self.project.tables[key]
        if isinstance(table, Source):
            return live_rows(table, quoting.relation(key), self.ledger.batches(key))
        if isinstance(table, WatchedTable):
            return self.watched_rows.get(key) or open_watched(self.engine, table, freeze=False).rows
        return quoting.relation(key)

    def retractions(self, table: Table) -> int:
        return self.ledger.count_retracted(self.project.ancestors(table.key))

    def deletions(self, table: Table) -> int:
        """Count the rows that the databases upstream have deleted."""
        sources = {source.key for source in self.project.sources}.union(self.project.watched)
        upstream = sources.intersection(self.project.ancestors(table.key))
        return sum(self.state(key).deletions for key in upstream)


def latest_snapshot(batches: Iterable[Batch]) -> int:
    """The batch that holds the rows of the latest snapshot; 0 if there is none."""
    live = [batch for batch in batches if not batch.retracted]
    if not live:
        return 0
    latest = max(live, key=lambda batch: batch.order)
    return latest.repeat_of or latest.id


def live_rows(source: Source, bronze: str, batches: list[Batch]) -> str:
    """Bronze keeps everything. Consumers see neither retracted batches nor older snapshots,
    nor the rows that a database has replaced or deleted.

    They see an undated file that a wrong clock loaded under its corrected day.
    """
    if moved := [batch for batch in batches if batch.misdated == "surely" and not batch.is_dated]:
        cases = " ".join(f"when {b.id} then {quoting.literal(b.day)}" for b in moved)
        day = f"case _batch_id {cases} else _batch_day end as _batch_day"
        bronze = f"(select * replace ({day}) from {bronze} as stamped)"
    if source.mirror_key:
        return select_present(bronze, source.mirror_key, batches)
    if source.extract == "snapshot":
        condition = f"_batch_id = {latest_snapshot(batches)}"
    elif retracted := [batch.id for batch in batches if batch.retracted]:
        condition = f"_batch_id not in ({quoting.literals(retracted)})"
    else:
        return bronze
    return f"(select * from {bronze} as bronze where {condition})"
