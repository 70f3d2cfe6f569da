"""Cuts a JSON file's bytes into records without parsing them."""

import re
from collections.abc import Generator, Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from audit_assets.ingest.formats.text import BLOCK, TextFile, has_lone_return

_START_OF_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*+\[[ \t\r\n]*+(?=\{)")
_BETWEEN_OBJECTS = re.compile(rb"\}[ \t\r\n]*+,[ \t\r\n]*+\{")
_END_OF_ARRAY = re.compile(rb"[ \t\r\n]*+\][ \t\r\n]*+")
_DEEPEST = 4
_TOKEN = r'[^"{}]|"(?:[^"\\]|\\.)*"'
_WHOLE_OBJECT = "^" + rf"\{{(?:{_TOKEN}|" * _DEEPEST + _TOKEN + r")*\}" * _DEEPEST + "$"
"""Its strings and braces close. If it is no JSON even so, `JsonFile` refuses the file there."""


class JsonSplitter:
    """Gives a file's records as text, and stops where `JsonFile` might number them otherwise."""

    def __init__(self, file: TextFile, max_line_bytes: int, *, is_lines: bool) -> None:
        self._file, self._is_lines = file, is_lines
        self._size = min(BLOCK, max_line_bytes // 4)
        """No record is longer than three times this."""
        self.is_finished = False
        """Whether the records that were given are all that the file holds."""

    def split(self) -> Generator[pa.Array, None, None]:
        """Yield runs of records, from the first and with none left out."""
        if self._file.encoding != "utf-8" or not self._size:
            return
        with self._file.open_bytes() as file:
            for pieces in self._split_lines(file) if self._is_lines else self._split_array(file):
                run = pa.array(pieces, pa.binary())
                if not (self._is_lines or _are_whole_objects(run)):
                    return
                try:
                    texts = run.cast(pa.string())
                except pa.ArrowInvalid:  # It is not UTF-8.
                    return
                yield texts

    def _split_lines(self, file: BinaryIO) -> Iterator[list[bytes]]:
        while block := file.read(self._size) + file.readline(self._size):
            if has_lone_return(block) or (not block.endswith(b"\n") and file.read(1)):
                return
            lines = block.split(b"\n")
            yield lines if lines[-1] else lines[:-1]
        self.is_finished = True

    def _split_array(self, file: BinaryIO) -> Iterator[list[bytes]]:
        rest = file.read(self._size)
        if not (start := _START_OF_ARRAY.match(rest)):
            return
        rest = rest[start.end() + 1 :]
        while len(rest) <= 2 * self._size:
            block = file.read(self._size)
            *insides, rest = _BETWEEN_OBJECTS.split(rest + block)
            if insides:
                yield [b"{%b}" % inside for inside in insides]
            if not block:
                last, _, end = rest.rpartition(b"}")
                if _END_OF_ARRAY.fullmatch(end):
                    yield [b"{%b}" % last]
                    self.is_finished = True
                return


def _are_whole_objects(pieces: pa.Array) -> bool:
    """Whether no cut fell inside a string, or between the objects of a nested list."""
    return bool(pc.all(pc.match_substring_regex(pieces, _WHOLE_OBJECT)).as_py())
