"""Connects to the journal's database, SQLite or PostgreSQL, and runs its transactions."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from audit_assets.errors import BrokeError
from audit_assets.redaction import JOURNAL_URL, redact

WAIT_SECONDS = 15
_POSTGRES_TIMEOUTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
_LIMIT_WAIT = f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'"
_BEGIN_READ = {
    "sqlite": ["BEGIN"],
    "postgresql": ["BEGIN ISOLATION LEVEL REPEATABLE READ", _LIMIT_WAIT],
}
_BEGIN_WRITE = {
    "sqlite": ["BEGIN IMMEDIATE"],
    "postgresql": [
        "BEGIN",
        _LIMIT_WAIT,
        # The server must notice a host that died, or its lock would keep the others out for hours.
        "SET LOCAL tcp_keepalives_idle = 10",
        "SET LOCAL tcp_keepalives_interval = 5",
        "SELECT pg_advisory_xact_lock(hashtext('audit_assets journal'))",
    ],
}
_sqlite_opener: ContextVar[Callable[[], sqlite3.Connection]] = ContextVar("sqlite_opener")


class JournalError(BrokeError):
    """The journal cannot be read or written."""


class JournalConnection:
    """One connection, which threads take turns to use. Outside a transaction it autocommits."""

    def __init__(self, name: str, engine: sa.Engine) -> None:
        self.name = name
        self._lock = threading.RLock()
        self._in_transaction = False
        with report_errors(name):
            self._connection = engine.connect()
        self._dialect = self._connection.dialect

    def execute(self, statement: sa.Executable) -> Sequence[Any]:
        """Run a statement and return all its rows."""
        with self._lock, report_errors(self.name):
            result = self._connection.execute(statement)
            return result.all() if result.returns_rows else []

    def upsert(self, table: sa.Table, row: dict[str, Any], changes: dict[str, Any]) -> None:
        """Insert `row`. If its key exists, apply `changes` to the stored row instead."""
        insert = (
            import_module(f"sqlalchemy.dialects.{self._dialect.name}").insert(table).values(row)
        )
        self.execute(
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
            if changes
            else insert.on_conflict_do_nothing()
        )

    def has_table(self, table: sa.Table) -> bool:
        with self._lock, report_errors(self.name):
            inspector = sa.inspect(self._connection)
            return inspector.has_table(table.name, inspector.default_schema_name)

    def create_tables(self, metadata: sa.MetaData) -> None:
        with self._lock, report_errors(self.name):
            metadata.create_all(self._connection, checkfirst=False)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Run the block on one consistent view. Writers take turns; a nested block joins in."""
        with self._lock:
            if self._in_transaction:
                yield
                return
            self._in_transaction = True
            try:
                for statement in (_BEGIN_WRITE if write else _BEGIN_READ)[self._dialect.name]:
                    self.execute(sa.text(statement))
                yield
                self.execute(sa.text("COMMIT"))
            except BaseException:
                with suppress(JournalError):
                    self.execute(sa.text("ROLLBACK"))
                raise
            finally:
                self._in_transaction = False

    def close(self) -> None:
        self._connection.close()


@contextmanager
def report_errors(name: str) -> Iterator[None]:
    """Raise the block's failure as a `JournalError` that names the journal and hides secrets."""
    try:
        yield
    except (sa.exc.SQLAlchemyError, OSError, ValueError) as error:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        raise JournalError(
            redact(
                f"The journal ({name}) cannot be used: {cause}. Check its disk, permissions "
                "or server. If it is damaged, move it away: the next run starts a new one, and "
                "no table is lost."
            )
        ) from None


def connect(default: Path, *, create: bool) -> JournalConnection:
    """Connect to the journal that the environment names, or else to the file `default`.

    A file that is absent and is not to be created gives an empty database in memory.
    """
    url = os.environ.get(JOURNAL_URL, "")
    if url.startswith("postgres"):
        return _connect_to_postgres(url)
    if url and not url.startswith("sqlite:///"):
        raise JournalError(f"{JOURNAL_URL} must start with postgresql:// or sqlite:///.")
    path = Path(url.removeprefix("sqlite:///")) if url else default
    if not create and not path.exists():
        return connect_in_memory()
    _sqlite_opener.set(lambda: _open_sqlite(path, create))
    return JournalConnection(str(path), _get_sqlite_engine())


def connect_in_memory() -> JournalConnection:
    _sqlite_opener.set(lambda: sqlite3.connect(":memory:", check_same_thread=False))
    return JournalConnection("memory", _get_sqlite_engine())


@cache
def _get_sqlite_engine() -> sa.Engine:
    """One engine serves every file, so that a process compiles each statement only once."""
    return _make_engine("sqlite://", creator=lambda: _sqlite_opener.get()())


def _make_engine(url: sa.URL | str, **options: Any) -> sa.Engine:
    return sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT", **options)


def _open_sqlite(path: Path, create: bool) -> sqlite3.Connection:
    uri = path.absolute().as_uri()
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
        uri += "?mode=rw"
    else:  # On a read-only mount SQLite cannot make the log's files; without them nobody writes.
        uri += "?immutable=1"
    connection = sqlite3.connect(uri, uri=True, timeout=WAIT_SECONDS, check_same_thread=False)
    if create:
        _use_write_ahead_log(connection)
    return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # Changing the mode does not wait for a lock as other statements do.
    give_up = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            return
        except sqlite3.Error as error:
            is_locked = error.sqlite_errorcode & 0xFF in (
                sqlite3.SQLITE_BUSY,
                sqlite3.SQLITE_LOCKED,
            )
            if not is_locked or time.monotonic() > give_up:
                connection.close()
                raise
            time.sleep(0.02)


def _connect_to_postgres(url: str) -> JournalConnection:
    if url.count("@") > 1:  # the rest of the password would be taken for the host, and shown
        raise JournalError(f"{JOURNAL_URL} has more than one @. In a password, write it %40.")
    with report_errors(JOURNAL_URL):
        parsed = sa.make_url(url)
    if parsed.drivername in ("postgres", "postgresql"):
        parsed = parsed.set(drivername="postgresql+psycopg")
    timeouts = {k: v for k, v in _POSTGRES_TIMEOUTS.items() if k not in parsed.query}
    try:
        with report_errors(JOURNAL_URL):
            engine = _make_engine(parsed, connect_args=timeouts)
        return JournalConnection(JOURNAL_URL, engine)
    except ImportError as error:
        raise JournalError(
            f"{JOURNAL_URL} needs the driver {error.name}. In a checkout of audit-assets, "
            "run: pip install '.[postgres]'"
        ) from None
