"""Turns a test's rows into SQL of given types. A value that a type would alter is a mistake."""

import re
import struct
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from audit_assets.engines.base import Engine
from audit_assets.errors import QueryError
from audit_assets.ingest.values.cells import BadValueError, show
from audit_assets.ingest.values.columns import AmbiguousError, ColumnReader
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Column, DataType
from audit_assets.project.model.unit_tests import Fixture, FixtureRow, Written
from audit_assets.project.problems import MistakeError, suggest
from audit_assets.sql.quoting import literal, quote, quote_all, subquery

_PLAIN = Format(decimal=".", date_order="ymd", null_values=())
_OFFSET = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$", re.IGNORECASE)
_PLACES = {"timestamp_s": 0, "timestamp_ms": 3, "time": 6, "time with time zone": 6, "interval": 6}
_NESTED = ("list", "array", "struct", "map")


class FixtureTyper:
    def __init__(self, engine: Engine, timezone: str) -> None:
        self._engine, self._timezone = engine, timezone

    def describe(self, fixture: Fixture) -> dict[str, str]:
        """Give the columns of a fixture that is a select."""
        try:
            return self._engine.describe(subquery(fixture.sql or ""))
        except QueryError as error:
            raise MistakeError(f"This select does not run: {error}", fixture.origin) from None

    def spell_out(self, fixture: Fixture) -> Fixture:
        """Run a fixture that is a select, and give its rows as if they had been typed."""
        if fixture.sql is None:
            return fixture
        names = list(self.describe(fixture))
        texts = ", ".join(f"cast({quote(name)} as varchar)" for name in names)
        try:
            found = self._engine.rows(f"select {texts}, * from {subquery(fixture.sql)}")
        except QueryError as error:
            raise MistakeError(f"This select does not run: {error}", fixture.origin) from None
        rows = (
            {
                name.lower(): _write(value) if isinstance(value, list | tuple | dict) else text
                for name, text, value in zip(names, row, row[len(names) :], strict=False)
            }
            for row in found
        )
        columns = tuple(name.lower() for name in names)
        return Fixture(fixture.origin, columns, tuple(FixtureRow(r, fixture.origin) for r in rows))

    def select(self, fixture: Fixture, types: Mapping[str, str]) -> str:
        """Select the rows in order, with exactly these columns. Those left out are null."""
        kinds = {name: self._engine.local.sqltype(kind) for name, kind in types.items()}
        rows = []
        for row in fixture.rows or [FixtureRow({}, fixture.origin)]:
            cells = []
            for name, kind in kinds.items():
                value = row.values.get(name.lower())
                try:
                    cells.append(self._to_sql(value, kind))
                except (BadValueError, AmbiguousError) as error:
                    message = f"Column {name}: {show(str(value))} {error}."
                    raise MistakeError(message, row.origin) from None
            rows.append(f"({', '.join(cells)})")
        listed = f"select * from (values {', '.join(rows)}) as fixture ({quote_all(types)})"
        return listed if fixture.rows else f"{listed} where false"

    def _to_sql(self, value: Written, kind: Any) -> str:
        if value is None:
            return f"cast(null as {kind})"
        if kind.id in _NESTED:
            return self._cast(self._nest(value, kind), kind)
        if not isinstance(value, str):
            raise BadValueError(f"is not one value, as {kind} is")
        if kind.id == "varchar":
            return f"cast({literal(value)} as {kind})"
        text = self._read(value, kind)
        is_sure = kind.id in ("bigint", "decimal", "double", "boolean", "date")
        if is_sure or kind.id.startswith("timestamp"):
            return f"cast({literal(text)} as {kind})"
        return self._cast(literal(text), kind)

    def _cast(self, sql: str, kind: Any) -> str:
        try:
            self._engine.rows(f"select cast({sql} as {kind}) is null")
        except QueryError:
            raise BadValueError(f"does not fit {kind}") from None
        return f"cast({sql} as {kind})"

    def _nest(self, value: Written, kind: Any) -> str:
        inner = dict(kind.children)
        if kind.id in ("list", "array") and isinstance(value, list):
            return f"[{', '.join(self._to_sql(item, inner['child']) for item in value)}]"
        if kind.id == "struct" and isinstance(value, dict) and value.keys() <= inner.keys():
            pairs = [(literal(name), self._to_sql(value.get(name), inner[name])) for name in inner]
        elif kind.id == "map" and isinstance(value, dict):
            pairs = [
                (self._to_sql(key, inner["key"]), self._to_sql(item, inner["value"]))
                for key, item in value.items()
            ]
        else:
            raise BadValueError(f"is not a YAML list or mapping that fits {kind}")
        entries = ", ".join(f"{key}: {item}" for key, item in pairs)
        return f"{'map ' * (kind.id == 'map')}{{{entries}}}"

    def _read(self, text: str, kind: Any) -> str | None:
        """Give text that DuckDB casts without rounding, by the rules for landing files."""
        name: str = kind.id
        if name in _PLACES and re.search(rf"\d\.\d{{{_PLACES[name]}}}0*[1-9]", text):
            raise BadValueError(f"is not a {kind}: it would have to be rounded")
        zone, is_instant = "UTC", name == "timestamp with time zone"
        if name in ("double", "float") and text.lower().lstrip("-") in ("nan", "inf", "infinity"):
            return text
        if name == "decimal":
            data_type = DataType("decimal", *(number for _, number in kind.children))
        elif name.endswith("hugeint") or name in ("ubigint", "bignum"):
            data_type = DataType("decimal", 38, 0)
        elif name.endswith(("int", "integer")):
            data_type = DataType("integer")
        elif name in ("double", "float"):
            data_type = DataType("double")
        elif name.startswith("timestamp"):
            if not is_instant and _OFFSET.search(text):
                raise BadValueError("has an offset, which a timestamp without time zone would lose")
            data_type, zone = DataType("timestamp"), self._timezone if is_instant else zone
        elif name in ("boolean", "date"):
            data_type = DataType("boolean" if name == "boolean" else "date")
        else:
            return text
        read = ColumnReader(Column("", data_type), _PLAIN, zone).read(text)
        if read is None:
            raise BadValueError(f"is not a {kind}. For no value, write null")
        if name == "float" and _is_altered_as_float(read):
            raise BadValueError(f"is not a {kind}: it would have to be rounded")
        return f"{read}+00" if is_instant else read


def refuse_unknown_columns(fixture: Fixture, types: Mapping[str, str], table: str) -> None:
    known = {name.lower() for name in types}
    for name in fixture.columns:
        if name not in known:
            message = f'{table} has no column "{name}".{suggest(name, types)}'
            raise MistakeError(message, fixture.locate(name))


def _is_altered_as_float(text: str) -> bool:
    """Whether a 4-byte float, shown with as many digits as the text has, is another number."""
    try:
        [kept] = struct.unpack("f", struct.pack("f", float(text)))
    except OverflowError:
        return True
    digits = len(Decimal(text).normalize().as_tuple().digits)
    return Decimal(f"{kept:.{digits}g}") != Decimal(text)


def _write(value: object) -> Written:
    if isinstance(value, list | tuple):
        return [_write(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _write(item) for key, item in value.items()}
    return None if value is None else str(value)
