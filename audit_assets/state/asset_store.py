"""Stores in the journal what is known of a user's own Dagster assets.

They have no project file and no warehouse of ours, so their declarations and their ledger are
here too. `status` and the watchdog then need nothing but the journal.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from audit_assets.project.model.assets import Audited, Fault, Watch
from audit_assets.state.journal import Journal
from audit_assets.state.journal_connection import report_errors
from audit_assets.state.journal_json import JsonCodec
from audit_assets.state.journal_schema import OUTCOMES

# Apart from the tables of format 1, which neither has it nor minds it.
_METADATA = sa.MetaData()
_ENTRIES = sa.Table(
    "journal_assets",
    _METADATA,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("kind", "table_key", "name")),
    sa.Column("body", sa.Text, nullable=False),
)
_WATCH = JsonCodec(Watch, "the record of watch_assets")
_AUDITED = JsonCodec(Audited, "an audited asset's declaration")
_FAULT = JsonCodec(Fault, "an asset's failure")
_FAULT_KINDS = ("fault", "unfinished")
LedgerKind = Literal["state", "batch", "rejection", "acceptance"]


class AssetStore:
    def __init__(self, journal: Journal) -> None:
        self._connection = journal.connection

    def read_watch(self) -> Watch | None:
        with report_errors(self._connection.name):
            return next((_WATCH.decode(row.body) for row in self._read("watch")), None)

    def save_watch(self, watch: Watch) -> None:
        self._save("watch", "", "", _WATCH.encode(watch))

    def read_audited(self) -> dict[str, Audited]:
        with report_errors(self._connection.name):
            return {row.table_key: _AUDITED.decode(row.body) for row in self._read("audited")}

    def save_audited(self, key: str, audited: Audited | None) -> None:
        self._save("audited", key, "", _AUDITED.encode(audited) if audited else None)

    def forget_declarations(self) -> None:
        """Stop watching every asset until it is next seen. Failures and history stay."""
        self._save("watch", "", "", None)
        for key in self.read_audited():
            self.save_audited(key, None)

    def read_faults(self) -> dict[str, list[Fault]]:
        """Read, by table, the failures that the gate recorded."""
        found = defaultdict(list)
        with report_errors(self._connection.name):
            for row in (row for kind in _FAULT_KINDS for row in self._read(kind)):
                found[row.table_key].append(_FAULT.decode(row.body))
        return dict(found)

    def save_fault(self, key: str, fault: Fault) -> None:
        self.clear_faults(key, fault.partition)
        self._save("fault", key, fault.partition, _FAULT.encode(fault))

    def save_unfinished(self, key: str, fault: Fault) -> None:
        """Store a failure in advance, beside the last one, in case the process is killed."""
        self._save("unfinished", key, fault.partition, _FAULT.encode(fault))

    def clear_faults(self, key: str, partition: str) -> None:
        for kind in _FAULT_KINDS:
            self._save(kind, key, partition, None)

    def read_ledger(
        self, kind: LedgerKind, key: str, name: str | None = None
    ) -> dict[str, dict[str, Any]]:
        """Read a table's entries of one kind by name, in order, or only the one with this name."""
        named = [] if name is None else [_ENTRIES.c.name == name]
        with report_errors(self._connection.name):
            rows = self._read(kind, _ENTRIES.c.table_key == key, *named)
            return {row.name: json.loads(row.body) for row in rows}

    def save_ledger(
        self, kind: LedgerKind, key: str, name: str, body: Mapping[str, Any] | None
    ) -> None:
        self._save(kind, key, name, None if body is None else json.dumps(body))

    def prune_outcomes(self, key: str, before: datetime) -> None:
        is_old = OUTCOMES.c.table_key == key, OUTCOMES.c.recorded_at < before
        self._connection.execute(OUTCOMES.delete().where(*is_old))

    def _read(self, kind: str, *where: sa.ColumnElement[bool]) -> list[Any]:
        if not self._connection.has_table(_ENTRIES):
            return []
        query = _ENTRIES.select().where(_ENTRIES.c.kind == kind, *where)
        return [*self._connection.execute(query.order_by("table_key", "name"))]

    def _save(self, kind: str, key: str, name: str, body: str | None) -> None:
        place = {"kind": kind, "table_key": key, "name": name}
        with self._connection.transaction():
            if not self._connection.has_table(_ENTRIES):
                self._connection.create_tables(_METADATA)
            if body is None:
                self._connection.execute(_ENTRIES.delete().filter_by(**place))
            else:
                self._connection.upsert(_ENTRIES, {**place, "body": body}, {"body": body})
