"""Whether the engine can read a delimited file in place, and still number its lines rightly.

The engine's reader skips blank lines, forgives spare delimiters and stray quotes, and tells no line
numbers. So it gets only files in which every line is one record of the header's width.
"""

import re

from audit_assets.ingest.delimited import DelimitedFile
from audit_assets.ingest.text import BLOCK

_QUOTED = re.compile(rb'"[^"\r\n]*"')


def regular_rows(reader: DelimitedFile) -> int | None:
    """The number of records, if the file is regular."""
    file, delimiter = reader.file, reader.delimiter.encode()
    if not reader.layout or file.encoding != "utf-8" or len(delimiter) > 1:
        return None
    if len(reader.layout.names) == 1 or "\\" in str(file.path):
        return None
    content = bytes(set(range(256)) - set(delimiter + b'"\r\n'))
    edge = re.escape(delimiter) + rb'"\r\n'
    stray_quote = re.compile(rb'"(?<=[^%b]")(?=[^%b])' % (edge, edge))
    reach = min(BLOCK, reader.max_line_bytes // 2)
    rows = 0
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
            bones = block.translate(None, content)
            if b'"' in bones:
                if stray_quote.search(block):
                    return None
                bones = _QUOTED.sub(b"", bones.replace(b'""', b""))
            count = len(bones) // len(skeleton)
            if bones != skeleton * count:
                return None
            rows += count
    return rows
