"""Reads JSON Lines and JSON arrays, a record at a time."""

import json
import re
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeVar

from audit_assets.ingest.formats.envelopes import EnvelopeReader, Item
from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.json_aliases import PathAliases
from audit_assets.ingest.formats.json_shapes import ShapeFinder
from audit_assets.ingest.formats.json_values import (
    DECODER,
    JsonObject,
    dump,
    escape_halves,
    to_cell,
)
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.formats.text import BLOCK, TextFile, read_lines
from audit_assets.ingest.values.cells import BLANKS, show
from audit_assets.project.model.json_paths import ROOT
from audit_assets.project.model.tables import Source

_SPACE = re.compile(r"\s*")
_STRINGS_AND_BRACKETS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]')
_FOREIGN = "has none of the source's columns"
_T = TypeVar("_T")


class JsonFile(Reader):
    def __init__(self, path: Path, source: Source, matcher: HeaderMatcher) -> None:
        super().__init__()
        self.file, self._matcher = TextFile(path, source.format), matcher
        self._source, self.limits = source, source.format.limits
        self.conventions["encoding"] = self.file.encoding
        with self.file.open_text() as file:
            start = file.read(BLOCK).lstrip()
        first, _, rest = start.partition("\n")
        is_named_lines = not path.name.lower().removesuffix(".gz").endswith(".json")
        is_spread = first.rstrip().endswith(("{", "[", ","))
        self.is_lines = first.startswith("{") and not is_spread
        self.is_lines &= is_named_lines or bool(rest.strip())
        self.is_lines |= is_named_lines and not first.startswith(("[", "{"))
        if self.is_lines:  # Pages are read as a stream, so that each record has its own number.
            with self.file.open_text() as file:
                decoded = (item for _, item in islice(self._lines(file), 100) if not item.problem)
                values = [item.value for item in islice(decoded, 1)]
            envelopes = EnvelopeReader(matcher, PathAliases(source, matcher), source.format.records)
            self.is_lines = not any(map(envelopes.is_page, values))
        self.unit = "line" if self.is_lines else "record"
        self.has_pages = False
        """Whether `records` has met an envelope, whose records are numbered each on its own."""

    def records(self) -> Generator[Record, None, None]:
        return self.pick_records(None, None)

    def pick_records(
        self, numbers: Iterator[int] | None, shapes: ShapeFinder | None
    ) -> Generator[Record, None, None]:
        """Read the records with these rising numbers, and show them to `shapes`.

        Those that are left out must have a shape that it found.
        """
        names: dict[str, None] = {}
        usual: set[str] = set()
        """The keys of records that have some declared column."""
        nothing, keys, is_foreign = self._matcher.layout(()), None, False
        has_objects = has_columns = is_nested = False
        aliases = PathAliases(self._source, self._matcher)
        envelopes = EnvelopeReader(self._matcher, aliases, self._source.format.records)
        with self.file.open_text() as file:
            if self.is_lines:
                items = self._lines(file, numbers)
            else:
                items = _pick(self._items(file, envelopes), numbers)
            for number, (value, parents, problem) in items:
                if problem or not isinstance(value, JsonObject):
                    text = value if problem and isinstance(value, str) else dump(value)
                    problem = problem or "is not a JSON object"
                    yield Record(number, [escape_halves(text)], nothing, problem)
                    continue
                has_objects, pairs = True, aliases.flatten((*parents, value))
                if keys != (keys := tuple([key for key, _ in pairs])):
                    header = tuple(map(escape_halves, keys))
                    names |= dict.fromkeys(header)
                    if len(names) > (limit := self.limits.max_columns):
                        raise LimitError("its count of keys", "max_columns", limit, number)
                    if has_columns := bool(self._matcher.find_columns(header)):
                        usual.update(keys)
                    is_foreign = usual.isdisjoint(keys)
                    is_nested = is_nested or any(isinstance(item, list) for _, item in value)
                if is_foreign:  # Such as an API's error, which must not become a row of nulls.
                    yield Record(number, [to_cell(value)], nothing, _FOREIGN)
                    continue
                try:
                    layout = self._matcher.layout(header)
                except UnreadableError as error:
                    error.line = number
                    raise
                if shapes and has_columns and not aliases.starts_in(value):
                    shapes.note(value)
                cells = [c if type(c) is str and c.isascii() else to_cell(c) for _, c in pairs]
                yield Record(number, cells, layout)
        if has_objects:
            self.conventions["records"] = envelopes.path or ROOT
            setting = "records" if is_nested or envelopes.path not in (None, ROOT) else None
            self._matcher.require_columns(aliases.drop_unseen(names), setting=setting)

    def _lines(
        self, file: TextIO, numbers: Iterator[int] | None = None
    ) -> Iterator[tuple[int, Item]]:
        lines = enumerate(read_lines(file, self.limits.max_line_bytes), start=1)
        for number, line in _pick(lines, numbers):
            if text := line.strip(BLANKS):
                self._check_depth(text, number)
                try:
                    yield number, Item(DECODER.decode(text))
                except json.JSONDecodeError as error:
                    problem = f"is not JSON ({error.msg}: character {error.colno})"
                    yield number, Item(text, (), problem)
                except RecursionError:
                    raise self._make_depth_error(number) from None

    def _items(self, file: TextIO, envelopes: EnvelopeReader) -> Iterator[tuple[int, Item]]:
        stream, number = _Stream(file, self.limits.max_line_bytes), 0
        while stream.peek():
            in_array, has_pages = stream.skip("["), None
            while not (in_array and stream.skip("]")):
                try:
                    value, text = stream.value(number + 1)
                except RecursionError:
                    raise self._make_depth_error(number + 1) from None
                self._check_depth(text, number + 1)
                if has_pages is None:
                    has_pages = not in_array or envelopes.is_page(value)
                    self.has_pages |= has_pages
                for item in envelopes.unwrap(value, number + 1) if has_pages else [Item(value)]:
                    number += 1
                    yield number, item
                if not in_array:
                    break
                if not stream.skip(",") and stream.peek() != "]":
                    raise UnreadableError("the array is cut short, or lacks a comma", line=number)
        yield from enumerate(envelopes.finish(), start=number + 1)

    def _check_depth(self, text: str, number: int) -> None:
        if text.count("{") + text.count("[") > self.limits.max_json_depth:
            depth = 0
            for token in _STRINGS_AND_BRACKETS.finditer(text):
                depth += (token[0] in "[{") - (token[0] in "]}")
                if depth > self.limits.max_json_depth:
                    raise self._make_depth_error(number)

    def _make_depth_error(self, number: int) -> UnreadableError:
        return LimitError("its nesting", "max_json_depth", self.limits.max_json_depth, number)


def _pick(
    entries: Iterator[tuple[int, _T]], numbers: Iterator[int] | None
) -> Iterator[tuple[int, _T]]:
    """Yield the entries with these numbers, or all. Entries are numbered from 1, with no gaps."""
    if numbers is None:
        yield from entries
        return
    last = 0
    for number in numbers:
        if not (entry := next(islice(entries, number - last - 1, None), None)):
            return
        last = number
        yield entry


class _Stream:
    """JSON values from a file that need not fit in memory."""

    def __init__(self, file: TextIO, limit: int) -> None:
        self._file, self._limit = file, limit
        self._text, self._at = "", 0

    def peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def skip(self, char: str) -> bool:
        found = self.peek() == char
        self._at += found
        return found

    def value(self, number: int) -> tuple[Any, str]:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if is_cut:
                    self._check_length(len(self._text), number)
                    if self._read_more():
                        continue
                rest = self._text[error.pos : error.pos + 41]
                where = f"at {show(rest, 40)}" if rest else "at its end"
                problem = f"it is not JSON {where} ({error.msg})"
                raise UnreadableError(problem, line=number) from None
            self._check_length(end, number)
            # A bare number at the end of what was read may go on.
            if end < len(self._text) or not self._read_more():
                text, self._at = self._text[self._at : end], end
                return value, text

    def _check_length(self, end: int, number: int) -> None:
        if end - self._at > self._limit:
            raise LimitError("its length in bytes", "max_line_bytes", self._limit, number)

    def _read_more(self) -> bool:
        if more := self._file.read(max(BLOCK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
