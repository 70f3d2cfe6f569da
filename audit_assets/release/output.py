"""Formats a query's rows as text, a chunk at a time, with every digit kept."""

import json
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from audit_assets.release.query import QueryResult
from audit_assets.sql.quoting import literal

_CHUNK = 2048
NUMBERS = {
    f"{sign}{size}"
    for sign in ("", "u")
    for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
} | {"decimal", "float", "double"}
_NESTED = {"list", "array", "struct", "map"}
_PLAIN_NUMBER = r"[+-]?[0-9]+([.,][0-9]+)*"


def _text(column: str, kind: str) -> str:
    """Instants are ISO 8601 in the project's time zone, with its offset."""
    text = f"cast({column} as varchar)"
    if kind == "decimal":  # DuckDB writes a decimal(2,2) as .25, which is not JSON
        text = rf"regexp_replace({text}, '^(-?)[.]', '\10.')"
    if kind.startswith("timestamp"):
        text = rf"regexp_replace({text}, '^([0-9-]+) ', '\1T')"
    if kind == "timestamp with time zone":
        text = rf"regexp_replace({text}, '(:[0-9.]+[+-][0-9][0-9])$', '\1:00')"
    return text


def _exact(value: str, kind: DuckDBPyType, depth: int = 0) -> str:
    """Turn all but numbers and booleans into text, at any depth.

    Python's own types would lose an interval's months, nanoseconds and infinite dates.
    """
    if kind.id == "tuple":
        members: list[Any] = [member for _, member in kind.children]
        items = (_exact(f"{value}[{n}]", member, depth) for n, member in enumerate(members, 1))
        return f"case when {value} is not null then row({', '.join(items)}) end"
    if kind.id not in _NESTED:
        text = _text(value, kind.id)
        if kind.id == "float":  # its shortest digits, and not those of the double nearest to it
            return f"cast({text} as double)"
        return value if kind.id in NUMBERS or kind.id == "boolean" else text
    parts: dict[str, Any] = dict(kind.children)
    item = f"item_{depth}"
    if kind.id == "struct":
        fields = (
            f"{literal(name)}: {_exact(f'struct_extract({value}, {literal(name)})', part, depth)}"
            for name, part in parts.items()
        )
        return f"case when {value} is not null then {{{', '.join(fields)}}} end"
    if kind.id == "map":
        key = _text(f"{item}['key']", parts["key"].id)
        entry = f"({key}, {_exact(f'{item}.value', parts['value'], depth + 1)})"
        return f"map_from_entries(list_transform(map_entries({value}), lambda {item}: {entry}))"
    return f"list_transform({value}, lambda {item}: {_exact(item, parts['child'], depth + 1)})"


def _chunks(answer: QueryResult, cells: Sequence[str]) -> Iterator[list[tuple[Any, ...]]]:
    listed = ", ".join(f"{cell} as c{number}" for number, cell in enumerate(cells))
    rows = answer.connection.execute(f"select {listed} from {answer.view}")
    while chunk := rows.fetchmany(_CHUNK):
        yield chunk


def _columns(answer: QueryResult) -> list[tuple[str, str]]:
    return [(f"#{number}", kind) for number, kind in enumerate(answer.kinds, 1)]


def text_chunks(answer: QueryResult) -> Iterator[list[tuple[str | None, ...]]]:
    return _chunks(answer, [_text(column, kind) for column, kind in _columns(answer)])


def portable_rows(answer: QueryResult, limit: int) -> Iterator[list[Any]]:
    """Give the first rows as values that every JSON parser reads exactly, JavaScript's too."""
    cells = (_exact(f"#{number}", kind) for number, kind in enumerate(answer.types, 1))
    listed = ", ".join(f"{cell} as c{number}" for number, cell in enumerate(cells))
    rows = answer.connection.execute(f"select {listed} from {answer.view} limit {limit}")
    while (row := rows.fetchone()) is not None:
        yield _portable(row)


def _portable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, Decimal):
        return f"{value:f}"
    is_too_large = isinstance(value, int) and abs(value) >= 2**53
    is_no_number = isinstance(value, float) and not math.isfinite(value)
    return str(value) if is_too_large or is_no_number else value


def _csv_cell(column: str, kind: str) -> str:
    text = _text(column, kind)
    if kind in NUMBERS or kind in ("boolean", "date") or kind.startswith("timestamp"):
        return f"coalesce({text}, '')"
    # A spreadsheet runs what starts with one of these signs. An apostrophe keeps it text.
    is_formula = (
        rf"regexp_matches({text}, '^([\t\r\n]|\s*[=+@-])') "
        f"and not regexp_full_match({text}, '{_PLAIN_NUMBER}')"
    )
    # Where the list separator is a semicolon, as in Brazil, quotes do not hold a cell together.
    inside = rf"""regexp_replace({text}, '([;\t\r\n][ "]*)([=+@-])', '\1''\2', 'g')"""
    safe = f"(case when {is_formula} then '''' else '' end || {inside})"
    quoted = f"""'"' || replace({safe}, '"', '""') || '"'"""
    needs_quotes = rf"""regexp_matches({text}, '[",;\t\r\n]|^$')"""
    return f"coalesce(case when {needs_quotes} then {quoted} else {safe} end, '')"


def as_csv(answer: QueryResult) -> Iterator[str]:
    """Null is an empty cell, and empty text is `""`."""
    names = answer.connection.execute(
        f"select {_csv_cell('name', 'varchar')} from (select unnest(?) as name)",
        [list(answer.names)],
    )
    header = ",".join(name for (name,) in names.fetchall()) + "\n"
    cells = ", ".join(_csv_cell(column, kind) for column, kind in _columns(answer))
    for chunk in _chunks(answer, [f"concat_ws(',', {cells})"]):
        yield header + "".join(f"{line}\n" for (line,) in chunk)
        header = ""
    yield header


def _json_cell(column: str, full_type: DuckDBPyType) -> str:
    if (kind := full_type.id) in _NESTED:
        return _exact(column, full_type)
    text = _text(column, kind)
    if kind in ("float", "double"):  # JSON has no number for nan and inf
        text = f"""case when isfinite({column}) then {text} else '"' || {text} || '"' end"""
    elif kind not in NUMBERS and kind != "boolean":
        text = f"cast(to_json({text}) as varchar)"
    return f"case when {column} is null then 'null' else {text} end"


def _nested(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_nested(str(key))}: {_nested(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_nested, value)) + "]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float) and not math.isfinite(value):
        value = str(value)
    return json.dumps(value, ensure_ascii=False)


def _distinct(names: Sequence[str]) -> list[str]:
    """An object would lose one of two columns with the same name."""
    given: list[str] = []
    for name in names:
        free, number = name, 0
        while free in given or (number and free in names):
            number += 1
            free = f"{name}_{number}"
        given.append(free)
    return given


def as_json(answer: QueryResult) -> Iterator[str]:
    """A list of objects, one a line. If the query fails midway, the list is left unclosed."""
    cells = [_json_cell(f"#{number}", kind) for number, kind in enumerate(answer.types, 1)]
    keys = [f"{_nested(name)}: " for name in _distinct(answer.names)]
    encoders = [_nested if kind in _NESTED else str for kind in answer.kinds]

    def one(row: tuple[Any, ...]) -> str:
        parts = zip(keys, encoders, row, strict=True)
        return "{" + ", ".join([key + encode(value) for key, encode, value in parts]) + "}"

    opening = "[\n"
    for chunk in _chunks(answer, cells):
        yield opening + ",\n".join(map(one, chunk))
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"
