"""Dagster's SQLite event log, over one connection pool, for `audit-assets run`.

The stock storage makes a new SQLAlchemy engine for every statement, and so compiles each anew and
checkpoints the file each time. A run stores some 230 events. The file and its format are the same.
Long-lived processes keep the stock storage: the UI learns of new events from those checkpoints.
"""

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

import dagster as dg
import sqlalchemy
import yaml
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage

_BUSY_SECONDS = 30


class PooledEventLog(ConsolidatedSqliteEventLogStorage):
    @cached_property
    def _pool(self) -> sqlalchemy.Engine:
        url = sqlalchemy.URL.create("sqlite", database=self.get_db_path())  # type: ignore[no-untyped-call]
        pool = sqlalchemy.create_engine(url, connect_args={"timeout": _BUSY_SECONDS})
        # With a write-ahead log, a power cut can then lose the last events, but not the file.
        relax = "pragma synchronous = normal"
        sqlalchemy.event.listen(pool, "connect", lambda connection, _: connection.execute(relax))
        return pool

    @cached_property
    def _tables(self) -> set[str]:
        return set()

    def has_table(self, table_name: str) -> bool:
        """Asked for every check's event. Tables come with migrations, and never go."""
        if table_name not in self._tables:
            self._tables.update(sqlalchemy.inspect(self._pool).get_table_names())
        return table_name in self._tables

    def index_connection(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return self._pool.begin()

    def run_connection(self, run_id: str | None) -> AbstractContextManager[sqlalchemy.Connection]:
        return self.index_connection()

    def dispose(self) -> None:
        self._pool.dispose()
        super().dispose()  # type: ignore[no-untyped-call]


def open_instance(home: Path) -> dg.DagsterInstance:
    """The instance in that home, with the pooled log wherever its settings name the stock one."""
    path = home / "dagster.yaml"
    settings = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    storage = (settings or {}).get("event_log_storage", {})
    if storage.get("class") != ConsolidatedSqliteEventLogStorage.__name__:
        return dg.DagsterInstance.from_config(str(home))
    pooled = {**storage, "module": __name__, "class": PooledEventLog.__name__}
    return dg.DagsterInstance.local_temp(str(home), overrides={"event_log_storage": pooled})
