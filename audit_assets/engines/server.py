"""What server engines share: files are typed locally, and SQL is translated before it is sent."""

import shutil
import tempfile
from abc import abstractmethod
from array import array
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from audit_assets.engines.base import Engine, Row
from audit_assets.engines.local import connect, map_errors, write_parquet
from audit_assets.engines.translation.schema_mirror import Stored
from audit_assets.engines.translation.translator import Translated, Translator
from audit_assets.engines.translation.typed import INSTANT, INTEGERS
from audit_assets.engines.translation.writer import Dialect
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 65_536


class ServerEngine(Engine):
    """A subclass puts what it opens on `resources`, and closes if its `__init__` fails."""

    def __init__(self, data: DataDir, project: Project, dialect: Dialect, read_only: bool) -> None:
        self.project, self.read_only = project, read_only
        self.resources = ExitStack()
        self._numbers = count(1)
        self._local_tables: dict[str, str | None] = {}
        self._scratch_root = None if read_only else data.state / "server"
        self._scratch: Path | None = None
        self.local = self.resources.enter_context(
            connect(":memory:", project, spill=None if read_only else data.state / "spill")
        )
        self.translator = Translator(dialect, self.lookup)
        self.resources.callback(self.translator.close)

    @abstractmethod
    def lookup(self, schema: str, name: str) -> Stored | None:
        """Describe a published or staged table. It is asked for every query, so keep a cache."""

    @abstractmethod
    def fetch(self, query: Translated) -> list[Row]: ...

    @abstractmethod
    def upload(self, local_table: str, columns: Mapping[str, str], becomes: str | None) -> str:
        """Stage a table of `local`, which `arrow` can stream, under these types."""

    @abstractmethod
    def download(self, query: Translated) -> str:
        """Copy a query's rows, names and types to a relation on `local`. See `scratch_file`."""

    @abstractmethod
    def drop_staged(self) -> None:
        """Drop the server's scratch tables."""

    def rows(self, select: str) -> list[Row]:
        query = self.translator.translate(select)
        zone = load_zone(self.project.timezone)

        def as_from_duckdb(value: Any, kind: str) -> Any:
            if value is None:
                return None
            if kind == "FLOAT":  # it comes as its shortest digits, which mean another double
                return array("f", [value])[0]
            if kind == INSTANT:
                return value.astimezone(zone)
            return int(value) if kind in INTEGERS else value

        kinds = [kind for _, kind in query.columns]
        return [tuple(map(as_from_duckdb, row, kinds)) for row in self.fetch(query)]

    def describe(self, relation: str) -> dict[str, str]:
        return dict(self.translator.describe(f"select * from {relation} as shown"))

    def local_stage(self, *, becomes: str | None = None) -> str:
        name = f"memory.main._unaudited_{next(self._numbers)}"
        self._local_tables[name] = becomes
        return name

    def adopt(self, local_table: str) -> str:
        with map_errors():
            described = self.local.execute(f"describe {local_table}").fetchall()
        columns = {row[0]: self.translator.dialect.stored_as(row[1]) for row in described}
        self.translator.require_storable(columns)
        staged = self.upload(local_table, columns, self._local_tables[local_table])
        with map_errors():
            self.local.execute(f"drop table {local_table}")
        return staged

    @contextmanager
    def arrow(self, select: str) -> Iterator["pa.RecordBatchReader"]:
        """Stream a query on `local` as Arrow batches, with its instants in UTC."""
        with map_errors(), self.local.cursor() as cursor:
            cursor.execute("set session TimeZone = 'UTC'")
            yield cursor.sql(select).to_arrow_reader(BATCH_ROWS)

    def scratch_file(self, suffix: str) -> Path:
        """Return a free path, whose file is removed with the stage."""
        if self._scratch is None:
            if self._scratch_root is not None:
                # Writers take turns, so whatever is here was left by a killed run.
                shutil.rmtree(self._scratch_root, ignore_errors=True)
                self._scratch_root.mkdir(parents=True, exist_ok=True)
            self._scratch = Path(tempfile.mkdtemp(dir=self._scratch_root))
        return self._scratch / f"{next(self._numbers)}{suffix}"

    def to_local(self, select: str) -> str:
        return self.download(self.translator.translate(select))

    def export(self, select: str, folder: Path, *, split_by: str | None = None) -> None:
        write_parquet(self.local, f"select * from {self.to_local(select)}", folder, split_by)

    def clear_stage(self) -> None:
        self._remove_scratch()
        with map_errors():
            while self._local_tables:
                self.local.execute(f"drop table if exists {self._local_tables.popitem()[0]}")
        self.drop_staged()

    def close(self) -> None:
        self._remove_scratch()
        with map_errors():
            self.resources.close()

    def _remove_scratch(self) -> None:
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch = None
