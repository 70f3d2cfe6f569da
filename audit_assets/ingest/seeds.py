"""Reads a seed with the loader of landing files, once its header has said which columns it has."""

import re
import tempfile
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

from duckdb import DuckDBPyConnection

from audit_assets.engines.local import map_errors
from audit_assets.errors import FileRefusedError
from audit_assets.ingest.formats.delimited import DelimitedFile
from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.landing.files import LandingFile
from audit_assets.ingest.loader.batches import BatchReport, Pending
from audit_assets.ingest.loader.loading import load
from audit_assets.ingest.loader.refusals import describe_file_error
from audit_assets.ingest.values.cells import BadValueError, Cell, drop_blanks, show
from audit_assets.ingest.values.columns import TYPED_NULLS
from audit_assets.ingest.values.dates import read_moment
from audit_assets.ingest.values.numbers import read_number
from audit_assets.project.model.tables import BATCH_COLUMNS, Column, DataType, Seed, Source
from audit_assets.sql.quoting import quote, quote_all

_NEVER = datetime(2000, 1, 1, tzinfo=UTC)
"""The loader stamps each row with a day and a time, which a seed does not keep."""
_WHOLE = r"-?(?:0|[1-9][0-9]*)"
_DAY = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_SHAPES = {
    DataType("boolean"): re.compile("true|false", re.IGNORECASE),
    DataType("integer"): re.compile(r"0|-?[1-9][0-9]{0,17}"),
    DataType("date"): re.compile(_DAY),
    DataType("timestamp"): re.compile(
        rf"{_DAY}(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{{1,6}})?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?", re.ASCII
    ),
}
_PLAIN = re.compile(rf"{_WHOLE}(?:\.[0-9]+)?|{_DAY}")
_PLACEHOLDERS = (*TYPED_NULLS, "nan", "inf", "-inf", "infinity")
_CODE = re.compile(r"0[0-9]+(?:-[0-9]+)?|\+[0-9 ]+|[0-9]{19,}")
"""Digits that a number would not keep: a leading zero or plus, or too many of them."""
_HEADER_HINT = "Put the columns' names on the first line, or declare them under `columns`"


@dataclass(frozen=True)
class SeedRows:
    select: str
    """Gives the rows on the connection that they were loaded into."""
    notices: tuple[str, ...]


class _FirstLine(HeaderMatcher):
    """Takes the first line that is not blank for the header."""

    def rank(self, cells: Iterable[Cell]) -> tuple[bool, int]:
        return True, len(self._columns)

    def require_columns(
        self, names: Sequence[str], line: int | None = None, setting: str | None = None
    ) -> None:
        return


def load_seed(con: DuckDBPyConnection, seed: Seed, timezone: str, into: str) -> SeedRows:
    """Create the table `into` with the seed's rows, or raise `FileRefusedError`."""
    source = Source(
        layer=seed.layer,
        name=seed.name,
        origin=seed.origin,
        columns=seed.columns,
        format=seed.format,
    )
    with tempfile.TemporaryDirectory() as folder, map_errors():
        # The file itself may have been edited since its code version was computed.
        file = LandingFile(Path(folder), seed.origin.file, "", len(seed.content), None)
        file.path.parent.mkdir(parents=True)
        file.path.write_bytes(seed.content)
        pending = Pending(file, 1, date.min)

        def read(columns: Sequence[Column]) -> BatchReport:
            con.execute(f"drop table if exists {into}")
            typed = [replace(c, data_type=c.data_type or DataType("text")) for c in columns]
            return load(
                con,
                replace(source, columns=tuple(typed)),
                [pending],
                into=into,
                set_aside_into=f"{into}_set_aside",
                timezone=timezone,
                loaded_at=_NEVER,
                scratch=Path(folder),
                progress=lambda message: None,
            ).batches[0]

        try:
            columns = _read_header(file.path, source)
            report = read(columns)
            has_commas = report.conventions.get("delimiter", ",") == ","
            usual = "." if has_commas else ".,"
            inferred = [
                c
                if c.data_type
                else _infer_column(con, into, c, seed.format.override(c.format).decimal or usual)
                for c in columns
            ]
            if inferred != columns:
                report = read(inferred)
            if report.skipped.get("totals") or report.skipped.get("footer"):
                _refuse_left_out_line(con, into, _open_file(file.path, source))
        except UnreadableError as error:
            raise FileRefusedError(describe_file_error(source, pending, error)) from None
    left_out = [f"{kind} ({n:,})" for kind, n in report.skipped.items() if n and kind != "blank"]
    notice = f"Lines of {seed.origin.file} that are not data were left out: {', '.join(left_out)}."
    select = f"select {quote_all(c.name for c in columns)} from {into} order by _line"
    return SeedRows(select, (notice,) if left_out else ())


def _is_named(source: Source) -> bool:
    return any(not column.optional for column in source.columns)


def _open_file(path: Path, source: Source) -> DelimitedFile:
    return DelimitedFile(path, source, (HeaderMatcher if _is_named(source) else _FirstLine)(source))


def _refuse_left_out_line(con: DuckDBPyConnection, table: str, reader: DelimitedFile) -> None:
    """A seed is no report: after `Shell,1` and `BP,2`, the line `Total,3` may well be a row."""
    loaded = {line for (line,) in con.execute(f"select _line from {table}").fetchall()}
    with closing(reader.records()) as records:
        left_out = [r for r in records if r.line not in loaded and drop_blanks(r.cells)]
    text = reader.separator.join(map(str, left_out[-1].cells))
    raise UnreadableError(
        f"{show(text)} looks like a total or a note, and might be a row",
        line=left_out[-1].line,
        remedy="Remove it. If it is a row, move it to the top, below the header",
    )


def _read_header(path: Path, source: Source) -> list[Column]:
    """List the file's columns in its order. One that is declared has its declared name and type."""
    is_named, reader = _is_named(source), _open_file(path, source)
    layout, line = reader.layout, reader.lines_before_data
    if layout is None:
        raise UnreadableError("it is empty", remedy=_HEADER_HINT)
    with closing(reader.records()) as records:
        for record in records:
            cells = drop_blanks(record.cells)
            if unnamed := layout.unnamed.intersection(cells):
                problem = f"column {min(unnamed) + 1} has values and no name"
                raise UnreadableError(problem, line=line, remedy=_HEADER_HINT)
            is_split = len(cells) > 1 or any(re.search("[;\t|]", c) for c in cells.values())
            if is_split and len(layout.names) == 1 and not (is_named or source.format.delimiter):
                raise UnreadableError(
                    f"{show(layout.names[0])} names one column, but line {record.line} seems to "
                    "have several",
                    line=line,
                    remedy=_HEADER_HINT,
                )
    declared = layout.bind(source.columns)
    columns = [
        declared.get(at, Column(name))
        for at, name in enumerate(layout.names)
        if at not in layout.unnamed
    ]
    names = [*BATCH_COLUMNS, *(column.name.lower() for column in columns)]
    if repeated := [name for name in names if names.count(name) > 1]:
        problem = f"the name {show(repeated[-1])} is taken"
        raise UnreadableError(problem, line=line, remedy="Rename the column")
    return columns


def _infer_column(con: DuckDBPyConnection, table: str, column: Column, marks: str) -> Column:
    """Give a column that was read as text the type that its values plainly have, if any.

    `marks` are the decimal marks that the file may use.
    """
    name = quote(column.name)
    lines = f"select {name}, min(_line) from {table} where {name} is not null group by 1 order by 2"
    texts: dict[str, int] = dict(con.execute(lines).fetchall())
    if not texts:
        return column
    for data_type, shape in _SHAPES.items():
        if all(map(shape.fullmatch, texts)):
            return replace(column, data_type=data_type)
    if any(map(_CODE.fullmatch, texts)):
        return column
    if decimal := _find_decimal_type(list(texts), marks):
        return replace(column, data_type=decimal)
    # As text, numbers and dates would sort and compare wrongly, with no error.
    for is_typed, wanted in ((_is_number, 'a number, as in "decimal(18,2)",'), (_is_date, "date")):
        others = [text for text in texts if not is_typed(text)]
        words = [text for text in others if text.lower() not in _PLACEHOLDERS]
        if len(texts) - len(others) > len(words):
            odd = next(iter(others or [t for t in texts if not _PLAIN.fullmatch(t)] or texts))
            raise UnreadableError(
                f"{show(odd)} leaves the column's type in doubt",
                place=f"line {texts[odd]}, column {column.name}",
                remedy=f"Fix the file, or under column_types declare it as {wanted} or as text",
            )
    return column


def _is_number(text: str) -> bool:
    return bool(read_number(unicodedata.normalize("NFKC", text))[0])


def _is_date(text: str) -> bool:
    """Whether it reads as a day that has its year in full. Codes such as 1.2.10 do not."""
    with suppress(BadValueError, ValueError, OverflowError):
        return bool(re.search(r"(?<!\d)[12]\d{3}(?!\d)", text) and read_moment(text)[0])
    return False


def _find_decimal_type(texts: Sequence[str], marks: str) -> DataType | None:
    for mark in marks:
        if all(re.fullmatch(rf"{_WHOLE}(?:[{mark}][0-9]+)?", text) for text in texts):
            parts = [text.lstrip("-").partition(mark) for text in texts]
            scale = max(len(fraction) for _, _, fraction in parts)
            digits = scale + max(len(whole) for whole, _, _ in parts)
            # 1.1 beside 1.10 may be two versions, or two chapters.
            is_distinct = len({Decimal(text.replace(mark, ".")) for text in texts}) == len(texts)
            if is_distinct and digits <= 38:
                return DataType("decimal", 18 if digits <= 18 else 38, scale)
    return None
