"""What differs between databases: the driver, the snapshot, and the SQL of checksums.

Values are fetched as the text that the database itself writes. That is exact for every type, and
quicker than having the driver make objects of them.
"""

import hashlib
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

Sql = sa.ColumnElement[Any]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MYSQL_DOUBLE, _MYSQL_TIMESTAMP = 5, 7
_POSTGRES_DOUBLE, _POSTGRES_CHAR = 701, 1042


class Dialect:
    """Any database of SQLAlchemy's. It has no checksums, so a difference is sought in all rows."""

    install = "the driver that its URL names"

    def complete(self, url: sa.URL, root: Path) -> sa.URL:
        return url

    def begin(self, connection: sa.Connection, timeout: timedelta) -> None:
        """Start one read-only snapshot."""
        connection.execution_options(isolation_level="SERIALIZABLE")

    def is_utc(self, type_code: object) -> bool:
        """Whether a column of this type is written in UTC, and does not say so."""
        return False

    def is_padded(self, type_code: object) -> bool:
        """Whether a column of this type is written with spaces that are no part of its values."""
        return False

    def is_double(self, type_code: object) -> bool:
        return False

    def hash_text(self, text: Sql) -> Sql | None:
        """Give the first 32 bits of the MD5 of the text's UTF-8, as a number."""
        return None

    def count_micros(self, time: Sql, has_offset: bool) -> Sql | None:
        """Give the microseconds since 1970, on the wall clock if the time has no offset."""
        return None

    def add_up(self, number: Sql, scale: int) -> Sql:
        return sa.func.sum(sa.cast(number, sa.Numeric(38, scale)), type_=sa.types.NullType())

    def match_from(self, cursor: Sql, start: datetime | int) -> Sql:
        return cursor >= sa.literal(start)

    def find_last(self, cursor: Sql, is_time: bool) -> Sql:
        return sa.func.max(cursor)


class Postgres(Dialect):
    install = "the extra `postgres`: pip install 'audit-assets[postgres]'"

    def complete(self, url: sa.URL, root: Path) -> sa.URL:
        return url.set(drivername="postgresql+psycopg")

    def begin(self, connection: sa.Connection, timeout: timedelta) -> None:
        connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        # The server gives up soon after we do, so that no abandoned query keeps it busy.
        milliseconds = min(int(timeout.total_seconds() + 5) * 1000, 2**31 - 1)
        connection.exec_driver_sql(
            "set local TimeZone = 'UTC'; set local DateStyle = 'ISO'; "
            "set local client_encoding = 'UTF8'; set local extra_float_digits = 3; "
            f"set local statement_timeout = {milliseconds}; set local cursor_tuple_fraction = 1"
        )
        adapters = _get_driver(connection).adapters
        loader = adapters.get_loader(adapters.types["text"].oid, 0)
        for kind in adapters.types:
            for oid in filter(None, (kind.oid, kind.array_oid)):
                adapters.register_loader(oid, loader)

    def is_padded(self, type_code: object) -> bool:
        return type_code == _POSTGRES_CHAR

    def is_double(self, type_code: object) -> bool:
        return type_code == _POSTGRES_DOUBLE

    def hash_text(self, text: Sql) -> Sql:
        from sqlalchemy.dialects.postgresql import BIT

        digits = sa.func.left(sa.func.md5(sa.func.convert_to(text, "UTF8")), 8)
        return sa.cast(sa.cast(sa.literal("x").concat(digits), BIT(32)), sa.BigInteger)

    def count_micros(self, time: Sql, has_offset: bool) -> Sql:
        return sa.extract("epoch", sa.cast(time, sa.DateTime(has_offset))) * 1_000_000


class MySql(Dialect):
    install = "the extra `mysql`: pip install 'audit-assets[mysql]'"

    def complete(self, url: sa.URL, root: Path) -> sa.URL:
        return url.set(drivername="mysql+pymysql")

    def begin(self, connection: sa.Connection, timeout: timedelta) -> None:
        connection.execution_options(isolation_level="REPEATABLE READ")
        connection.exec_driver_sql("set time_zone = '+00:00'")
        connection.exec_driver_sql("start transaction with consistent snapshot, read only")
        _get_driver(connection).decoders = {}

    def is_utc(self, type_code: object) -> bool:
        return type_code == _MYSQL_TIMESTAMP

    def is_double(self, type_code: object) -> bool:
        return type_code == _MYSQL_DOUBLE

    def hash_text(self, text: Sql) -> Sql:
        from sqlalchemy.dialects.mysql import CHAR, INTEGER

        digits = sa.func.left(sa.func.md5(sa.cast(text, CHAR(charset="utf8mb4"))), 8)
        return sa.cast(sa.func.conv(digits, 16, 10), INTEGER(unsigned=True))

    def count_micros(self, time: Sql, has_offset: bool) -> Sql:
        return sa.func.timestampdiff(sa.literal_column("microsecond"), "1970-01-01", time)

    def match_from(self, cursor: Sql, start: datetime | int) -> Sql:
        if isinstance(start, datetime) and start.tzinfo:
            start = start.astimezone(UTC).replace(tzinfo=None)
        return super().match_from(cursor, start)


class Sqlite(Dialect):
    """It has no exact numbers, no times and no MD5, so Python's are registered."""

    def complete(self, url: sa.URL, root: Path) -> sa.URL:
        path = quote(str(root / Path(url.database or "").expanduser()))
        return sa.URL.create("sqlite", database=f"file:{path}", query={"mode": "ro", "uri": "true"})

    def begin(self, connection: sa.Connection, timeout: timedelta) -> None:
        driver = _get_driver(connection)
        driver.create_function("hash_text", 1, _hash_text, deterministic=True)
        driver.create_function("count_micros", 1, count_micros, deterministic=True)
        driver.create_aggregate("add_up", 2, _ExactSum)
        driver.create_aggregate("find_last", 1, _LastTime)
        connection.exec_driver_sql(f"pragma busy_timeout = {int(timeout.total_seconds() * 1000)}")
        connection.exec_driver_sql("begin")

    def hash_text(self, text: Sql) -> Sql:
        return sa.func.hash_text(text, type_=sa.BigInteger)

    def count_micros(self, time: Sql, has_offset: bool) -> Sql:
        return sa.func.count_micros(time)

    def add_up(self, number: Sql, scale: int) -> Sql:
        return sa.func.add_up(number, scale)

    def match_from(self, cursor: Sql, start: datetime | int) -> Sql:
        if isinstance(start, int):
            return super().match_from(cursor, start)
        # Times are texts, which do not sort alike with a T and with a space.
        micros = count_micros(start.isoformat())
        return sa.func.coalesce(sa.func.count_micros(cursor), micros) >= micros

    def find_last(self, cursor: Sql, is_time: bool) -> Sql:
        return sa.func.find_last(cursor) if is_time else sa.func.max(cursor)


DIALECTS = {
    "postgresql": Postgres(),
    "postgres": Postgres(),
    "mysql": MySql(),
    "mariadb": MySql(),
    "sqlite": Sqlite(),
}


def _get_driver(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


def _hash_text(text: str | None) -> int | None:
    if text is None:
        return None
    return int.from_bytes(hashlib.md5(text.encode(), usedforsecurity=False).digest()[:4])


def count_micros(text: Any) -> int | None:
    """Count from 1970 to an ISO time, on the wall clock if it has no offset. None for any other."""
    try:
        time = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return (time.replace(tzinfo=time.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


class _ExactSum:
    def __init__(self) -> None:
        self._units, self._scale = 0, 0

    def step(self, value: str | float | None, scale: int) -> None:
        self._scale = scale
        if isinstance(value, int):
            self._units += value * 10**scale
        elif value not in (None, ""):
            units = Decimal(f"{Decimal(str(value)):f}e{scale}")
            self._units += int(units.to_integral_value(ROUND_HALF_UP))

    def finalize(self) -> str:
        return f"{Decimal(f'{self._units}e-{self._scale}'):f}"


class _LastTime:
    def __init__(self) -> None:
        self._last: tuple[int, str] | None = None

    def step(self, text: str) -> None:
        if (micros := count_micros(text)) is not None:
            self._last = max(self._last or (micros, text), (micros, text))

    def finalize(self) -> str | None:
        return self._last and self._last[1]
