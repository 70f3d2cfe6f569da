"""Tracks one file's load: each record is loaded, set aside, or counted as not being data."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import Layout
from audit_assets.ingest.formats.layouts import LayoutMatcher
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.loader.batches import BatchReport, Destination, Pending
from audit_assets.ingest.loader.faults import Faults
from audit_assets.ingest.loader.row_buffer import RowBuffer
from audit_assets.ingest.non_data.row_filter import RowFilter
from audit_assets.ingest.non_data.totals import RowSums
from audit_assets.ingest.values.cells import BadValueError, drop_blanks, show, strip_cell
from audit_assets.ingest.values.columns import (
    AmbiguousError,
    ColumnReader,
    MixedError,
    ZoneDoubtError,
)
from audit_assets.ingest.values.zones import find_heading_zone
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import literal

_FAULTS_WORTH_COUNTING = 1_000
_FAULTS_WORTH_LISTING = 50_000
"""Until a worker has met this many bad rows it reads on, so that a refusal lists every problem."""
_SAMPLE_ROWS = 100


class LoadContext:
    """The declarations and the row buffers that the files of one worker share."""

    def __init__(
        self, con: DuckDBPyConnection, source: Source, to: Destination, scratch: Path
    ) -> None:
        self.source, self.timezone, self.matcher = source, to.timezone, LayoutMatcher(source)
        self.bad = 0
        values = [
            f"make_timestamptz(epoch_us(cast(c{number} as timestamp)))"
            if column.data_type and column.data_type.name == "timestamp"
            else f"c{number}"
            for number, column in enumerate(source.columns)
        ]
        values += [f"c{len(values) + number}" for number in range(6)]
        values[-2] = literal(to.loaded_at)
        self.rows = RowBuffer(con, scratch / "rows.csv", to.table, values)
        cells = [f"c{number}" for number in range(7)]
        self.set_aside = RowBuffer(con, scratch / "set_aside.csv", to.set_aside, cells)


class FileLoad:
    def __init__(self, pending: Pending, reader: Reader, context: LoadContext) -> None:
        self.pending, self.reader, self._context = pending, reader, context
        self._source = context.source
        self.columns = self._make_columns()
        self.loaded = self.bad = 0
        self.faults = Faults()
        self.refusal: UnreadableError | None = None
        self.row_filter = RowFilter(reader, self._make_columns, context.matcher)
        self.extras: dict[str, None] = {}
        self.layout: Layout | None = None
        self.last_line = 0
        """With `layout`, that of the record which was read last."""
        self._last_bad_line = 0
        self._is_fully_read = self._sql_assumes_point = False
        if reader.layout:
            self._use_layout(reader.layout)
            self.row_filter.count_titles(reader.layout)
            for at, column in reader.layout.bind(self.columns).items():
                if at in reader.numeric_positions and column.is_numeric:
                    column.set_convention(".")

    @contextmanager
    def catch_refusal(self) -> Iterator[None]:
        """Keep the first error that refuses the file, so that the other files are still read."""
        try:
            yield
        except UnreadableError as error:
            self.refusal = self.refusal or error

    @property
    def is_refused(self) -> bool:
        """Whether the file will be refused, whatever else it holds."""
        if self.refusal or self.bad < _FAULTS_WORTH_COUNTING:
            return self.refusal is not None
        if self._context.bad < _FAULTS_WORTH_LISTING:
            return False
        limit = None if self.faults.unsettled else self._source.max_rejected
        return limit is None or (not limit.is_percent and limit.is_reached(self.bad, self.bad))

    def sample(self) -> None:
        """Read on until each column has shown the shape that the engine should expect."""
        bound = self.reader.layout.bind(self.columns) if self.reader.layout else {}
        unknown = {at: c for at, c in bound.items() if c.is_numeric or c.is_temporal}
        doubts: set[tuple[int, str]] = set()
        with closing(self.reader.filled_records()) as records:
            for count, record in enumerate(records):
                if count < 10:
                    self._note_values(record)
                elif not unknown:
                    break
                elif count == _SAMPLE_ROWS:
                    # A silent column is most likely plain, unless its neighbours are not.
                    settled = (c.convention for c in self.columns if c.conventions())
                    odd = any(convention not in (None, ".") for convention in settled)
                    doubted = {at for at, _ in doubts}
                    unknown = {
                        at: column
                        for at, column in unknown.items()
                        if at in doubted or (odd and column.type.name != "integer")
                    }
                for at, column in list(unknown.items()) if not record.problem else ():
                    cell = record.cells[at]
                    if not cell or (doubt := (at, str(cell)[:10])) in doubts:
                        continue
                    try:
                        if column.read(cell) is not None and _has_shown_shape(column, str(cell)):
                            del unknown[at]
                    except AmbiguousError:
                        doubts.update([doubt] if len(doubts) < 10_000 else [])
                    except (BadValueError, MixedError):
                        continue
        self._sql_assumes_point = True

    def move_to(self, line: int, layout: Layout) -> None:
        self.last_line = line
        if layout is not self.layout:
            self._use_layout(layout)

    def take(self, record: Record) -> None:
        self.move_to(record.line, record.layout)
        if not self.reader.has_non_data or not self.row_filter.intercept(record):
            self._load(record)

    def resolve_deferred(self, sums: Sequence[RowSums]) -> None:
        for record in self.row_filter.resolve_deferred(sums, self._last_bad_line):
            self._load(record)

    def report(self) -> BatchReport:
        conventions = self.reader.conventions | self._context.matcher.describe_layout(self.layout)
        for column in self.columns:
            conventions |= column.conventions()
        return BatchReport(
            self.pending.batch_id,
            self.loaded,
            self.bad,
            dict(self.row_filter.skipped),
            conventions,
            tuple(self.extras),
        )

    def _make_columns(self) -> list[ColumnReader]:
        source = self._source
        return [ColumnReader(c, source.format, self._context.timezone) for c in source.columns]

    def _use_layout(self, layout: Layout) -> None:
        self.layout = layout
        self.extras |= {layout.names[at]: None for at in layout.extras if at not in layout.unnamed}
        for at, column in layout.bind(self.columns).items():
            if column.is_temporal:
                stated = find_heading_zone(layout.names[at])
                column.set_zone_hint(stated or self.reader.zone_hints.get(at))

    def _note_values(self, record: Record) -> None:
        if record.layout.unnamed and not record.problem:
            for at in sorted(record.layout.unnamed.intersection(drop_blanks(record.cells))):
                self.extras[record.layout.names[at]] = None

    def _load(self, record: Record) -> None:
        line, cells, layout, problem = record
        if problem:
            return self._reject(record, [(None, None, problem)])
        values, is_in_doubt = [], False
        faults: list[tuple[str | None, int | None, str]] = []
        for column, at in zip(self.columns, layout.positions, strict=True):
            try:
                if at is not None and faults and self._source.max_rejected:
                    column.check(cells[at])  # The rest of a row that is set aside settles nothing.
                else:
                    values.append(None if at is None else self._read(column, record, at))
            except (AmbiguousError, MixedError, ZoneDoubtError) as error:
                self._note_unsettled(column, record, at or 0, error)
                is_in_doubt = True
            except BadValueError as error:
                faults.append((column.name, at, str(error)))
        if faults or is_in_doubt:
            return self._reject(record, faults)
        extra = {layout.names[at]: text for at in layout.extras if (text := strip_cell(cells[at]))}
        self.extras.update(dict.fromkeys(extra))
        pending = self.pending
        values += [str(pending.batch_id), str(pending.day), pending.file.name, str(line), None]
        self._context.rows.add([*values, _dump_json(extra) if extra else None])
        self.loaded += 1
        return None

    def _read(self, column: ColumnReader, record: Record, at: int) -> str | None:
        was_open = column.convention is None
        try:
            value = column.read(record.cells[at])
            # The engine took unsettled points for decimal points, which this value contradicts.
            if was_open and self._sql_assumes_point and column.convention == ",":
                self._settle_conventions()
            return value
        except AmbiguousError:
            if self._is_fully_read and not self._inherit_decimal_mark(column):
                raise
        self._settle_conventions()
        return self._read(column, record, at)

    def _inherit_decimal_mark(self, column: ColumnReader) -> bool:
        """Give an integer column the other columns' decimal mark, since it cannot show its own."""
        marks = {other.convention for other in self.columns if other.is_numeric} - {None}
        if column.type.name != "integer" or len(marks) != 1:
            return False
        column.set_convention(str(marks.pop()))
        return True

    def _settle_conventions(self) -> None:
        """Read every value in the file once, to settle the conventions that are still open."""
        if self._is_fully_read:
            return
        self._is_fully_read = True
        with closing(self.reader.filled_records()) as records:
            for record in records:
                for at, column in record.layout.bind(self.columns).items():
                    if record.problem or column.type.name in ("text", "boolean"):
                        continue
                    try:
                        column.read(record.cells[at])
                    except (AmbiguousError, BadValueError):
                        continue
                    except MixedError as error:
                        self._note_unsettled(column, record, at, error)

    def _note_unsettled(
        self, column: ColumnReader, record: Record, at: int, error: Exception
    ) -> None:
        if column.name in self.faults.unsettled:
            return
        choices = '"," or "."' if column.is_numeric else "dmy, mdy or ymd"
        is_zone = isinstance(error, ZoneDoubtError)
        self.faults.unsettled[column.name] = UnreadableError(
            f"{show(str(record.cells[at]))} {error}",
            place=f"{self.reader.place(record.line, at)}, column {column.name}",
            setting=None if is_zone else f"{column.setting} ({choices})",
            remedy=f"Set format.timezone on column {column.name}" if is_zone else "Fix the file",
        )

    def _reject(self, record: Record, faults: Sequence[tuple[str | None, int | None, str]]) -> None:
        """Count a bad row. Each fault is a column's name, its position and the problem."""
        self.bad += 1
        self._context.bad += 1
        self._last_bad_line = max(self._last_bad_line, record.line)
        texts = [None if cell is None else str(cell) for cell in record.cells]
        for name, at, problem in faults:
            value = None if at is None else texts[at]
            subject = value or self.reader.separator.join(text or "" for text in texts)
            self.faults.add(name, at, record.line, subject, problem)
        if self._source.max_rejected and faults:
            name, at, problem = faults[0]
            value = None if at is None else texts[at]
            whole = texts if record.problem else dict(zip(record.layout.names, texts, strict=True))
            file, batch_id = self.pending.file.name, str(self.pending.batch_id)
            value = value and value.replace("\0", "\\0")
            row = [batch_id, file, str(record.line), name, value, problem, _dump_json(whole)]
            self._context.set_aside.add(row)


def _has_shown_shape(column: ColumnReader, text: str) -> bool:
    if column.is_temporal:
        return column.convention is not None or text[:4].isdigit() or not text[:1].isdigit()
    return bool(column.conventions() and column.convention) or column.type.name == "integer"


def _dump_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
