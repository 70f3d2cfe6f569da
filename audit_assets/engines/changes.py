"""What an engine can be asked to publish. Tables are named `schema.name`; the rest is SQL."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from audit_assets.sql.quoting import literals, quote_all, same_key


@dataclass(frozen=True)
class Replace:
    """The staged table takes the table's place, whether or not there was one."""

    table: str
    staged: str


@dataclass(frozen=True)
class Patch:
    """Deletes the rows that match `keys`, if given, on `key_columns`, and adds the staged rows."""

    table: str
    staged: str
    columns: tuple[str, ...]
    keys: str | None = None
    key_columns: tuple[str, ...] = ()

    def applied_to(self, current: str) -> str:
        """Return the relation `current` as it would be after this patch."""
        kept = f"select {quote_all(self.columns)} from {current} as kept"
        if self.keys is not None:
            matches = same_key(self.key_columns, "gone", "kept")
            kept += f" where not exists (select 1 from {self.keys} as gone where {matches})"
        return f"({kept} union all select {quote_all(self.columns)} from {self.staged} as fresh)"


@dataclass(frozen=True)
class View:
    table: str
    select: str


@dataclass(frozen=True)
class Drop:
    """Drops a table or a view, if there is one."""

    table: str


@dataclass(frozen=True)
class Comment:
    """Sets descriptions; an empty one removes the comment."""

    table: str
    description: str
    columns: Mapping[str, str]


Change = Replace | Patch | View | Drop | Comment


@dataclass(frozen=True)
class LedgerRecord:
    """One entry of the ledger. Writing a `body` of None removes the entry."""

    kind: str
    table: str
    key: str
    body: Mapping[str, Any] | None


def ledger_values(records: Sequence[LedgerRecord]) -> tuple[str, str]:
    """Return two lists for `values`: the entries to delete, and those (if any) to insert."""
    names = (f"({literals((r.kind, r.table, r.key))})" for r in records)
    rows = (
        f"({literals((r.kind, r.table, r.key, json.dumps(r.body)))})"
        for r in records
        if r.body is not None
    )
    return ", ".join(names), ", ".join(rows)


def parse_records(rows: Sequence[Sequence[str]]) -> list[LedgerRecord]:
    return [LedgerRecord(kind, table, key, json.loads(body)) for kind, table, key, body in rows]
