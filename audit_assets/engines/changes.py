"""What an engine can be asked to publish. Tables are named `schema.name`; the rest is SQL."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from audit_assets.sql.quoting import quote_all, same_key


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
