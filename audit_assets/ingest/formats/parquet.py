"""Reads Parquet files. DuckDB casts their columns to text, so one set of rules types them."""

import re
from collections.abc import Generator, Sequence
from pathlib import Path

import duckdb

from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.formats.scans import DirectScan, is_about_the_file, quote_paths
from audit_assets.ingest.values.cells import show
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
            schema = con.execute(f"describe from {_scan([path])}").fetchall()
            written = con.execute(
                f"select name, num_children, precision from parquet_schema({paths})"
            ).fetchall()
            [(self.rows, size)] = con.execute(
                "select coalesce(sum(row_group_num_rows) filter (column_id = 0), 0),"
                f" coalesce(sum(total_uncompressed_size), 0) from parquet_metadata({paths})"
            ).fetchall()
        except duckdb.Error as error:
            raise translate_error(error) from None
        if size > (limit := source.format.limits.max_unpacked_bytes):
            raise LimitError("its unpacked size", "max_unpacked_bytes", limit)
        if wide := [name for name, _, digits in written if (digits or 0) > _MOST_DIGITS]:
            raise UnreadableError(
                f"column {show(wide[0])} is a decimal of over {_MOST_DIGITS} digits,"
                " which the engine would round",
                remedy="Export it as a smaller decimal, or as text",
            )
        self.layout = matcher.match_header(_list_column_names([row[:2] for row in written]), None)
        self.types: tuple[str, ...] = tuple(row[1] for row in schema)
        self.numeric_positions = {at for at, t in enumerate(self.types) if _NUMBER.fullmatch(t)}
        self._schema = tuple(row[0] for row in schema), self.types

    def plan_direct_scan(self) -> DirectScan:
        present = ANYTHING | {"\0"}
        return DirectScan(self.path, self.rows, 0, present, self._schema, self._build_query)

    def _build_query(self, paths: Sequence[Path]) -> str:
        cells = [f"{_cast_to_text(f'c{at}', name)} as c{at}" for at, name in enumerate(self.types)]
        names = ", ".join(f"c{at}" for at in range(len(cells)))
        return (
            f"select {', '.join(cells)}, cast(file_index as integer) + 1 as file"
            f" from {_scan(paths)} as scan ({names})"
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
    if not is_about_the_file(error):
        return error
    return UnreadableError(f"it is not a whole Parquet file ({str(error).splitlines()[0]})")


def _scan(paths: Sequence[Path]) -> str:
    return f"read_parquet({quote_paths(paths)}, hive_partitioning=false)"


def _list_column_names(schema: Sequence[tuple[str, int | None]]) -> list[str]:
    """The names as written. The engine renames the second of two that differ only in case."""
    names, nested = [], 0
    for name, children in schema[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    return names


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
