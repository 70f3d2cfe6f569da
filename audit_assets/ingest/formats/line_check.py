"""Whether the engine can read a delimited file in place, and still number its lines rightly.

The engine's reader skips blank lines, forgives spare delimiters and stray quotes, and tells no line
numbers. So it gets only files in which every line is one record of the header's width.
"""

import re
from functools import cache
from typing import NamedTuple

from audit_assets.ingest.formats.delimited import DelimitedFile
from audit_assets.ingest.formats.text import BLOCK
from audit_assets.ingest.values.expressions import RARE

ENGINE_ENCODINGS = {"utf-8": "utf-8", "cp1252": "latin-1", "iso8859-1": "latin-1"}

_NOT_IN_LATIN_1 = bytes(range(0x80, 0xA0))


class Census(NamedTuple):
    rows: int
    present: frozenset[str]
    """Of the blanks and rare characters, those that the cells may hold."""


def take_census(reader: DelimitedFile) -> Census | None:
    """None unless the file is regular."""
    file, delimiter = reader.file, reader.delimiter.encode()
    if not reader.layout or file.encoding not in ENGINE_ENCODINGS or len(delimiter) > 1:
        return None
    if len(reader.layout.names) == 1 or "\\" in str(file.path):
        return None
    foreign = b"" if file.encoding == "utf-8" else _NOT_IN_LATIN_1
    content = _all_bytes_but(delimiter + b"\r\n" + foreign)
    edge = re.escape(delimiter) + rb'"\r\n'
    stray_quote = re.compile(rb'"(?:(?<=[^%b]")|(?=[^%b]))' % (edge, edge))
    reach = min(BLOCK, reader.max_line_bytes // 2)
    rows, present = 0, {" "}
    last_bytes = {char: code[-1] for char in RARE if (code := char.encode(file.encoding, "ignore"))}
    with file.binary() as binary:
        head = [binary.readline(reach) for _ in range(reader.lines_before_data)]
        end = b"\r\n" if head[-1].endswith(b"\r\n") else b"\n"
        for line in head:
            if re.sub(rb"[^\r\n]+", b"", line) != end or (b'"' in line and len(head) > 1):
                return None
        skeleton = delimiter * (len(reader.layout.names) - 1) + end
        while block := binary.read(reach):
            block += binary.readline(reach)
            if not block.endswith(b"\n"):
                if binary.read(1):
                    return None
                block += end
            present.update(char for char, byte in last_bytes.items() if byte in block)
            if b'"' in block:
                parts = block.split(b'"')
                block = b'"'.join(parts[::2])  # Each quoted stretch is now one quote.
                quoted = b"".join(parts[1::2]).translate(None, _all_bytes_but(b"\r\n" + foreign))
                if quoted or stray_quote.search(block):
                    return None
            bones = block.translate(None, content)
            count = len(bones) // len(skeleton)
            if bones != skeleton * count:
                return None
            rows += count
    return Census(rows, frozenset(present))


@cache
def _all_bytes_but(kept: bytes) -> bytes:
    return bytes(set(range(256)) - set(kept))
