"""Checks that DuckDB can read a delimited file in place, and still number its lines rightly.

The engine's reader skips blank lines, forgives spare delimiters and stray quotes, and tells no line
numbers. So it gets only files in which every line is one record of the header's width.
"""

import re
from functools import cache

from audit_assets.ingest.formats.text import BLOCK, TextFile
from audit_assets.ingest.values.expressions import RARE

ENGINE_ENCODINGS = {"utf-8": "utf-8", "cp1252": "latin-1", "iso8859-1": "latin-1"}

_NOT_IN_LATIN_1 = bytes(range(0x80, 0xA0))


def count_regular_lines(
    file: TextFile,
    separator: str,
    width: int,
    header_lines: int,
    max_line_bytes: int,
    *,
    has_quoting: bool,
) -> tuple[int, frozenset[str]] | None:
    """Return the count of rows and the rare characters in them, or None if a line is irregular."""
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
    rows, present = 0, {" "}
    last_bytes = {char: code[-1] for char in RARE if (code := char.encode(file.encoding, "ignore"))}
    with file.open_bytes() as binary:
        head = [binary.readline(block_size) for _ in range(header_lines)]
        first = head[-1] if head else binary.readline(block_size)
        end = b"\r\n" if first.endswith(b"\r\n") else b"\n"
        if not head:
            binary.seek(0)
        for line in head:
            if re.sub(rb"[^\r\n]+", b"", line) != end or (b'"' in line and len(head) > 1):
                return None
        expected = delimiter * (width - 1) + end
        while block := binary.read(block_size):
            block += binary.readline(block_size)
            if not block.endswith(b"\n"):
                if binary.read(1):
                    return None
                block += end
            present.update(char for char, byte in last_bytes.items() if byte in block)
            if has_quoting and b'"' in block:
                parts = block.split(b'"')
                block = b'"'.join(parts[::2])  # Each quoted value becomes one quote.
                quoted = b"".join(parts[1::2]).translate(None, _list_other_bytes(b"\r\n" + foreign))
                if quoted or stray_quote.search(block):
                    return None
            separators = block.translate(None, content)
            count = len(separators) // len(expected)
            if separators != expected * count:
                return None
            rows += count
    return rows, frozenset(present)


@cache
def _list_other_bytes(kept: bytes) -> bytes:
    return bytes(set(range(256)) - set(kept))
