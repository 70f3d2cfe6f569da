"""One thread's share of a load: each file takes the quickest route that reads it exactly.

A regular delimited file, or a Parquet file, is read by the engine where it lies. Any other
delimited file is first sifted into a regular copy. The engine types the rows that have the usual
shapes, and Python takes the rest, as it does all of JSON and xlsx.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import accumulate
from pathlib import Path
from threading import Event

import duckdb

from audit_assets.ingest.formats.delimited import LONG_LINE, DelimitedFile
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.json_files import JsonFile
from audit_assets.ingest.formats.line_check import ENGINE_ENCODINGS, Census, take_census
from audit_assets.ingest.formats.parquet import ParquetFile, translate_error
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.formats.scans import is_about_the_file, read_text_sql
from audit_assets.ingest.landing.files import kind_of
from audit_assets.ingest.loader.batches import Pending
from audit_assets.ingest.loader.bulk import BulkInsert, InsertPlan
from audit_assets.ingest.loader.file_load import FileLoad, LoadContext
from audit_assets.ingest.loader.row_buffer import RowBuffer
from audit_assets.ingest.non_data.totals import RowSums
from audit_assets.ingest.values.cells import UnreadableError
from audit_assets.ingest.values.expressions import ANYTHING
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import literal, literals, quote

_GROUP_BYTES = 2**28
_GROUP_FILES = 1_000
_WIDEST_FOR_THE_ENGINE = 500
"""Planning a statement over more columns takes longer than reading most files in Python."""
_BUFFERS = {"max_line_size": 4 * LONG_LINE + 64, "buffer_size": 16 * LONG_LINE}


@dataclass(frozen=True)
class Destination:
    table: str
    set_aside: str
    timezone: str
    loaded_at: datetime


@dataclass
class _FileGroup:
    """Files that one statement can read."""

    plan: InsertPlan
    batches: list[FileLoad] = field(default_factory=list)
    censuses: list[Census] = field(default_factory=list)
    """One for each file, if the engine reads them in place."""
    size: int = 0


class Worker:
    def __init__(
        self, con: duckdb.DuckDBPyConnection, source: Source, to: Destination, scratch: Path
    ) -> None:
        self.con, self._source, self._to, self._scratch = con, source, to, scratch
        self.batches: list[FileLoad] = []
        self.unopened: list[tuple[Pending, UnreadableError]] = []
        self.stop = Event()
        self._groups: dict[Hashable, _FileGroup] = {}
        values = [
            f"make_timestamptz(epoch_us(cast(c{number} as timestamp)))"
            if column.data_type and column.data_type.name == "timestamp"
            else f"c{number}"
            for number, column in enumerate(source.columns)
        ]
        values += [f"c{len(values) + number}" for number in range(6)]
        values[-2] = literal(to.loaded_at)
        self._context = LoadContext(
            source,
            to.timezone,
            HeaderMatcher(source),
            RowBuffer(con, scratch / "rows.csv", to.table, values),
            RowBuffer(con, scratch / "set_aside.csv", to.set_aside, [f"c{n}" for n in range(7)]),
        )

    def run(self, shares: Iterator[Sequence[Pending]]) -> None:
        with closing(self._context.rows) as rows, closing(self._context.set_aside) as set_aside:
            for share in shares:
                for item in share:
                    if self.stop.is_set():
                        return
                    self._begin(item)
                for key in list(self._groups):
                    self._load_group(key)
            rows.flush()
            self._judge_held()
            rows.flush()
            set_aside.flush()

    def _begin(self, item: Pending) -> None:
        try:
            batch = FileLoad(item, self._open(item), self._context)
        except UnreadableError as error:
            self.unopened.append((item, error))
            return
        self.batches.append(batch)
        with _record_refusal(batch):
            self._route(batch)

    def _open(self, item: Pending) -> Reader:
        path, matcher, kind = item.file.path, self._context.matcher, kind_of(item.file.name)
        if kind == "parquet" and item.file.size:
            if "\\" in str(path):  # The engine's patterns have no way to spell it.
                path = self._scratch / f"{item.batch_id}.parquet"
                path.symlink_to(item.file.path.resolve())
            return ParquetFile(self.con, path, self._source, matcher)
        if kind == "xlsx" and item.file.size:
            from audit_assets.ingest.formats.xlsx import XlsxFile

            return XlsxFile(path, self._source, matcher)
        return (JsonFile if kind == "json" else DelimitedFile)(path, self._source, matcher)

    def _route(self, batch: FileLoad) -> None:
        reader, layout = batch.reader, batch.reader.layout
        if isinstance(reader, ParquetFile) and layout:
            for column, at in zip(batch.columns, layout.positions, strict=True):
                if at in reader.numbers and column.is_numeric:
                    column.set_convention(".")
        if layout and len(layout.names) > _WIDEST_FOR_THE_ENGINE:
            layout = None
        dialect: Hashable
        census: Census | None
        if isinstance(reader, ParquetFile) and layout:
            census, dialect = Census(reader.rows, ANYTHING | {"\0"}), reader.schema
        elif isinstance(reader, DelimitedFile) and layout:
            census, file = take_census(reader), reader.file
            in_place = census and (reader.lines_before_data, file.is_gzipped, file.encoding)
            dialect = (reader.delimiter, in_place)
        else:
            with closing(reader.records()) as records:
                return self._take(batch, records)
        if census and not census.rows:
            return None
        plan = InsertPlan.of(batch, layout)
        group = self._groups.setdefault((plan, dialect), _FileGroup(plan))
        group.batches.append(batch)
        group.censuses += [census] if census else []
        group.size += batch.pending.file.size
        if group.size >= _GROUP_BYTES or len(group.batches) >= _GROUP_FILES:
            self._load_group((plan, dialect))
        return None

    def _take(self, batch: FileLoad, records: Iterator[Record]) -> None:
        for record in records:
            batch.take(record)
            if batch.is_refused or self.stop.is_set():
                break

    def _load_group(self, key: Hashable) -> None:
        group = self._groups.pop(key)
        if group.censuses:
            self._load_in_place(group)
        else:
            self._load_sifted(group)

    def _load_in_place(self, group: _FileGroup) -> None:
        reader = group.batches[0].reader
        readers = [batch.reader for batch in group.batches]
        counts = [census.rows for census in group.censuses]
        present = {char for census in group.censuses for char in census.present}
        starts = [0, *accumulate(counts)][:-1]
        if isinstance(reader, ParquetFile):
            query = reader.rows_sql([r.path for r in readers if isinstance(r, ParquetFile)])
            skipped = 0
        else:
            assert isinstance(reader, DelimitedFile)
            skipped = reader.lines_before_data
            scan = read_text_sql(
                [batch.pending.file.path for batch in group.batches],
                group.plan.cells,
                delim=reader.delimiter,
                header=True,
                skip=skipped - 1,
                encoding=ENGINE_ENCODINGS[reader.file.encoding],
                compression="gzip" if reader.file.is_gzipped else "none",
                **_BUFFERS,
            )
            query = f"select *, cast(file_index as integer) + 1 as file from {scan}"
        bulk = BulkInsert(
            group.plan, group.batches, query, [skipped - start for start in starts], present
        )
        try:
            inserted = bulk.insert(self.con, self._to.table, self._to.loaded_at)
        except duckdb.Error as error:
            if not is_about_the_file(error):
                raise
            if isinstance(reader, DelimitedFile):
                self._load_sifted(group)
            elif len(readers) == 1:
                with _record_refusal(group.batches[0]):
                    raise translate_error(error) from None
            else:
                for batch, census in zip(group.batches, group.censuses, strict=True):
                    self._load_in_place(_FileGroup(group.plan, [batch], [census]))
        else:
            self._finish(bulk, counts, inserted)

    def _load_sifted(self, group: _FileGroup) -> None:
        path, counts, delimiter = self._scratch / "sifted.csv", [], ","
        with path.open("w", encoding="utf-8", newline="", buffering=2**20) as file:
            for number, batch in enumerate(group.batches, start=1):
                reader = batch.reader
                assert isinstance(reader, DelimitedFile)
                with _record_refusal(batch), closing(reader.sift(number, file.write)) as others:
                    self._take(batch, others)
                counts.append(reader.sifted)
                delimiter = reader.delimiter
        if sum(counts):
            cells = group.plan.cells
            scan = read_text_sql(
                [path], ["file", "line", *cells], delim=delimiter, new_line="\\n", **_BUFFERS
            )
            query = f"select * replace (file::integer as file, line::bigint as line) from {scan}"
            bulk = BulkInsert(group.plan, group.batches, query)
            self._finish(bulk, counts, bulk.insert(self.con, self._to.table, self._to.loaded_at))

    def _finish(self, bulk: BulkInsert, counts: Sequence[int], inserted: int) -> None:
        for batch, count in zip(bulk.batches, counts, strict=True):
            batch.loaded += count
        unseen = sum(counts) - inserted
        if not unseen:
            return
        with self.con.cursor() as cursor:
            cursor.execute("set enable_progress_bar = false")
            for batch, line, cells in bulk.declined(cursor):
                unseen -= 1
                batch.loaded -= 1
                if not batch.is_refused:
                    with _record_refusal(batch):
                        batch.take(Record(line, cells, bulk.plan.layout))
                elif all(other.is_refused for other in bulk.batches):
                    return
                if self.stop.is_set():
                    return
        for batch in bulk.batches if unseen else ():
            batch.refusal = UnreadableError("two readings of it found different numbers of rows")

    def _judge_held(self) -> None:
        batches = [
            batch for batch in self.batches if batch.row_filter.held and not batch.is_refused
        ]
        if not batches:
            return
        for batch in batches:
            batch.row_filter.held.sort(key=lambda record: record.line)
        held = ", ".join(
            f"({batch.pending.batch_id}, [{literals(row.line for row in batch.row_filter.held)}])"
            for batch in batches
        )
        sums = ", ".join(
            f"cast(coalesce(sum(t.{quote(column.name)}), 0) as varchar)"
            if column.is_numeric
            else "0"
            for column in batches[0].columns
        )
        found = self.con.execute(
            "select t._batch_id, len(list_filter(held.lines, lambda line: line < t._line)),"
            f" count(*), {sums} from {self._to.table} as t"
            f" join (values {held}) as held (id, lines) on t._batch_id = held.id group by all"
        ).fetchall()
        stretches = {
            (batch_id, number): RowSums(rows, [Decimal(total) for total in totals])
            for batch_id, number, rows, *totals in found
        }
        nothing = RowSums(0, [Decimal(0)] * len(self._source.columns))
        for batch in batches:
            keys = [
                (batch.pending.batch_id, number) for number in range(len(batch.row_filter.held) + 1)
            ]
            with _record_refusal(batch):
                batch.judge_held([stretches.get(key, nothing) for key in keys])


@contextmanager
def _record_refusal(batch: FileLoad) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        batch.refusal = batch.refusal or error
