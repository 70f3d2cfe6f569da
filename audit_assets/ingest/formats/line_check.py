"""Checks that DuckDB can read a delimited file in place, and still number its lines rightly.

The engine's reader skips blank lines, forgives spare delimiters and stray quotes, and tells no line
numbers. So it gets only files in which every record has the header's width, and takes one line
more for each line break in its quoted values.
"""

import csv
import io
import re
from collections.abc import Sequence
from functools import cache
from typing import BinaryIO, NamedTuple

from audit_assets.ingest.formats.text import BLOCK, TextFile, has_lone_return
from audit_assets.ingest.values.expressions import RARE

ENGINE_ENCODINGS = {"utf-8": "utf-8", "cp1252": "latin-1", "iso8859-1": "latin-1"}

_NOT_IN_LATIN_1 = bytes(range(0x80, 0xA0))


class RegularRows(NamedTuple):
    rows: int
    breaks: int
    """The line breaks inside quoted values."""
    present: frozenset[str]
    """Of the blanks and rare characters, those that the cells may hold."""


def count_regular_rows(
    file: TextFile,
    separator: str,
    width: int,
    header_lines: int,
    max_line_bytes: int,
    *,
    has_quoting: bool,
) -> RegularRows | None:
    """Return what the engine must know of the rows, or None if one is irregular."""
    delimiter = separator.encode()
    if file.encoding not in ENGINE_ENCODINGS or len(delimiter) > 1:
        return None
    if width == 1 or "\\" in str(file.path):
        return None
    foreign = b"\0" if file.encoding == "utf-8" else b"\0" + _NOT_IN_LATIN_1
    content = _list_other_bytes(delimiter + b"\r\n" + foreign)
    edge = re.escape(delimiter) + rb'"\r\n'
    stray_quote = re.compile(rb'"(?:(?<=[^%b]")|(?=[^%b]))' % (edge, edge))
    block_size = min(BLOCK, max_line_bytes // 2)
    rows, breaks, present = 0, 0, {" "}
    last_bytes = {char: code[-1] for char in RARE if (code := char.encode(file.encoding, "ignore"))}
    with file.open_bytes() as binary:
        head = [binary.readline(block_size) for _ in range(header_lines)]
        first = head[-1] if head else binary.readline(block_size)
        end = b"\r\n" if first.endswith(b"\r\n") else b"\n"
        if not head:
            if has_quoting and first.count(b'"') % 2:  # DuckDB goes by the first line's end too.
                return None
            binary.seek(0)
        for line in head:
            if re.sub(rb"[^\r\n]+", b"", line) != end or (b'"' in line and len(head) > 1):
                return None
        expected = delimiter * (width - 1) + end
        while block := _read_records(binary, block_size, has_quoting=has_quoting):
            if not block.endswith(b"\n"):
                if binary.read(1):
                    return None
                block += end
            present.update(char for char, byte in last_bytes.items() if byte in block)
            if has_quoting and b'"' in block:
                parts = block.split(b'"')
                quoted = b"".join(parts[1::2]).translate(None, _list_other_bytes(b"\r\n" + foreign))
                whole, block = block, b'"'.join(parts[::2])  # Each quoted value becomes one quote.
                if not len(parts) % 2 or quoted.strip(b"\r\n") or stray_quote.search(block):
                    return None
                if quoted and _has_doubtful_break(whole, file.encoding, separator, width):
                    return None
                breaks += quoted.count(b"\n")
            separators = block.translate(None, content)
            count = len(separators) // len(expected)
            if separators != expected * count:
                return None
            rows += count
    return RegularRows(rows, breaks, frozenset(present | set("\r\n" if breaks else "")))


def holds_records(cells: Sequence[str], delimiter: str) -> bool:
    """Whether a record's lines look like records, which two stray quotes have joined into one."""
    lines = [line.split(delimiter) for line in delimiter.join(cells).splitlines() if line]
    shapes = {(len(line), re.sub(r"\d+", "0", line[0])) for line in lines}
    ids = {(len(line), len(line[0])) for line in lines}
    return (
        len(lines) > 1
        and len(lines[0]) == len(cells) > 1
        and all(re.fullmatch(r"\S*\d\S*", line[0]) for line in lines)
        and (len(shapes) == 1 or (len(ids) == 1 and len(lines[0][0]) > 5))
    )


def _read_records(binary: BinaryIO, size: int, *, has_quoting: bool) -> bytes:
    """Read a block, and on to the end of its last record if that is within as many bytes."""
    pieces = [binary.read(size)]
    quotes = pieces[0].count(b'"') if has_quoting and b'"' in pieces[0] else 0
    while line := binary.readline(size):
        pieces.append(line)
        size, quotes = size - len(line), quotes + line.count(b'"')
        if not (has_quoting and quotes % 2):
            break
    return b"".join(pieces)


def _has_doubtful_break(block: bytes, encoding: str, separator: str, width: int) -> bool:
    """Whether a quoted value has a lone carriage return, or runs over what look like records."""
    if has_lone_return(block):
        return True
    # Two lines of a record's width leave a record's worth of delimiters in its quotes.
    delimiter = separator.encode()
    marks = block.translate(None, _list_other_bytes(delimiter + b'"\n')).replace(b'""', b"")
    parts = marks.split(b'"')
    parts[1::2] = b'"'.join(parts[1::2]).replace(b"\n", b"\r").split(b'"')
    records = set(b"".join(parts).split(b"\n"))
    if not any(b"\r" in record and record.count(delimiter) >= 2 * width - 2 for record in records):
        return False
    try:
        rows = csv.reader(io.StringIO(block.decode(encoding), newline=""), delimiter=separator)
        return any("\n" in "".join(cells) and holds_records(cells, separator) for cells in rows)
    except (csv.Error, ValueError):
        return True


@cache
def _list_other_bytes(kept: bytes) -> bytes:
    return bytes(set(range(256)) - set(kept))
