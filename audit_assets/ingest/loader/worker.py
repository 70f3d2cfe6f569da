"""Loads one thread's share of the files, each by the quickest route that reads it exactly."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from threading import Event

import duckdb

from audit_assets.ingest.formats.delimited import DelimitedFile
from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.parquet import ParquetFile, translate_error
from audit_assets.ingest.formats.records import Record
from audit_assets.ingest.formats.scans import (
    WIDEST_FOR_SQL,
    DirectScan,
    is_about_the_file,
    read_text_sql,
)
from audit_assets.ingest.loader.batches import Destination, Pending
from audit_assets.ingest.loader.bulk import BulkInsert, InsertPlan
from audit_assets.ingest.loader.file_load import FileLoad, LoadContext
from audit_assets.ingest.loader.hints import list_hints
from audit_assets.ingest.loader.opening import FileOpener
from audit_assets.ingest.loader.refusals import describe_file_error, describe_refusal
from audit_assets.ingest.loader.sifting import Sifter
from audit_assets.ingest.non_data.totals import sum_between_lines
from audit_assets.project.model.tables import Source

_GROUP_BYTES = 2**28
_GROUP_FILES = 1_000


@dataclass
class _FileGroup:
    """Files that one statement can read."""

    plan: InsertPlan
    loads: list[FileLoad] = field(default_factory=list)
    scans: list[DirectScan] = field(default_factory=list)
    """One for each file, or none if the files must be rewritten first."""
    size: int = 0


class Worker:
    def __init__(
        self, con: duckdb.DuckDBPyConnection, source: Source, to: Destination, scratch: Path
    ) -> None:
        self.con, self._source, self._to, self._scratch = con, source, to, scratch
        self.loads: list[FileLoad] = []
        self.refusals: dict[int, str] = {}
        """The message for each refused file, by batch id."""
        self.stop = Event()
        self._groups: dict[Hashable, _FileGroup] = {}
        self._context = LoadContext(con, source, to, scratch)
        self._opener = FileOpener(con, source, self._context.matcher, scratch)
        self._sifter = Sifter(con, to, self._context)

    def run(self, shares: Iterator[Sequence[Pending]]) -> None:
        with (
            closing(self._context.rows) as rows,
            closing(self._context.set_aside) as set_aside,
            closing(self._opener),
        ):
            for share in shares:
                for item in share:
                    if self.stop.is_set():
                        return
                    self._start(item)
                for key in list(self._groups):
                    self._load_group(key)
            rows.flush()
            self._resolve_deferred_rows()
            rows.flush()
            set_aside.flush()
        for load in self.loads:
            if load.reader.notes_line and not load.is_refused:
                with load.catch_refusal():
                    load.row_filter.count_notes()
            if message := describe_refusal(self._source, load):
                hints = list_hints(self.con, self._to, self._source, load)
                self.refusals[load.pending.batch_id] = "\n".join([message, *hints])

    def _route(self, load: FileLoad) -> None:
        """Send the file down one of four routes.

        1. Python reads and types every record: very wide files.
        2. DuckDB gets chunks of records to type: JSON and workbooks. See `Sifter`.
        3. DuckDB reads the file in place: Parquet, and CSV in which all records are well formed.
        4. Python rewrites any other CSV into such a file, and DuckDB reads the copy.

        On routes 2 to 4, a row that SQL declines goes to `FileLoad.take`, as all do on route 1.
        """
        reader, layout = load.reader, load.reader.layout
        if not isinstance(reader, DelimitedFile | ParquetFile):
            self._load_sifted(load)
        elif not layout or len(layout.names) > WIDEST_FOR_SQL:
            with closing(reader.records()) as records:
                self._load_in_python(load, records)
        elif scan := reader.plan_direct_scan():
            self._add_to_group(load, scan.dialect, scan)
        elif isinstance(reader, DelimitedFile):
            self._add_to_group(load, reader.delimiter, None)

    def _start(self, item: Pending) -> None:
        try:
            load = FileLoad(item, self._opener.open(item), self._context)
        except UnreadableError as error:
            if item.file.archive and not isinstance(error, LimitError):
                error.remedy += ", or pick the archive's files with format.members"
            self.refusals[item.batch_id] = describe_file_error(self._source, item, error)
            return
        self.loads.append(load)
        with load.catch_refusal():
            self._route(load)

    def _load_in_python(self, load: FileLoad, records: Iterator[Record]) -> None:
        for record in records:
            load.take(record)
            if load.is_refused or self.stop.is_set():
                break

    def _load_sifted(self, load: FileLoad) -> None:
        with load.catch_refusal(), closing(self._sifter.sift(load)) as records:
            self._load_in_python(load, records)
        load.reader.release()
        if load.is_refused and load.bad:
            # A chunk may reach past the line at which reading stopped. The message counts rows.
            [(count,)] = self.con.execute(
                f"delete from {self._to.table}"
                f" where _batch_id = {load.pending.batch_id} and _line > {load.last_line}"
            ).fetchall()
            load.loaded -= count

    def _add_to_group(self, load: FileLoad, dialect: Hashable, scan: DirectScan | None) -> None:
        if scan and not scan.rows:
            return
        plan = InsertPlan.for_file(load)
        group = self._groups.setdefault((plan, dialect), _FileGroup(plan))
        group.loads.append(load)
        group.scans += [scan] if scan else []
        group.size += load.pending.file.size
        if group.size >= _GROUP_BYTES or len(group.loads) >= _GROUP_FILES:
            self._load_group((plan, dialect))

    def _load_group(self, key: Hashable) -> None:
        group = self._groups.pop(key)
        (self._load_in_place if group.scans else self._load_rewritten)(group)

    def _load_in_place(self, group: _FileGroup) -> None:
        first, counts = group.scans[0], [scan.rows for scan in group.scans]
        starts = [0, *accumulate(scan.rows + scan.breaks for scan in group.scans)][:-1]
        bulk = BulkInsert(
            group.plan,
            group.loads,
            first.build_query([scan.path for scan in group.scans]),
            [first.header_lines - start for start in starts],
            {char for scan in group.scans for char in scan.present},
            has_breaks=first.breaks > 0,
        )
        try:
            inserted = bulk.insert(self.con, self._to)
        except duckdb.Error as error:
            if not is_about_the_file(error):
                raise
            # DuckDB does not say which file is at fault, so each is read again on its own.
            if isinstance(group.loads[0].reader, DelimitedFile):
                self._load_rewritten(group)
            elif len(group.loads) == 1:
                with group.loads[0].catch_refusal():
                    raise translate_error(error) from None
            else:
                for load, scan in zip(group.loads, group.scans, strict=True):
                    self._load_in_place(_FileGroup(group.plan, [load], [scan]))
        else:
            self._load_declined(bulk, counts, inserted)

    def _load_rewritten(self, group: _FileGroup) -> None:
        path, counts, delimiter = self._scratch / "rewritten.csv", [], ","
        with path.open("w", encoding="utf-8", newline="", buffering=2**20) as file:
            for number, load in enumerate(group.loads, start=1):
                reader = load.reader
                assert isinstance(reader, DelimitedFile)
                others = reader.rewrite(number, file.write, load.row_filter.count_blanks)
                with load.catch_refusal(), closing(others):
                    self._load_in_python(load, others)
                counts.append(reader.rewritten)
                delimiter = reader.delimiter
        if sum(counts):
            columns = ["file", "line", *group.plan.cells]
            scan = read_text_sql([path], columns, delim=delimiter, new_line="\\n")
            query = f"select * replace (file::integer as file, line::bigint as line) from {scan}"
            bulk = BulkInsert(group.plan, group.loads, query)
            self._load_declined(bulk, counts, bulk.insert(self.con, self._to))

    def _load_declined(self, bulk: BulkInsert, counts: Sequence[int], inserted: int) -> None:
        """Count the rows that SQL inserted, and give Python those that it declined."""
        for load, count in zip(bulk.loads, counts, strict=True):
            load.loaded += count
        unseen = sum(counts) - inserted
        if not unseen:
            return
        with self.con.cursor() as cursor:
            cursor.execute("set enable_progress_bar = false")
            for load, line, cells in bulk.fetch_declined(cursor):
                unseen -= 1
                load.loaded -= 1
                if not load.is_refused:
                    with load.catch_refusal():
                        load.take(Record(line, cells, bulk.plan.layout))
                elif all(other.is_refused for other in bulk.loads):
                    return
                if self.stop.is_set():
                    return
        for load in bulk.loads if unseen else ():
            load.refusal = UnreadableError("two readings of it found different numbers of rows")

    def _resolve_deferred_rows(self) -> None:
        """Decide on possible totals and footers, which needs the sums of all other rows."""
        loads = [load for load in self.loads if load.row_filter.deferred and not load.is_refused]
        if not loads:
            return
        lines = {x.pending.batch_id: [row.line for row in x.row_filter.deferred] for x in loads}
        sums = sum_between_lines(self.con, self._to.table, loads[0].columns, lines)
        for load in loads:
            with load.catch_refusal():
                load.resolve_deferred(sums[load.pending.batch_id])
