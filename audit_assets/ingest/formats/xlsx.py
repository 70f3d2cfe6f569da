"""Reads the sheet of an Excel workbook that holds the table, with cells as a person sees them."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path

from openpyxl.utils import get_column_letter

from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.headers import (
    HEADER_SEARCH_ROWS,
    NO_HEADER,
    HeaderMatcher,
    Layout,
    fold_name,
)
from audit_assets.ingest.formats.records import (
    CellColumn,
    Reader,
    Record,
    RecordBlock,
    list_records,
)
from audit_assets.ingest.formats.sheet_blocks import FilledRows, Rows, SheetBlocks, list_rows
from audit_assets.ingest.formats.sheet_cells import TEXT, convert_cell, trim_row
from audit_assets.ingest.formats.spreadsheet_xml import DAMAGE, WorkbookXml, open_xlsx
from audit_assets.ingest.formats.swapped_dates import SwappedDateCheck
from audit_assets.ingest.formats.text import LOST_ACCENTS, find_damaged_word
from audit_assets.ingest.formats.workbooks import (
    Workbook,
    require_few_cells,
    require_room,
)
from audit_assets.ingest.formats.xls import WorkbookXls
from audit_assets.ingest.values.cells import Cell, ErrorCell, drop_blanks, show
from audit_assets.ingest.values.columns import TEMPORAL
from audit_assets.project.model.tables import DataType, Source

_BYTES_OF_A_CELL, _BYTES_OF_A_MERGE = 8, 256
_TopRows = list[list[Cell]]


class WorkbookFile(Reader):
    unit = "row"
    has_non_data = True

    def __init__(self, path: Path, source: Source, matcher: HeaderMatcher, *, is_old: bool) -> None:
        super().__init__(source.format.ends_before)
        self._path, self._is_old = path, is_old
        self._matcher, self._limits = matcher, source.format.limits
        self._types: dict[int, DataType] = {}
        self._strings: list[str] = []
        self._has_no_header = source.format.header is False
        with self._open() as book:
            self._sheet, rows = self._choose_sheet(book, source.format.sheet)
        self.conventions["sheet"] = self._sheet
        if (found := self._find_header(rows)) is None:
            return
        self._has_no_header &= not matcher.is_header(rows[found])
        try:
            if self._has_no_header:
                self._header_row, self.conventions["header"] = 0, "none"
                # A sheet stores no blank cells, so optional columns may first show further down.
                matcher.match_order(max(map(len, rows)))
                self.layout = matcher.match_order(len(source.columns))
                self._names = self.layout.names
            else:
                self._header_row = found + 1
                self.above_header = list(enumerate(rows[:found], start=1))
                self._names = tuple("" if cell is None else str(cell) for cell in rows[found])
                setting = None if matcher.find_columns(self._names) else NO_HEADER
                self.layout = matcher.match_header(self._names, self._header_row, setting)
        except UnreadableError as error:
            error.place = self.place(found + 1)
            raise
        self._note_lost_accents(self._names)
        bound = self.layout.bind(source.columns).items()
        self._types = {at: column.data_type for at, column in bound if column.data_type}

    def release(self) -> None:
        self._strings = []

    def place(self, line: int, position: int | None = None) -> str:
        row = f"sheet {show(self._sheet)} row {line}"
        return row if position is None else f"{row} (cell {get_column_letter(position + 1)}{line})"

    def records(self) -> Generator[Record, None, None]:
        with closing(self.runs()) as runs:
            yield from chain.from_iterable(map(list_records, runs))

    def runs(self) -> Generator[Record | RecordBlock, None, None]:
        dates = {at: SwappedDateCheck() for at, t in self._types.items() if t.name in TEMPORAL}
        with closing(self._read_runs()) as runs:
            for run in chain.from_iterable(map(self._split_if_notable, runs)):
                if isinstance(run, Record):
                    values = drop_blanks(run.cells) if self._marker else {}
                    if values and self.begins_notes(values[min(values)]):
                        self.notes_line = run.line
                        break
                    if LOST_ACCENTS not in self.conventions:
                        self._note_lost_accents(run.cells)
                for at, seen in dates.items():
                    seen.note(run, at)
                yield run
        for at, seen in dates.items():
            if found := seen.find_swapped():
                raise UnreadableError(
                    f"{show(found[1])} is text, and the column's real dates all fall on"
                    " days 1 to 12: a spreadsheet set to another country has swapped their days"
                    " and months",
                    place=self.place(found[0], at),
                    remedy="Land the original CSV, or check the dates and make them all real dates",
                )

    def notes(self) -> Generator[Record, None, None]:
        if self.notes_line:
            with closing(self._read_runs()) as runs:
                records = chain.from_iterable(map(list_records, runs))
                yield from (record for record in records if record.line >= self.notes_line)

    def _split_if_notable(self, run: Record | RecordBlock) -> Iterable[Record | RecordBlock]:
        """Split a block into its records if notes may begin in it, or the first lost accent."""
        if isinstance(run, Record) or self._marker:
            return list_records(run)
        texts = ("".join(filter(None, c.texts)) for c in run.columns if c.kind is str)
        is_notable = LOST_ACCENTS not in self.conventions and any(map(find_damaged_word, texts))
        return list_records(run) if is_notable else (run,)

    def _read_runs(self) -> Generator[Record | RecordBlock, None, None]:
        if not (layout := self.layout):
            return
        number = count = 0
        with self._open() as book, closing(self._rows(book)) as runs:
            for run in runs:
                width, is_below = len(layout.names), number >= self._header_row
                if isinstance(run, FilledRows) and is_below and len(run.columns) <= width:
                    require_few_cells(count := count + width * run.height, self._limits)
                    empty = [CellColumn([None] * run.height, None)] * (width - len(run.columns))
                    lines = range(number + 1, (number := number + run.height) + 1)
                    yield RecordBlock(lines, [*run.columns, *empty], layout)
                    continue
                for cells in list_rows(run):
                    if (number := number + 1) > self._header_row:
                        record = self._make_record(number, cells, layout)
                        layout = record.layout
                        count += 0 if record.problem else len(layout.names)
                        require_few_cells(count, self._limits)
                        yield record

    def _make_record(self, number: int, cells: list[Cell], layout: Layout) -> Record:
        if not cells:
            return Record(number, cells, layout, "is blank")
        if len(cells) > len(layout.names):
            if self._has_no_header:
                return Record(number, cells, layout, "has more cells than the source has columns")
            layout = self._matcher.layout(self._names + ("",) * (len(cells) - len(self._names)))
        return Record(number, cells + [None] * (len(layout.names) - len(cells)), layout)

    def _note_lost_accents(self, cells: Sequence[Cell]) -> None:
        if word := find_damaged_word(" ".join([cell for cell in cells if type(cell) is str])):
            self.conventions[LOST_ACCENTS] = word

    def _open(self) -> AbstractContextManager[Workbook]:
        if self._is_old:
            return nullcontext(WorkbookXls(self._path, self._limits))
        return open_xlsx(self._path, self._limits, self._strings)

    def _choose_sheet(self, book: Workbook, declared: str | None) -> tuple[str, _TopRows]:
        sheets = list(book.sheets)
        if declared:
            named = [sheet for sheet in sheets if sheet == declared]
            named = named or [s for s in sheets if fold_name(s) == fold_name(declared)]
            if not named:
                titles = ", ".join(map(show, sheets))
                raise UnreadableError(f"no sheet {show(declared)} among {titles}", setting="sheet")
            sheets = named
        tops: dict[str, _TopRows] = {sheet: [] for sheet in sheets}
        held = 0
        for sheet, top in tops.items():
            with closing(self._cells(book, sheet)) as rows:
                for row in islice(rows, HEADER_SEARCH_ROWS):
                    held += _BYTES_OF_A_CELL * len(row) + _measure_text(row)
                    require_room("its sheets' first rows", held, self._limits)
                    top.append(row)
        if self._has_no_header and len(used := [t for t in tops if any(tops[t])]) > 1:
            titles = ", ".join(map(show, used))
            problem = f"sheets {titles} all have cells, and no header tells them apart"
            raise UnreadableError(problem, setting="sheet", remedy="Leave only one")
        ranks = {
            title: (*max(map(self._matcher.rank, rows), default=(False, 0)), any(rows))
            for title, rows in tops.items()
        }
        fitting = [title for title, rank in ranks.items() if rank[0]]
        # A sheet with a header and nothing under it is a template, not a rival.
        filled = [t for t in fitting if any(tops[t][(self._find_header(tops[t]) or 0) + 1 :])]
        fitting = filled or fitting[:1]
        if len(fitting) > 1:
            raise UnreadableError(
                f"sheets {', '.join(map(show, fitting))} all have the source's columns",
                setting="sheet",
                remedy="Save each as a file of its own",
            )
        title = fitting[0] if fitting else max(ranks, key=lambda title: ranks[title])
        if not any(tops[title]) and any(self._cells(book, title)):
            raise UnreadableError(f"no header in the first {HEADER_SEARCH_ROWS} rows")
        return title, tops[title]

    def _find_header(self, rows: _TopRows) -> int | None:
        ranks = {at: self._matcher.rank(row) for at, row in enumerate(rows) if row}
        certain = (at for at, rank in ranks.items() if self._matcher.is_certain(rank))
        return next(certain, max(ranks, key=lambda at: ranks[at], default=None))

    def _rows(self, book: Workbook) -> Generator[Rows, None, None]:
        merged: dict[int, set[tuple[int, int]]] = {}
        downwards = (merge for merge in book.merges(self._sheet) if merge.bottom > merge.top)
        for count, merge in enumerate(downwards):
            require_room("its merged cells", count * _BYTES_OF_A_MERGE, self._limits)
            merged.setdefault(merge.top, set()).add((merge.position, merge.bottom))
        carried: dict[int, tuple[int, Cell]] = {}
        with closing(self._cells_in_blocks(book)) as rows:
            if not merged:
                yield from rows
            for number, cells in enumerate(chain.from_iterable(map(list_rows, rows)), start=1):
                # A cell that is merged downwards shows its value on each of its rows.
                for at, last in merged.get(number, ()) if number > self._header_row else ():
                    carried[at] = (last, cells[at] if at < len(cells) else None)
                    if last > number and self._types.get(at, TEXT).name in ("decimal", "double"):
                        problem = "is merged over several rows, and might count once or on each"
                        top = carried[at][1]
                        carried[at] = (last, top and ErrorCell(str(top), problem))
                for at, (last, value) in carried.items() if any(cells) else ():
                    if number <= last:
                        cells += [None] * (at + 1 - len(cells))
                        cells[at] = value
                yield trim_row(cells)

    def _cells_in_blocks(self, book: Workbook) -> Generator[Rows, None, None]:
        """Give what `_cells` gives. At any doubt that takes over, and it alone reports damage."""
        done = 0
        if isinstance(book, WorkbookXml):
            blocks = SheetBlocks(book, self._types, self._limits)
            with suppress(LimitError, *DAMAGE), closing(blocks.rows(self._sheet)) as rows:
                for run in rows:
                    yield run
                    done += run.height if isinstance(run, FilledRows) else 1
                return
        with closing(self._cells(book, self._sheet)) as parsed:
            yield from islice(parsed, done, None)

    def _cells(self, book: Workbook, sheet: str) -> Generator[list[Cell], None, None]:
        limits, count, size = self._limits, 0, 0
        with closing(book.rows(sheet)) as rows:
            for number, row in enumerate(rows, start=1):
                require_few_cells(count := count + len(row), limits)
                # Any number of cells may show one long string, which the file stores once.
                if (length := _measure_text(row)) > limits.max_line_bytes:
                    raise LimitError(
                        "a row's length", "max_line_bytes", limits.max_line_bytes, number
                    )
                if (size := size + length) > limits.max_unpacked_bytes:
                    raise LimitError(
                        "its unpacked size", "max_unpacked_bytes", limits.max_unpacked_bytes
                    )
                yield trim_row(
                    [
                        convert_cell(value, self._types.get(at, TEXT), book.epoch)
                        for at, value in enumerate(row)
                    ]
                )


def _measure_text(cells: Sequence[object]) -> int:
    return sum([len(cell) for cell in cells if type(cell) is str])
