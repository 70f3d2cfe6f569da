"""Reads a table or a query of another database as text, in one read-only snapshot."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from audit_assets.errors import AuditAssetsError, BrokeError, UsageError
from audit_assets.ingest.extractors.database.dialects import DIALECTS, Dialect, Sql
from audit_assets.ingest.extractors.secrets import hide_secrets, resolve_url
from audit_assets.ingest.extractors.timeouts import TimedCaller
from audit_assets.project.model.feeds import FromDatabase
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import subquery

_FIRST_ROWS = 200
_MOST_ROWS = 20_000
_MOST_EXACT_AMOUNT = 1e11
"""Below this, 15 digits hold four decimal places."""
_BATCH_BYTES = 8 * 2**20
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^."`]+)')


class Snapshot:
    """Every answer comes from the same state of the database, and within the feed's timeout."""

    def __init__(
        self,
        connection: sa.Connection,
        dialect: Dialect,
        caller: TimedCaller,
        feed: FromDatabase,
        place: str,
    ) -> None:
        self._connection, self.dialect, self._caller = connection, dialect, caller
        self._from = _write_from(feed)
        self.place = place
        """Which database it is, whoever signs in."""
        described = caller.call(self._describe)
        self.names: list[str] = [entry[0] for entry in described]
        self.type_codes: dict[str, Any] = {entry[0]: entry[1] for entry in described}
        self.decimals: set[str] = set()
        """The columns that are meant as decimals, even where the database stores floats."""

    def _describe(self) -> Sequence[Any]:
        nothing = self.select(sa.literal_column("*")).where(sa.false())
        with self._connection.execute(nothing) as result:
            return list(result.cursor.description or ())

    def column(self, name: str) -> Sql:
        # Qualified, or SQLite would take the quoted name of a missing column for a text.
        return sa.column(sa.quoted_name(name, quote=True), _selectable=self._from)

    def select(self, *columns: Sql) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self._from)

    def fetch(self, select: sa.Select[Any]) -> list[list[str | None]]:
        """Give a small answer whole."""
        rows = self._caller.call(lambda: self._connection.execute(select).all())
        return [[_to_text(value) for value in row] for row in rows]

    def stream(self, names: Sequence[str], where: Sql | None = None) -> Iterator[pa.RecordBatch]:
        """Yield these columns in batches of a few megabytes."""
        select = self.select(*map(self.column, names))
        select = select if where is None else select.where(where)
        options = {"stream_results": True, "max_row_buffer": 1}
        result = self._caller.call(
            lambda: self._connection.execute(select, execution_options=options)
        )
        size = _FIRST_ROWS
        # SQLAlchemy holds the first row. The rest come quicker from the driver's own cursor.
        cursor, rows = result.cursor, self._caller.call(lambda: result.fetchmany(1))
        while rows:
            following = self._caller.start(lambda size=size: cursor.fetchmany(size))  # type: ignore[misc]
            batch = self._make_batch(names, rows)
            size = max(
                1, min(_BATCH_BYTES * len(rows) // (batch.nbytes + 1), _MOST_ROWS, size * 10)
            )
            yield batch
            rows = self._caller.finish(following)
        self._caller.call(result.close)

    def _make_batch(self, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
        arrays = []
        for name, values in zip(names, zip(*rows, strict=True), strict=True):
            is_decimal = name in self.decimals
            if is_decimal and self.dialect.is_double(self.type_codes[name]):
                values = tuple(value and float(value) for value in values)
            if not {*map(type, values)} <= {str, type(None)}:
                values = tuple(_to_text(value, is_decimal) for value in values)
            array = pa.array(values, pa.string())
            if self.dialect.is_utc(self.type_codes[name]):
                array = pc.replace_substring_regex(array, r"^([1-9].*)$", r"\1Z")
            if self.dialect.is_padded(self.type_codes[name]):
                array = pc.utf8_rtrim(array, " ")
            arrays.append(array)
        return pa.RecordBatch.from_arrays(arrays, list(names))


@contextmanager
def open_snapshot(
    source: Source,
    feed: FromDatabase,
    root: Path,
    inspect: Callable[[sa.Connection], None] | None = None,
) -> Iterator[Snapshot]:
    """Connect. A driver's error, here or in the block, becomes one of ours that has no secret.

    `inspect` is given the connection first, while its driver still gives values their types.
    """
    written = resolve_url(source, feed.url)
    try:
        url = sa.make_url(written)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(
            f"{source.origin}: the database of source {source.name} is not a URL such as "
            "postgresql://user:password@host/name. Percent-encode signs in the password."
        ) from None
    dialect = DIALECTS.get(url.get_backend_name(), Dialect())
    try:
        engine = sa.create_engine(dialect.complete(url, root), poolclass=sa.NullPool)
    except (ImportError, sa.exc.ArgumentError):
        raise UsageError(
            f"{source.origin}: to read {url.get_backend_name()}, install {dialect.install}."
        ) from None
    driver_error = engine.dialect.loaded_dbapi.Error
    with TimedCaller(source, feed.timeout) as caller, ExitStack() as stack:
        try:
            connection = caller.call(engine.connect)
            stack.callback(_close, connection, caller)
            if inspect:
                caller.call(lambda: inspect(connection))
                caller.call(connection.rollback)
            caller.call(lambda: dialect.begin(connection, feed.timeout))
            yield Snapshot(connection, dialect, caller, feed, _name_place(url))
        except (sa.exc.SQLAlchemyError, driver_error, UnicodeError) as error:
            said = str(getattr(error, "orig", None) or error).strip().split("\nLINE ")[0]
            raise BrokeError(
                f"Source {source.name} cannot read {source.provider}, so nothing was loaded: "
                f"{hide_secrets(said, feed.url, written)}"
            ) from None


def _name_place(url: sa.URL) -> str:
    named = (url.query.get(key) for key in ("host", "port", "dbname", "unix_socket", "options"))
    return repr((url.host, url.port, url.database, *named))


def _close(connection: sa.Connection, caller: TimedCaller) -> None:
    """Drop the connection, since an orderly close would first read a result to its end."""
    closed = caller.start(connection.invalidate)
    if not caller.is_hung:
        with suppress(AuditAssetsError):
            caller.finish(closed)


def _write_from(feed: FromDatabase) -> sa.FromClause:
    if feed.query:
        text = subquery(feed.query)[1:-1].replace(":", "\\:")
        return sa.text(text).columns().subquery("origin")
    schema, name = split_table_name(feed.table or "")
    return sa.table(name, schema=schema).alias("origin")


def split_table_name(written: str) -> tuple[str | None, str]:
    parts = [
        sa.quoted_name(quoted.replace('""', '"') or ticked, True) if not bare else bare.strip()
        for quoted, ticked, bare in _NAME_PART.findall(written)
    ]
    *schema, name = parts or [""]
    return schema[-1] if schema else None, name


def _to_text(value: Any, is_decimal: bool = False) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if is_decimal and isinstance(value, float) and abs(value) < _MOST_EXACT_AMOUNT:
        return f"{value:.15g}"  # As SQLite shows it. Further digits are the float's own noise.
    if isinstance(value, bytes | bytearray | memoryview):
        return f"\\x{bytes(value).hex()}"
    return str(value)
