"""The journal's connection: SQLite by the standard library, a server by SQLAlchemy.

Importing SQLAlchemy takes a third of the second that `status` has, so only servers pay for it.
Statements are the SQL that both share, with `:name` parameters.
"""

import os
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from audit_assets.errors import BrokeError
from audit_assets.redaction import JOURNAL_URL, redact

Row = tuple[Any, ...]
WAIT_SECONDS = 15
_CONNECTING = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}


class JournalError(BrokeError):
    """The journal cannot be read or written."""


class Database(ABC):
    serial_key: str
    """The type of a primary key that numbers rows by itself."""
    _errors: tuple[type[Exception], ...]
    _begin_write: tuple[str, ...]
    _begin_read: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.RLock()
        self._in_transaction = False

    @abstractmethod
    def _run(self, sql: str, values: dict[str, Any]) -> list[Row]: ...

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def run(self, sql: str, **values: Any) -> list[Row]:
        try:
            with self._lock:
                return self._run(sql, values)
        except self._errors as error:
            raise self.failure(error) from None

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """One consistent view; writers take turns. Inside another, it joins that one."""
        with self._lock:
            if self._in_transaction:
                yield
                return
            self._in_transaction = True
            try:
                for statement in self._begin_write if write else self._begin_read:
                    self.run(statement)
                yield
                self.run("COMMIT")
            except BaseException:
                with suppress(JournalError):
                    self.run("ROLLBACK")
                raise
            finally:
                self._in_transaction = False

    def failure(self, error: Exception) -> JournalError:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        return JournalError(
            redact(
                f"The journal ({self.name}) cannot be used: {cause}. Check its disk, permissions "
                "or server. If it is damaged, move it away: the next run starts a new one, and "
                "no table is lost."
            )
        )


class Sqlite(Database):
    serial_key = "INTEGER PRIMARY KEY AUTOINCREMENT"
    _errors = (sqlite3.Error, OSError)
    _begin_write = ("BEGIN IMMEDIATE",)
    _begin_read = ("BEGIN",)

    def __init__(self, path: Path | None, *, create: bool) -> None:
        """With no path, a database in memory."""
        super().__init__(str(path))
        try:
            if path and create:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                _uri(path, create) if path else ":memory:",
                uri=True,
                timeout=WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            if create:
                self._use_write_ahead_log()
        except self._errors as error:
            raise self.failure(error) from None

    def _use_write_ahead_log(self) -> None:
        # Changing the mode does not wait for a lock as other statements do.
        give_up = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                self._connection.execute("PRAGMA synchronous = NORMAL")
                return
            except sqlite3.Error as error:
                if "locked" not in str(error) or time.monotonic() > give_up:
                    self._connection.close()
                    raise
                time.sleep(0.02)

    def _run(self, sql: str, values: dict[str, Any]) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = :name", name=name))

    def close(self) -> None:
        self._connection.close()


def _uri(path: Path, create: bool) -> str:
    uri = path.absolute().as_uri()
    if create:
        return uri
    # On a read-only mount SQLite cannot make the log's files; without them nobody is writing.
    if not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
        return f"{uri}?immutable=1"
    return f"{uri}?mode=rw"


class Postgres(Database):
    serial_key = "BIGSERIAL PRIMARY KEY"
    _begin_write = (
        "BEGIN",
        # The server must notice a host that died, or its lock would keep the others out for hours.
        "SELECT set_config('tcp_keepalives_idle', '10', true), "
        "set_config('tcp_keepalives_interval', '5', true), "
        f"set_config('lock_timeout', '{WAIT_SECONDS}s', true)",
        "SELECT pg_advisory_xact_lock(hashtext('audit_assets journal'))",
    )
    _begin_read = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ",
        f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'",
    )

    def __init__(self, url: str) -> None:
        import sqlalchemy

        super().__init__(JOURNAL_URL)
        self._errors = (sqlalchemy.exc.SQLAlchemyError,)
        self._text = sqlalchemy.text
        if url.count("@") > 1:  # the rest of the password would be taken for the host, and shown
            raise JournalError(f"{JOURNAL_URL} has more than one @. In a password, write it %40.")
        try:
            parsed = sqlalchemy.make_url(url)
            if parsed.drivername in ("postgres", "postgresql"):
                parsed = parsed.set(drivername="postgresql+psycopg")
            self._connection = sqlalchemy.create_engine(
                parsed,
                poolclass=sqlalchemy.NullPool,
                isolation_level="AUTOCOMMIT",
                connect_args={k: v for k, v in _CONNECTING.items() if k not in parsed.query},
            ).connect()
        except ImportError as error:
            raise JournalError(
                f"{JOURNAL_URL} needs the driver {error.name}. In a checkout of audit-assets, "
                "run: pip install '.[postgres]'"
            ) from None
        except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
            raise self.failure(error) from None

    def _run(self, sql: str, values: dict[str, Any]) -> list[Row]:
        result = self._connection.execute(self._text(sql), values)
        return [tuple(row) for row in result] if result.returns_rows else []

    def has_table(self, name: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = :name"
        return bool(self.run(sql, name=name))

    def close(self) -> None:
        self._connection.close()


def connect(default: Path, *, create: bool) -> Database | None:
    """The journal that the environment names, else `default`. None if absent and not created."""
    url = os.environ.get(JOURNAL_URL, "")
    if url.startswith("postgres"):
        return Postgres(url)
    if url and not url.startswith("sqlite:///"):
        raise JournalError(f"{JOURNAL_URL} must start with postgresql:// or sqlite:///.")
    path = Path(url.removeprefix("sqlite:///")) if url else default
    return Sqlite(path, create=create) if create or path.exists() else None
