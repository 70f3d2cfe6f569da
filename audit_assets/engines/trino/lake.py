"""Reads and writes Iceberg's files directly, where Trino would be slow or unable to."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from urllib.parse import urlencode

import pyarrow as pa
from pyiceberg import types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO
from pyiceberg.manifest import ManifestEntryStatus
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable, Table
from pyiceberg.table.snapshots import Operation, ancestors_of
from sqlalchemy.exc import DBAPIError

from audit_assets.engines.trino.address import Address
from audit_assets.engines.trino.metastore import Metastore, Place
from audit_assets.errors import BrokeError, QueryError

_BUFFER_BYTES = 64 * 2**20
"""How much of an upload is in memory at a time."""
_TYPES = {
    "boolean": "BOOLEAN",
    "int": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMP WITH TIME ZONE",
    "string": "VARCHAR",
    "uuid": "UUID",
    "binary": "BLOB",
}


def duckdb_type(kind: types.IcebergType) -> str:
    if isinstance(kind, types.DecimalType):
        return f"DECIMAL({kind.precision},{kind.scale})"
    if isinstance(kind, types.ListType):
        return f"{duckdb_type(kind.element_type)}[]"
    if str(kind) not in _TYPES:
        raise QueryError(f"A column of Iceberg's type {kind} cannot be read.")
    return _TYPES[str(kind)]


def schema_at(table: Table, snapshot_id: int | None) -> Schema:
    snapshot = None if snapshot_id is None else table.snapshot_by_id(snapshot_id)
    if snapshot is None or snapshot.schema_id is None:
        return table.schema()
    return table.schemas()[snapshot.schema_id]


def find_last_write(table: Table) -> str | None:
    """Name the last snapshot that changed the rows, as a compaction does not, and the schema."""
    for snapshot in ancestors_of(table.current_snapshot(), table.metadata):
        if snapshot.summary is None or snapshot.summary.operation != Operation.REPLACE:
            return f"{snapshot.snapshot_id}:{table.metadata.current_schema_id}"
    return None if table.snapshots() else str(table.metadata.table_uuid)


class Lake:
    def __init__(self, address: Address, metastore: Metastore) -> None:
        self._address, self._metastore = address, metastore

    @contextmanager
    def map_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CommitFailedException, NoSuchTableError) as error:
            raise BrokeError(f"The warehouse {self._address.warehouse} failed: {error}") from error

    @cached_property
    def _catalog(self) -> SqlCatalog:
        uri = f"postgresql+psycopg://?{urlencode(self._metastore.parameters)}"
        return SqlCatalog(self._address.catalog, uri=uri)

    @contextmanager
    def _writing(self) -> Iterator[SqlCatalog]:
        try:
            with self.map_errors():
                yield self._catalog
        except DBAPIError as error:
            raise BrokeError(f"The metastore of {self._address} failed: {error.orig}") from None

    @contextmanager
    def editing(self, place: Place) -> Iterator[Table]:
        with self._writing() as catalog:
            yield catalog.load_table(place)

    def at(self, location: str) -> Table:
        with self.map_errors():
            return StaticTable.from_metadata(location)

    def create(self, place: Place, folder: str, rows: pa.RecordBatchReader) -> None:
        with (
            self._writing() as catalog,
            catalog.create_table_transaction(place, rows.schema, folder) as creation,
        ):
            creation.set_properties({"write.target-file-size-bytes": _BUFFER_BYTES})
            creation.append(rows)
            creation.remove_properties("write.target-file-size-bytes")

    def comment(self, place: Place, description: str, columns: Mapping[str, str]) -> None:
        """Set all comments in one commit, where Trino would need a statement for each column."""
        with self.editing(place) as table, table.transaction() as edit:
            if description:
                edit.set_properties(comment=description)
            elif "comment" in table.properties:
                edit.remove_properties("comment")
            with edit.update_schema(case_sensitive=False) as schema:
                for column, text in columns.items():
                    schema.update_column((column.lower(),), doc=text)

    def batches(self, table: Table, snapshot_id: int | None) -> Iterator[pa.RecordBatch]:
        """Read a snapshot's rows, a file at a time."""
        scan = table.scan(snapshot_id=snapshot_id)
        reader = ArrowScan(table.metadata, table.io, scan.projection(), scan.row_filter)
        with self.map_errors():
            for task in scan.plan_files():
                yield from reader.to_record_batches([task])

    def discard(self, folder: str, location: str | None) -> None:
        """Delete what a draft wrote, once it is out of the catalog."""
        owners = self._metastore.within(folder)
        with self.map_errors(), suppress(FileNotFoundError):
            if not owners and folder.startswith(f"{self._address.warehouse}/"):
                scheme, host, path = PyArrowFileIO.parse_location(folder)
                PyArrowFileIO().fs_by_scheme(scheme, host).delete_dir(path)
            elif len(owners) == 1 and location not in (None, owners[0]):
                assert location is not None
                draft, owner = map(StaticTable.from_metadata, (location, owners[0]))
                for file in list(_added_files(draft, owner)):
                    draft.io.delete(file)

    def close(self) -> None:
        if "_catalog" in vars(self):
            self._catalog.close()


def _added_files(draft: Table, owner: Table) -> Iterator[str]:
    """The files of the snapshots that a draft made after it parted from its table."""
    for snapshot in draft.snapshots():
        if (snapshot.sequence_number or 0) <= owner.last_sequence_number:
            continue
        for manifest in snapshot.manifests(draft.io):
            if manifest.added_snapshot_id == snapshot.snapshot_id:
                for entry in manifest.fetch_manifest_entry(draft.io):
                    if entry.status == ManifestEntryStatus.ADDED:
                        yield entry.data_file.file_path
                yield manifest.manifest_path
        yield snapshot.manifest_list
        if snapshot.snapshot_id == draft.metadata.current_snapshot_id:
            yield draft.metadata_location
