"""Reads JSON Lines and JSON arrays, a record at a time."""

import json
import re
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from audit_assets.ingest.formats.envelopes import EnvelopeReader, JsonObject
from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.formats.text import BLOCK, TextFile, read_lines
from audit_assets.ingest.values.cells import BLANKS, Cell, ErrorCell, Number
from audit_assets.project.model.tables import Source

_SPACE = re.compile(r"\s*")
_STRINGS_AND_BRACKETS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]')
_FOREIGN = "has none of the source's columns"
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Constant(str):
    """NaN or Infinity."""


_DECODER = json.JSONDecoder(
    object_pairs_hook=JsonObject, parse_float=Number, parse_int=Number, parse_constant=_Constant
)


class JsonFile(Reader):
    def __init__(self, path: Path, source: Source, matcher: HeaderMatcher) -> None:
        super().__init__()
        self._file, self._matcher = TextFile(path, source.format), matcher
        self._limits = source.format.limits
        self.conventions["encoding"] = self._file.encoding
        with self._file.open_text() as file:
            start = file.read(BLOCK).lstrip()
        first, _, rest = start.partition("\n")
        is_named_lines = not path.name.lower().removesuffix(".gz").endswith(".json")
        is_spread = first.rstrip().endswith(("{", "[", ","))
        self._is_lines = first.startswith("{") and not is_spread
        self._is_lines &= is_named_lines or bool(rest.strip())
        self._is_lines |= is_named_lines and not first.startswith(("[", "{"))
        if self._is_lines:  # Pages are read as a stream, so that each record has its own number.
            with self._file.open_text() as file:
                values = [value for _, value, _ in islice(self._lines(file), 1)]
            self._is_lines = not any(map(EnvelopeReader(matcher).is_page, values))
        self.unit = "line" if self._is_lines else "record"

    def records(self) -> Generator[Record, None, None]:
        names: dict[str, None] = {}
        usual: set[str] = set()
        """The keys of records that have some declared column."""
        nothing, keys, has_objects, is_foreign = self._matcher.layout(()), None, False, False
        with self._file.open_text() as file:
            read = self._lines if self._is_lines else self._items
            for number, value, problem in read(file):
                if problem or not isinstance(value, JsonObject):
                    text = value if problem else _dump(value)
                    yield Record(number, [text], nothing, problem or "is not a JSON object")
                    continue
                has_objects = True
                if keys != (keys := tuple([key for key, _ in value])):
                    names |= dict.fromkeys(keys)
                    if len(names) > (limit := self._limits.max_columns):
                        raise LimitError("its count of keys", "max_columns", limit, number)
                    if self._matcher.find_columns(keys):
                        usual.update(keys)
                    is_foreign = usual.isdisjoint(keys)
                if is_foreign:  # Such as an API's error, which must not become a row of nulls.
                    yield Record(number, [_to_cell(value)], nothing, _FOREIGN)
                    continue
                try:
                    layout = self._matcher.layout(keys)
                except UnreadableError as error:
                    error.line = number
                    raise
                cells = [c if type(c) is str and c.isascii() else _to_cell(c) for _, c in value]
                yield Record(number, cells, layout)
        if has_objects:
            self._matcher.require_columns(list(names))

    def _lines(self, file: TextIO) -> Iterator[tuple[int, Any, str | None]]:
        for number, line in enumerate(read_lines(file, self._limits.max_line_bytes), start=1):
            if text := line.strip(BLANKS):
                self._check_depth(text, number)
                try:
                    yield number, _DECODER.decode(text), None
                except json.JSONDecodeError as error:
                    yield number, text, f"is not JSON ({error.msg}: character {error.colno})"
                except RecursionError:
                    raise self._make_depth_error(number) from None

    def _items(self, file: TextIO) -> Iterator[tuple[int, Any, None]]:
        stream, number = _Stream(file, self._limits.max_line_bytes), 0
        envelopes = EnvelopeReader(self._matcher)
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
                for item in envelopes.unwrap(value, number + 1) if has_pages else [value]:
                    number += 1
                    yield number, item, None
                if not in_array:
                    break
                if not stream.skip(",") and stream.peek() != "]":
                    raise UnreadableError("the array is cut short, or lacks a comma", line=number)

    def _check_depth(self, text: str, number: int) -> None:
        if text.count("{") + text.count("[") > self._limits.max_json_depth:
            depth = 0
            for token in _STRINGS_AND_BRACKETS.finditer(text):
                depth += (token[0] in "[{") - (token[0] in "]}")
                if depth > self._limits.max_json_depth:
                    raise self._make_depth_error(number)

    def _make_depth_error(self, number: int) -> UnreadableError:
        return LimitError("its nesting", "max_json_depth", self._limits.max_json_depth, number)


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
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if is_cut:
                    self._check_length(len(self._text), number)
                    if self._read_more():
                        continue
                raise UnreadableError(f"it is not JSON ({error.msg})", line=number) from None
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


def _to_cell(value: Any) -> Cell:
    if value is None or isinstance(value, Number):
        return value
    if isinstance(value, _Constant):
        return ErrorCell(value, "is not a value that JSON allows")
    text = value if isinstance(value, str) else _dump(value)
    if _SURROGATE.search(text):
        return ErrorCell(text.encode(errors="backslashreplace").decode(), "holds half a character")
    return text


def _dump(value: Any) -> str:
    """JSON text in which numbers stay as they were written."""
    if isinstance(value, JsonObject):
        return "{" + ",".join(f"{_dump(key)}:{_dump(item)}" for key, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump, value)) + "]"
    return value if isinstance(value, Number | _Constant) else json.dumps(value, ensure_ascii=False)
