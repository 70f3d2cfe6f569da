"""The distributed warehouse: models and checks run in Trino, on Iceberg tables."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import Table

from audit_assets.engines.base import Kind, Pin, Row
from audit_assets.engines.changes import Change, Comment, Drop, LedgerRecord, Patch, Replace, View
from audit_assets.engines.local import map_errors
from audit_assets.engines.server import ServerEngine
from audit_assets.engines.translation.schema_mirror import Stored
from audit_assets.engines.translation.translator import Translated
from audit_assets.engines.translation.typed import fold_case
from audit_assets.engines.trino.address import parse
from audit_assets.engines.trino.client import Client
from audit_assets.engines.trino.dialect.definition import TrinoDialect
from audit_assets.engines.trino.dialect.types import held_as
from audit_assets.engines.trino.drafts import Draft, Drafts, on_trino
from audit_assets.engines.trino.lake import Lake, duckdb_type, find_last_write, schema_at
from audit_assets.engines.trino.metastore import Metastore, Place
from audit_assets.engines.trino.upkeep import Upkeep
from audit_assets.errors import BrokeError, QueryError, UsageError
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literal, quote, quote_all, relation, same_key

_STAGED, _PINNED = "_unaudited", "_pinned"
_WHOLE_TABLE = re.compile(r'select \* from "([^"]+)"\."([^"]+)"( as \w+)?')


@dataclass(frozen=True)
class TableVersion:
    """A table, or one snapshot of it."""

    table: Table
    snapshot_id: int | None
    stored: Stored


class TrinoEngine(ServerEngine):
    has_write_stamps = True

    def __init__(
        self, data: DataDir, project: Project, progress: Callable[[str], None], read_only: bool
    ) -> None:
        self._address = parse(project.target.url)
        super().__init__(data, project, TrinoDialect(), read_only)
        self._staged: dict[str, Draft] = {}
        self._versions: dict[Place, TableVersion | None] = {}
        self._pins: dict[str, TableVersion] = {}
        self._frozen: dict[Place, TableVersion | None] = {}
        try:
            self._client = self.resources.enter_context(closing(Client(self._address, project)))
            self._metastore = self.resources.enter_context(closing(Metastore(self._address)))
            self._lake = self.resources.enter_context(closing(Lake(self._address, self._metastore)))
            self._drafts = Drafts(self._address, self._metastore, self._lake)
            self._upkeep = Upkeep(
                self._client, self._metastore, self._lake, self._drafts, data.published
            )
            if not read_only:
                self._client.require_coordinator()
                self._acquire_lock(progress)
                self._drafts.clear()
        except BaseException:
            self.close()
            raise

    def _acquire_lock(self, progress: Callable[[str], None]) -> None:
        self._metastore.acquire_lock(self.project.run_deadline.total_seconds(), progress)

    def lookup(self, schema: str, name: str) -> Stored | None:
        if schema == _STAGED:
            draft = self._staged.get(relation(f"{schema}.{name}"))
            return Stored(draft.sql, draft.columns) if draft else None
        version = self._version(schema, name)
        return version.stored if version else None

    def _version(self, schema: str, name: str) -> TableVersion | None:
        if schema == _PINNED:
            return self._pins.get(name)
        place = self._address.place(f"{schema}.{name}")
        if place in self._frozen:
            return self._frozen[place]
        if place not in self._versions or self.read_only:
            self._versions[place] = self._load(place, None)
        return self._versions[place]

    def _load(self, place: Place, snapshot_id: int | None) -> TableVersion | None:
        entry = self._metastore.entry(place)
        if entry is None:
            return None
        table, columns = self._lake.at(entry.location), {}
        published = {name.lower(): (name, kind) for name, kind in entry.columns.items()}
        for field in schema_at(table, snapshot_id).fields:
            held = duckdb_type(field.field_type)
            name, kind = published.get(field.name.lower(), (field.name, held))
            columns[name] = kind if held_as(kind) == held else held
        sql = on_trino(place)
        if snapshot_id is not None:
            sql = f"(select * from {sql} for version as of {snapshot_id})"
        return TableVersion(table, snapshot_id, Stored(sql, columns))

    def kind(self, table: str) -> Kind | None:
        entry = self._metastore.entry(self._address.place(table))
        return entry.kind if entry else None

    def freeze(self, table: str, columns: Sequence[str]) -> None:
        place = self._address.place(table)
        if (version := self._load(place, None)) is None:
            return
        if (snapshot_id := version.table.metadata.current_snapshot_id) is None:
            sql = f"(select * from {version.stored.sql} where false)"
        else:
            sql = f"(select * from {version.stored.sql} for version as of {snapshot_id})"
        self._frozen[place] = TableVersion(
            version.table, snapshot_id, replace(version.stored, sql=sql)
        )

    def thaw(self, table: str) -> None:
        self._frozen.pop(self._address.place(table), None)
        self._versions.pop(self._address.place(table), None)

    def write_stamp(self, table: str) -> str | None:
        version = self._load(self._address.place(table), None)
        return find_last_write(version.table) if version else None

    def digest(self, relation: str) -> str:
        rows = self.translator.translate(f"select * from {relation} as hashed")
        names = ", ".join(f"c{place}" for place in range(len(rows.columns)))
        select = f"select count(*), to_hex(checksum(row({names}))) from ({rows.sql}) as t ({names})"
        return ":".join(map(str, self.fetch(replace(rows, sql=select))[0]))

    def count(self, relation: str) -> int:
        draft = self._staged.get(relation)
        return super().count(relation) if draft is None or draft.rows is None else draft.rows

    def fetch(self, query: Translated) -> list[Row]:
        return [tuple(row) for page in self._client.pages(query.sql) for row in page]

    def _require_lock(self) -> None:
        if self.read_only:
            raise QueryError("The warehouse was opened read-only.")

    def _begin(self, becomes: str | None) -> tuple[str, Draft]:
        self._require_lock()
        draft = self._drafts.begin(self._address.place(becomes) if becomes else None)
        name = relation(f"{_STAGED}.{draft.place[1]}")
        self._staged[name] = draft
        return name, draft

    def stage(self, select: str, *, becomes: str | None = None) -> str:
        query = self.translator.for_storing(select)
        name, draft = self._begin(becomes)
        draft.columns, draft.kind, draft.has_new_rows = dict(query.columns), "table", True
        draft.rows = self._client.execute(
            f"create {'or replace ' if draft.base else ''}table {draft.sql} "
            f"with (location = {literal(draft.folder)}) as {query.sql}"
        )
        return name

    def upload(self, local_table: str, columns: Mapping[str, str], becomes: str | None) -> str:
        sent = {name: kind.replace("UUID", "VARCHAR") for name, kind in columns.items()}
        if sent != columns or (becomes is not None and self.kind(becomes)):
            # Arrow carries a UUID as text, and only Trino can replace a table's columns.
            staged = self.upload(local_table, sent, None)
            typed = ", ".join(f"cast({quote(n)} as {k}) as {quote(n)}" for n, k in columns.items())
            return self.stage(f"select {typed} from {staged}", becomes=becomes)
        typed = ", ".join(
            f"cast({quote(name)} as {held_as(kind)}) as {quote(name.lower())}"
            for name, kind in columns.items()
        )
        name, draft = self._begin(becomes)
        with self.arrow(f"select {typed} from {local_table}") as rows:
            self._lake.create(draft.place, draft.folder, rows)
        with map_errors():
            ((draft.rows,),) = self.local.execute(f"select count(*) from {local_table}").fetchall()
        draft.columns = dict(columns)
        return name

    def drop_staged(self) -> None:
        self._staged.clear()
        if not self.read_only:
            self._drafts.clear()

    def to_local(self, select: str) -> str:
        whole = _WHOLE_TABLE.fullmatch(select)
        if not whole or not (version := self._find_files(whole[1].lower(), whole[2].lower())):
            return super().to_local(select)
        # Its Parquet files are read many times faster than Trino can send the rows as JSON.
        batches = self._lake.batches(version.table, version.snapshot_id)
        return self._spool(self.translator.describe(select), (b.columns for b in batches))

    def _find_files(self, schema: str, name: str) -> TableVersion | None:
        """Give the version whose files hold all that a table's name stands for."""
        return self._version(schema, name)

    def download(self, query: Translated) -> str:
        pages = self._client.pages(query.sql)
        return self._spool(query.columns, (list(zip(*page, strict=True)) for page in pages))

    def _spool(self, columns: Sequence[tuple[str, str]], parts: Iterable[Sequence[Any]]) -> str:
        """Spool columns of values to a file, and give the relation that reads it."""
        held = [held_as(kind).replace("UUID", "VARCHAR") for _, kind in columns]
        nulls = ", ".join(f"cast(null as {kind}) as c{place}" for place, kind in enumerate(held))
        with self.arrow(f"select {nulls}") as example:
            schema = example.schema
        path = self.scratch_file(".parquet")
        with pq.ParquetWriter(path, schema) as spool:
            for part in parts:
                arrays = map(_array, part, schema.types, (kind for _, kind in columns))
                spool.write_batch(pa.record_batch(list(arrays), schema))
        typed = ", ".join(
            f"cast(c{place} as {kind}) as {quote(name)}"
            for place, (name, kind) in enumerate(columns)
        )
        pattern = literal(glob.escape(str(path)))
        return f"(select {typed} from read_parquet({pattern}, hive_partitioning = false))"

    def publish(self, changes: Sequence[Change], records: Sequence[LedgerRecord]) -> None:
        self._require_lock()
        ready: dict[str, Draft] = {}
        dropped: list[str] = []

        def draft_of(table: str) -> Draft:
            if table not in ready:
                if table in dropped or self.kind(table) is None:
                    raise QueryError(f"There is no table {table}.")
                ready[table] = self._begin(table)[1]
            return ready[table]

        for change in changes:
            table = change.table.lower()
            match change:
                case Drop():
                    ready.pop(table, None)
                    dropped.append(table)
                case Replace(_, staged):
                    ready[table] = self._take_draft(table, staged)
                case View(_, select):
                    # This catalog has no views. The build repeats this whenever an input changes.
                    ready[table] = self._take_draft(table, self.stage(select, becomes=table))
                    ready[table].kind = "view"
                case Patch():
                    self._patch(draft_of(table), change)
                case Comment(_, description, columns):
                    self._lake.comment(draft_of(table).place, description, columns)
        self._versions.clear()
        gone = [self._address.place(table) for table in dropped if table not in ready]
        self._drafts.commit(list(ready.values()), gone, records)

    def _take_draft(self, table: str, staged: str) -> Draft:
        draft = self._staged.get(staged)
        if draft is None or draft.becomes != self._address.place(table):
            raise QueryError(f"{staged} was not staged to become {table}.")
        if draft.base and "comment" in self._lake.at(draft.base.location).properties:
            self._lake.comment(draft.place, "", {})
        return draft

    def _patch(self, draft: Draft, patch: Patch) -> None:
        draft.has_new_rows, draft.rows = True, None
        names = quote_all(patch.columns)
        fresh = f"select {names} from {patch.staged} as fresh"
        if patch.keys is None or not self.count(patch.keys):
            rows = self.translator.for_storing(fresh).sql
            self._client.execute(f"insert into {draft.sql} ({names}) {rows}")
            return
        # Keys that go and rows that come are one source, so that one snapshot has both.
        key = set(map(fold_case, patch.key_columns))
        values = [quote(n) if fold_case(n) in key else "null" for n in patch.columns]
        source = self.translator.for_storing(
            f"select {names}, false as _is_gone from {patch.staged} as fresh union all "
            f"select {', '.join(values)}, true from "
            f"(select distinct {quote_all(patch.key_columns)} from {patch.keys} as k) as gone"
        )
        self._client.execute(
            f"merge into {draft.sql} as kept using ({source.sql}) as news "
            f"on news._is_gone and {same_key(patch.key_columns, 'news', 'kept')} "
            "when matched then delete "
            f"when not matched and not news._is_gone then insert ({names}) "
            f"values ({quote_all(patch.columns, 'news')})"
        )

    def records(self) -> list[LedgerRecord]:
        return self._metastore.records()

    def pin(self, table: str) -> Pin | None:
        place = self._address.place(table)
        entry = self._metastore.entry(place)
        if entry is None or entry.snapshot_id is None:
            raise BrokeError(f"{table} has no audited snapshot. Run it with --full-refresh.")
        return {
            "table": ".".join((self._address.catalog, *place)),
            "snapshot_id": entry.snapshot_id,
        }

    def _place_of(self, pin: Pin) -> Place | None:
        catalog, schema, name = str(pin["table"]).split(".", 2)
        return (schema, name) if catalog == self._address.catalog else None

    def pinned(self, pin: Pin) -> str:
        place, snapshot_id = self._place_of(pin), int(pin["snapshot_id"])
        if place is None:
            raise UsageError(
                f"This release is read in place, from {pin['table']}, and the target's catalog is "
                f"{self._address.catalog}. Set --target to the one that built it."
            )
        version = self._load(place, snapshot_id)
        if version is None or version.table.snapshot_by_id(snapshot_id) is None:
            raise BrokeError(
                f"Snapshot {snapshot_id} of {pin['table']}, which the release names, is gone. "
                "`audit-assets run --full-refresh` makes a new release."
            )
        name = f"snapshot_{len(self._pins)}"
        self._pins[name] = version
        return relation(f"{_PINNED}.{name}")

    def maintain(self, kept: Sequence[Pin]) -> None:
        self._require_lock()
        pinned = defaultdict(set)
        for pin in kept:
            pinned[self._place_of(pin)].add(int(pin["snapshot_id"]))
        self.clear_stage()  # to the search for unused files, a draft's would look unused
        self._versions.clear()
        for place in self._metastore.published():
            self._upkeep.tidy(place, pinned[place])


def _array(values: Any, wanted: pa.DataType, kind: str) -> pa.Array:
    is_arrow = isinstance(values, pa.Array)
    if kind == "UUID":
        listed = values.to_pylist() if is_arrow else values
        return pa.array([value and str(value) for value in listed], wanted)
    return values.cast(wanted) if is_arrow else pa.array(values, wanted)
