"""One file's account: every record ends up loaded, set aside, or counted as not being data."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal

from audit_assets.ingest import margins
from audit_assets.ingest.batches import BatchReport, Pending
from audit_assets.ingest.cells import BLANKS, BadValueError, Cell, Faulty, UnreadableError, shown
from audit_assets.ingest.headers import Binder, Layout, name_key
from audit_assets.ingest.numbers import read_number
from audit_assets.ingest.records import Reader, Record
from audit_assets.ingest.staging import Sink
from audit_assets.ingest.values import AmbiguousError, ColumnReader, MixedError
from audit_assets.project.tables import Source

SHOWN_FAULTS = 5
_FAULTS_WORTH_COUNTING = 1_000
_SAMPLE_ROWS = 100
_MOST_HELD = 5_000


@dataclass(frozen=True)
class Context:
    """What the batches of one worker share."""

    source: Source
    timezone: str
    binder: Binder
    rows: Sink
    set_aside: Sink


class Batch:
    def __init__(self, pending: Pending, reader: Reader, context: Context) -> None:
        self.pending, self.reader, self._context = pending, reader, context
        self._source, self.binder = context.source, context.binder
        self.columns = self._column_readers()
        self.loaded = self.bad = 0
        self.faults: list[tuple[int, str]] = []
        """The first few bad rows."""
        self.refusal: UnreadableError | None = None
        self.held: list[Record] = []
        """Possible totals and footers, judged when all other rows are in."""
        self.extras: dict[str, None] = {}
        self._skipped: Counter[str] = Counter()
        self._present: set[int] = set()
        self._layout: Layout | None = None
        self._last_bad_line = 0
        self._starts_with_codes = True
        self._is_surveyed = self._engine_guesses = False
        if reader.layout:
            self._meet(reader.layout)
            self._count_titles(reader.layout)

    @property
    def is_hopeless(self) -> bool:
        """It will be refused, whatever else it holds."""
        if self.refusal or self.bad < _FAULTS_WORTH_COUNTING:
            return self.refusal is not None
        limit = self._source.max_rejected
        return limit is None or (not limit.is_percent and limit.is_reached(self.bad, self.bad))

    def sample(self) -> None:
        """Read on until each column has shown the shape that the engine should expect."""
        layout = self.reader.layout
        unknown = {
            at: column
            for column, at in zip(self.columns, layout.positions if layout else (), strict=False)
            if at is not None and (column.is_numeric or column.is_temporal)
        }
        doubts: set[tuple[int, str]] = set()
        with closing(self.reader.records()) as records:
            for count, record in enumerate(records):
                if count < 10:
                    self._note_values(record)
                elif not unknown:
                    break
                elif count == _SAMPLE_ROWS:
                    # A column that stays silent is most likely plain, unless its neighbours are not.
                    odd = any(
                        c.convention not in (None, ".") and c.conventions() for c in self.columns
                    )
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
        self._engine_guesses = True

    def take(self, record: Record) -> None:
        if record.layout is not self._layout:
            self._meet(record.layout)
        if not self.reader.has_margins or not self._is_margin(record):
            self._load(record)

    def judge_held(self, stretches: Sequence[margins.Stretch]) -> None:
        """`stretches` are the loaded rows before each held row, and after the last."""
        nothing = margins.Stretch(0, [Decimal(0)] * len(self.columns))
        above = section = nothing
        below = sum(stretch.rows for stretch in stretches)
        for record, stretch in zip(self.held, stretches, strict=False):
            above, section, below = above + stretch, section + stretch, below - stretch.rows
            is_last = not below and record.line > self._last_bad_line
            if self._looks_like_totals(record):
                self._judge_totals(record, above, section, is_last)
                section = nothing
            elif is_last and self._looks_like_note(record):
                self._skipped["footer"] += 1
            else:
                self._load(record)

    def report(self) -> BatchReport:
        conventions = dict(self.reader.conventions)
        for column in self.columns:
            conventions |= column.conventions()
        absent = (c.name for n, c in enumerate(self.columns) if n not in self._present)
        return BatchReport(
            self.pending.batch_id,
            self.loaded + self.bad,
            self.loaded,
            self.bad,
            dict(self._skipped),
            conventions,
            tuple(self.extras),
            tuple(absent) if self._layout else (),
        )

    def _column_readers(self) -> list[ColumnReader]:
        source = self._source
        return [ColumnReader(c, source.format, self._context.timezone) for c in source.columns]

    def _meet(self, layout: Layout) -> None:
        self._layout = layout
        self._present.update(n for n, at in enumerate(layout.positions) if at is not None)
        for at in layout.extras:
            if at not in layout.unnamed:
                self.extras[layout.names[at]] = None

    def _note_values(self, record: Record) -> None:
        filled = _filled(record.cells)
        if len(filled) > 1 and not record.problem:
            if 0 in filled and not margins.is_worded_as_margin(filled[0]):
                self._starts_with_codes &= margins.is_code(filled[0])
            for at in record.layout.unnamed.intersection(filled):
                self.extras[record.layout.names[at]] = None

    def _load(self, record: Record) -> None:
        line, cells, layout, problem = record
        if problem:
            return self._reject(record, None, problem)
        values = []
        for column, at in zip(self.columns, layout.positions, strict=True):
            try:
                values.append(None if at is None else self._read(column, record, at))
            except BadValueError as error:
                return self._reject(record, (column.name, at or 0), str(error))
        extra = {layout.names[at]: text for at in layout.extras if (text := _text(cells[at]))}
        self.extras.update(dict.fromkeys(extra))
        pending = self.pending
        values += [str(pending.batch_id), str(pending.day), pending.file.name, str(line), None]
        self._context.rows.add([*values, _json(extra) if extra else None])
        self.loaded += 1
        return None

    def _read(self, column: ColumnReader, record: Record, at: int) -> str | None:
        was_open = column.convention is None
        try:
            value = column.read(record.cells[at])
            # The engine took unsettled points for decimal points, which this value contradicts.
            if was_open and self._engine_guesses and column.convention == ",":
                self._survey()
            return value
        except (AmbiguousError, MixedError) as error:
            if isinstance(error, MixedError) or self._is_surveyed:
                raise self._unsettled(column, record, at, error) from None
        self._survey()
        return self._read(column, record, at)

    def _survey(self) -> None:
        """Let every value in the file have its say on the conventions that are still open."""
        if self._is_surveyed:
            return
        self._is_surveyed = True
        with closing(self.reader.records()) as records:
            for record in records:
                for column, at in zip(self.columns, record.layout.positions, strict=True):
                    if at is None or record.problem or column.type.name in ("text", "boolean"):
                        continue
                    try:
                        column.read(record.cells[at])
                    except (AmbiguousError, BadValueError):
                        continue
                    except MixedError as error:
                        raise self._unsettled(column, record, at, error) from None

    def _unsettled(
        self, column: ColumnReader, record: Record, at: int, error: Exception
    ) -> UnreadableError:
        choices = '"," or "."' if column.is_numeric else "dmy, mdy or ymd"
        return UnreadableError(
            f"{shown(str(record.cells[at]))} {error}",
            place=f"{self.reader.place(record.line, at)}, column {column.name}",
            setting=f"{column.setting} ({choices})",
        )

    def _reject(self, record: Record, column: tuple[str, int] | None, problem: str) -> None:
        self.bad += 1
        self._last_bad_line = max(self._last_bad_line, record.line)
        texts = [None if cell is None else str(cell) for cell in record.cells]
        name, at = column or (None, None)
        value = None if at is None else texts[at]
        if len(self.faults) < SHOWN_FAULTS or record.line < self.faults[-1][0]:
            place = self.reader.place(record.line, at) + (f", column {name}" if name else "")
            subject = value or self.reader.separator.join(text or "" for text in texts)
            fault = (record.line, f"{place}: {shown(subject)} {problem}")
            self.faults = sorted([*self.faults, fault])[:SHOWN_FAULTS]
        if self._source.max_rejected:
            whole = texts if record.problem else dict(zip(record.layout.names, texts, strict=True))
            file, batch_id = self.pending.file.name, str(self.pending.batch_id)
            value = value and value.replace("\0", "\\0")
            row = [batch_id, file, str(record.line), name, value, problem, _json(whole)]
            self._context.set_aside.add(row)

    def _count_titles(self, layout: Layout) -> None:
        for line, cells in self.reader.above_header:
            filled = _filled(cells)
            if filled and self._might_be_data(filled, layout):
                raise UnreadableError(
                    f"{shown(self.reader.separator.join(filled.values()))} stands above the header"
                    " and might be data",
                    line=line,
                    remedy="Move it below the header, or remove it",
                )
            self._skipped["title" if filled else "blank"] += 1

    def _might_be_data(self, filled: dict[int, str], layout: Layout) -> bool:
        first, width = next(iter(filled.values())), len(layout.names) - len(layout.unnamed)
        if (
            first.endswith(":")
            or first.lower().startswith("sep=")
            or margins.is_worded_as_margin(first)
        ):
            return False
        typed = 0
        for column, at in zip(self._column_readers(), layout.positions, strict=True):
            if at in filled and at is not None and column.type.name != "text":
                try:
                    with suppress(AmbiguousError):
                        column.read(filled[at])
                    typed += 1
                except BadValueError:
                    return len(filled) >= width > 2 and margins.is_code(first)
        if width == 1:
            return bool(typed) or (margins.is_code(first) and " " not in first)
        return len(filled) > 1 and (typed > 0 or len(filled) >= width)

    def _is_margin(self, record: Record) -> bool:
        filled = _filled(record.cells)
        if not filled or list(filled.values()) == ["\x1a"]:
            self._skipped["blank"] += 1
            return True
        if self._is_repeated_header(record, filled):
            self._skipped["repeated_header"] += 1
            return True
        if len(record.layout.names) > 1 and (
            self._looks_like_totals(record) or self._looks_like_note(record)
        ):
            self.held.append(record)
            if len(self.held) > _MOST_HELD:
                raise UnreadableError(f"over {_MOST_HELD:,} of its rows look like totals or notes")
            return True
        if self.loaded < 10:
            self._note_values(record)
        return False

    def _is_repeated_header(self, record: Record, filled: dict[int, str]) -> bool:
        layout, binder = record.layout, self.binder
        first = next(iter(filled.values()))
        if first[0].isdigit() and not layout.names[0][0].isdigit():
            return False
        own = {at: name_key(n) for at, n in enumerate(layout.names) if at not in layout.unnamed}
        if len(filled) == len(own) and all(name_key(filled.get(at, "")) == own[at] for at in own):
            return len(own) > 1 or first == layout.names[0]
        rank = binder.rank(record.cells)
        if rank[0] and rank[1] > 1:
            if binder.layout(tuple(map(_text, record.cells))).positions == layout.positions:
                return True
            raise UnreadableError(
                "a second header has other columns than the first",
                line=record.line,
                remedy="Split the file there",
            )
        return False

    def _looks_like_totals(self, record: Record) -> bool:
        filled = _filled(record.cells)
        label, *figures = filled.values()
        if not figures or not margins.is_totals_label(label):
            return False
        if len(record.cells) > len(record.layout.names):
            return False
        others = sum(
            at in filled and not column.is_numeric
            for column, at in zip(self.columns, record.layout.positions, strict=True)
        )
        cells = [record.cells[at] for at in list(filled)[1:]]
        return others <= 2 and all(
            isinstance(cell, Faulty) or read_number(_text(cell))[0] for cell in cells
        )

    def _looks_like_note(self, record: Record) -> bool:
        filled = _filled(record.cells)
        first = next(iter(filled.values()))
        is_short = len(record.cells) < len(record.layout.names)
        if margins.is_worded_as_margin(first):
            is_label = first.endswith(":") and len(filled) == 2
            return is_label or len(filled) == 1 or (is_short and len(filled) <= 3)
        is_alone = list(filled) == [0] or (is_short and 0 in filled and len(filled) == 2)
        return is_alone and self._starts_with_codes and margins.is_sentence(first)

    def _judge_totals(
        self, record: Record, above: margins.Stretch, section: margins.Stretch, is_last: bool
    ) -> None:
        filled = _filled(record.cells)
        label_at = next(iter(filled))
        checks, could_be_data = [], not record.problem
        for number, at in enumerate(record.layout.positions):
            column = self.columns[number]
            if at is None:
                continue
            if at == label_at:
                could_be_data &= column.type.name == "text"
            elif not column.is_numeric:
                could_be_data &= at in filled
            elif at in filled and (figures := read_number(filled[at])[0].values()):
                checks += [s.is_totalled_by(number, f) for s in (above, section) for f in figures]
                checks += [figure == above.rows and not could_be_data for figure in figures]
        if could_be_data and not (is_last and any(checks)):
            if any(checks) and section.rows > 1:
                self._reject(record, None, "might be a subtotal or a row of data")
            else:
                self._load(record)
        elif any(checks) or not checks or (self.bad and is_last):
            self._skipped["totals"] += 1
        else:
            self._reject(record, None, "looks like a totals row, but is not the sum of those above")


def _has_shown_shape(column: ColumnReader, text: str) -> bool:
    if column.is_temporal:
        return column.convention is not None or text[:4].isdigit() or not text[:1].isdigit()
    return bool(column.conventions() and column.convention) or column.type.name == "integer"


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell).strip(BLANKS)


def _filled(cells: Sequence[Cell]) -> dict[int, str]:
    return {at: text for at, cell in enumerate(cells) if (text := _text(cell))}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
