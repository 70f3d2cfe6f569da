"""Reads Parquet files. DuckDB casts their columns to text, so one set of rules types them."""

import re
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.parquet_fields import list_fields
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.formats.scans import (
    DirectScan,
    is_about_the_file,
    quote_paths,
    read_parquet_sql,
)
from audit_assets.ingest.values.cells import show
from audit_assets.ingest.values.columns import TEMPORAL
from audit_assets.ingest.values.expressions import ANYTHING
from audit_assets.project.model.tables import Source

_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")
_MOST_DIGITS = 38


class ParquetFile(Reader):
    unit = "record"

    def __init__(
        self, con: duckdb.DuckDBPyConnection, path: Path, source: Source, matcher: HeaderMatcher
    ) -> None:
        super().__init__()
        self._con, self.path = con, path
        paths = quote_paths([path])
        try:
            schema = con.execute(f"from {read_parquet_sql([path])} limit 0").description
            written = con.execute(
                f"select name, num_children, precision, type from parquet_schema({paths})"
            ).fetchall()
            [(self.rows, size)] = con.execute(
                "select coalesce(sum(row_group_num_rows) filter (column_id = 0), 0),"
                f" coalesce(sum(total_uncompressed_size), 0) from parquet_metadata({paths})"
            ).fetchall()
        except duckdb.Error as error:
            raise translate_error(error) from None
        except (RuntimeError, UnicodeDecodeError):  # Raised by DuckDB's client for such a name.
            raise UnreadableError("it is not a whole Parquet file (a name is not UTF-8)") from None
        if size > (limit := source.format.limits.max_unpacked_bytes):
            raise LimitError("its unpacked size", "max_unpacked_bytes", limit)
        if wide := [name for name, _, digits, _ in written if (digits or 0) > _MOST_DIGITS]:
            raise UnreadableError(
                f"column {show(wide[0])} is a decimal of over {_MOST_DIGITS} digits,"
                " which the engine would round",
                remedy="Export it as a smaller decimal, or as text",
            )
        nodes = list(_list_nodes(written))
        names = [keys[0] for keys, _ in nodes if len(keys) == 1]
        if len(names) != len(schema):
            raise UnreadableError("it is not a whole Parquet file (its schema is damaged)")
        self._fields = list_fields(names, [row[1] for row in schema], source, matcher)
        self.layout = matcher.match_header([field.heading for field in self._fields], None)
        types = tuple(str(field.type) for field in self._fields)
        self.numeric_positions = {at for at, t in enumerate(types) if _NUMBER.fullmatch(t)}
        self._width = len(schema)
        self._schema = tuple(row[0] for row in schema), types, tuple(f.sql for f in self._fields)
        int96 = {keys for keys, stored in nodes if stored == "INT96"}
        for at, column in self.layout.bind(source.columns).items():
            field = self._fields[at]
            if field.is_in_list and column.data_type and column.data_type.name in TEMPORAL:
                if any(keys[0] == field.keys[0] for keys in int96):
                    raise UnreadableError(
                        f"column {column.name} is in a list or map that holds INT96 times",
                        remedy="Export them as TIMESTAMP_MICROS",
                    )
            elif field.keys in int96:
                truncates = source.format.override(column.format).truncate_fractions
                self._inspect_int96(at, column.name, bool(truncates))

    def _inspect_int96(self, at: int, column: str, truncates: bool) -> None:
        from audit_assets.ingest.formats import parquet_times  # pyarrow is slow to import.

        keys = self._fields[at].keys
        if hint := parquet_times.find_int96_zone(self.path, keys):
            self.zone_hints[at] = hint
        if not truncates and (number := parquet_times.find_int96_nanoseconds(self.path, keys)):
            raise UnreadableError(
                "its time is finer than a microsecond, and would have to be rounded",
                place=f"record {number}, column {column}",
                setting="truncate_fractions (true)",
            )

    def plan_direct_scan(self) -> DirectScan:
        present = ANYTHING | {"\0"}
        return DirectScan(self.path, self.rows, 0, present, self._schema, self._build_query)

    def _build_query(self, paths: Sequence[Path]) -> str:
        cells = [
            f"{_cast_to_text(field.sql, str(field.type))} as c{at}"
            for at, field in enumerate(self._fields)
        ]
        names = ", ".join(f"stored{at}" for at in range(self._width))
        return (
            f"select {', '.join(cells)}, cast(file_index as integer) + 1 as file"
            f" from {read_parquet_sql(paths)} as scan ({names})"
        )

    def records(self) -> Generator[Record, None, None]:
        with self._con.cursor() as cursor:
            try:
                result, number = cursor.execute(self._build_query([self.path])), 0
                while self.layout and (rows := result.fetchmany(128)):
                    for *cells, _ in rows:
                        number += 1
                        yield Record(number, cells, self.layout)
            except duckdb.Error as error:
                raise translate_error(error) from None


def translate_error(error: duckdb.Error) -> Exception:
    is_cut_short = "Could not read enough bytes" in str(error)  # An IO error, as a disk's is.
    if not (is_about_the_file(error) or is_cut_short):
        return error
    return UnreadableError(f"it is not a whole Parquet file ({str(error).splitlines()[0]})")


def _list_nodes(schema: Sequence[Sequence[Any]]) -> Iterator[tuple[tuple[str, ...], str | None]]:
    """List the schema's paths as written, since DuckDB renames some, with their physical types."""
    waiting: list[tuple[tuple[str, ...], int]] = []
    """Each open group, with the number of its children that are still to come."""
    for name, children, _, stored in schema[1:]:
        above, left = waiting.pop() if waiting else ((), 0)
        if left > 1:
            waiting.append((above, left - 1))
        if children:
            waiting.append(((*above, name), children))
        yield (*above, name), stored


def _cast_to_text(column: str, type_name: str) -> str:
    if type_name == "TIMESTAMP WITH TIME ZONE":
        return f"cast(make_timestamp(epoch_us({column})) as varchar) || 'Z'"
    if type_name in ("DOUBLE", "FLOAT"):
        # Ids become floats in data frames. Past this size a float has lost their last digits.
        exact = 2**53 if type_name == "DOUBLE" else 2**24
        return (
            f"case when isfinite({column}) and abs({column}) >= {exact}"
            f" then regexp_replace(printf('%.16E', {column}), '(\\.\\d)(\\d*?)0*E', '\\1\\2E')"
            f" else regexp_replace(cast({column} as varchar), '\\.0$', '') end"
        )
    if type_name == "BLOB":
        return f"coalesce(try(decode({column})), cast({column} as varchar))"
    if type_name.endswith("]") or type_name.startswith(("STRUCT", "MAP")):
        return f"cast(to_json({column}) as varchar)"
    return f"cast({column} as varchar)"
