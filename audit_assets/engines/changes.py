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
    """Rows that match `keys` on `key_columns` go, then the staged rows come. No keys: append."""

    table: str
    staged: str
    columns: tuple[str, ...]
    keys: str | None = None
    key_columns: tuple[str, ...] = ()

    def applied_to(self, current: str) -> str:
        """The relation `current` as it would be after this patch."""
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
    """As lists for `values`: the entries to delete, and those to insert, which may be none."""
    names = (f"({literals((r.kind, r.table, r.key))})" for r in records)
    rows = (
        f"({literals((r.kind, r.table, r.key, json.dumps(r.body)))})"
        for r in records
        if r.body is not None
    )
    return ", ".join(names), ", ".join(rows)
