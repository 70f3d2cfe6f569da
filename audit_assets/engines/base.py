"""The interface that every warehouse implements.

All SQL given to an engine is in DuckDB's dialect, and types come back under DuckDB's names. An
open engine holds the writer's lock, so two runs take turns. A statement that the engine rejects
raises QueryError; anything else that goes wrong raises BrokeError.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from audit_assets.engines.changes import Change, LedgerRecord, Patch
from audit_assets.errors import UsageError
from audit_assets.sql.quoting import literals, quote, quote_all, same_key

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Row = tuple[Any, ...]
Pin = Mapping[str, str | int]
Kind = Literal["table", "view"]
LEDGER = "audit.ledger"


class Engine(ABC):
    default_strategy: Literal["merge", "delete+insert"] = "merge"
    can_hold = False
    """Whether scratch tables are much cheaper than stored ones, and `hold` keeps them."""
    has_write_stamps = False
    """Whether `write_stamp` can tell anything."""
    local: "DuckDBPyConnection"
    """A DuckDB on this machine, where files are parsed and DataFrames are read."""

    @abstractmethod
    def rows(self, select: str) -> list[Row]: ...

    @abstractmethod
    def describe(self, relation: str) -> dict[str, str]:
        """Return the type of each column of anything that can follow `from`, in order."""

    @abstractmethod
    def kind(self, table: str) -> Kind | None:
        """Return whether `schema.name` is a table or a view, or None if it does not exist."""

    @abstractmethod
    def stage(self, select: str, *, becomes: str | None = None) -> str:
        """Keep a query's rows in a scratch table, and give its quoted name.

        Only a table staged with `becomes` may be the subject of a Replace, of that table.
        """

    @abstractmethod
    def local_stage(self, *, becomes: str | None = None) -> str:
        """Return a free, quoted name under which to create a table on `local`, to `adopt` it."""

    @abstractmethod
    def adopt(self, local_table: str) -> str:
        """Turn a table made under a `local_stage` name into a staged table."""

    @abstractmethod
    def to_local(self, select: str) -> str:
        """Return a relation on `local` that gives the query's rows. It can be read once."""

    @abstractmethod
    def clear_stage(self) -> None:
        """Drop every scratch table."""

    @abstractmethod
    def publish(self, changes: Sequence[Change], records: Sequence[LedgerRecord]) -> None:
        """Apply the changes and write the records: all of them or, whatever happens, none."""

    @abstractmethod
    def records(self) -> list[LedgerRecord]:
        """Read the whole ledger."""

    @abstractmethod
    def export(self, select: str, folder: Path, *, split_by: str | None = None) -> None:
        """Write Parquet into `folder`: `all.parquet`, or files named for each value of the
        column `split_by`, which is itself left out. A value's further files are numbered."""

    @abstractmethod
    def close(self) -> None: ...

    def pin(self, table: str) -> Pin | None:
        """Return where a table's present version can be read in place for as long as it is kept.

        None if the engine keeps no versions; a release then holds a copy.
        """
        return None

    def pinned(self, pin: Pin) -> str:
        """Return a relation that reads a pinned version."""
        raise UsageError(
            "This release is read in place, on the target that built it: set --target."
        )

    def maintain(self, kept: Sequence[Pin]) -> None:
        """Tidy storage after a release, sparing the versions that kept releases name."""
        return

    def freeze(self, table: str, columns: Sequence[str]) -> None:
        """Have a table that others write read as it is now, in these columns, until `thaw`.

        Where the writer's lock keeps everyone out, there is nothing to do.
        """
        return

    def thaw(self, table: str) -> None:
        """Have such a table read, and described, as it is at each moment."""
        return

    def write_stamp(self, table: str) -> str | None:
        """Return a text that changes when anyone writes to a table, without reading its rows.

        It may change without a write. None if it cannot be told.
        """
        return None

    def digest(self, relation: str) -> str:
        """Count and hash the rows, in any order. Only one kind of engine gives the same text."""
        values = ", ".join(
            self.exact_text(quote(name)) if kind == "VARCHAR" else quote(name)
            for name, kind in self.describe(relation).items()
        )
        found = self.rows(f"select count(*), sum(hash(hash({values}))) from {relation} as hashed")
        return ":".join(map(str, found[0]))

    def value(self, select: str) -> Any:
        return self.rows(select)[0][0]

    def count(self, relation: str) -> int:
        return int(self.value(f"select count(*) from {relation} as counted"))

    def amend(self, patch: Patch, staged: str, *, becomes: str | None = None) -> str:
        """Apply a patch to a staged table, and return its name. The old name is then invalid."""
        return self.stage(f"select * from {patch.applied_to(staged)} as amended", becomes=becomes)

    def hold(self, staged: str) -> None:
        """Spare a scratch table from `clear_stage`, so that it lasts until the engine closes."""
        raise NotImplementedError

    def is_surely_unique(self, relation: str, key: Sequence[str]) -> bool:
        """Try a quick proof that no two rows share a key. False proves nothing."""
        return False

    def exact_grouping(self, columns: Mapping[str, str]) -> str:
        """Return what to group by, so that a group's rows are the same in every letter."""
        return quote_all(columns)

    def exact_text(self, value: str) -> str:
        """Return what to compare in place of a text, so that no collation hides a difference."""
        return value

    def matching(self, relation: str, keys: str, key: Sequence[str]) -> str:
        """Return a select of the rows that have one of these keys."""
        is_named = f"select 1 from {keys} as named where {same_key(key, 'named', 'stored')}"
        return f"select * from {relation} as stored where exists ({is_named})"

    def contenders(
        self, relation: str, columns: Sequence[str], key: Sequence[str], order: Sequence[str]
    ) -> str:
        """Like `latest`, but free to keep some rows that lose, and to read `relation` twice."""
        return self.latest(relation, columns, key, order)

    def latest(
        self, relation: str, columns: Sequence[str], key: Sequence[str], order: Sequence[str]
    ) -> str:
        """Return a select of each key's greatest rows by `order`, nulls least. Ties are kept."""
        newest_first = ", ".join(f"{quote(name)} desc nulls last" for name in order)
        place = f"rank() over (partition by {quote_all(key)} order by {newest_first})"
        ranked = f"select {quote_all(columns)}, {place} as _place from {relation} as events"
        return f"select {quote_all(columns)} from ({ranked}) as ranked where _place = 1"


def build_ledger_sql(records: Sequence[LedgerRecord]) -> list[str]:
    """Return the statements that write records to `LEDGER`, on DuckDB and PostgreSQL alike."""
    names = ", ".join(f"({literals((r.kind, r.table, r.key))})" for r in records)
    kept = [(r.kind, r.table, r.key, json.dumps(r.body)) for r in records if r.body is not None]
    delete = (
        f"delete from {LEDGER} as stored using (values {names}) as given (kind, table_name, entry) "
        f"where {same_key(('kind', 'table_name', 'entry'), 'stored', 'given')}"
    )
    insert = f"insert into {LEDGER} values {', '.join(f'({literals(row)})' for row in kept)}"
    return [delete, insert] if kept else [delete]


def parse_records(rows: Sequence[Sequence[str]]) -> list[LedgerRecord]:
    return [LedgerRecord(kind, table, key, json.loads(body)) for kind, table, key, body in rows]
