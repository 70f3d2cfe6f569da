"""Opens a text file: unpacks gzip within the size limit, and decodes the bytes strictly."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.project.model.formats import Format

BLOCK = 2**18
LOST_ACCENTS = "lost_accents"
"""The convention under which a batch records a word that has U+FFFD."""

_WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
_DETECTED = (*_WITH_BOM, "utf-8", "utf-16-le", "utf-16-be", "cp1252")
"""Given a second code page, such as cp850, chardet takes some Windows-1252 files for it."""
_SINGLE_BYTE = re.compile(r"iso8859|cp12|cp8[56]|cp437|mac-|koi8|ascii")
_ASCII = bytes(range(0x80))
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF",
}


class TextFile:
    def __init__(self, path: Path, settings: Format) -> None:
        self.path = path
        with path.open("rb") as packed:
            self.is_gzipped = packed.read(2) == b"\x1f\x8b"
        with self.open_bytes() as file:
            start, limit = file.read(8), settings.limits.max_unpacked_bytes
            if self.is_gzipped and file.seek(limit + 1) > limit:
                raise LimitError("its unpacked size", "max_unpacked_bytes", limit)
        for magic, kind in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise UnreadableError(
                    f"it is {kind}, not text", remedy="Save it as CSV, or mend its extension"
                )
        sample = self._read_sample()
        self._is_ascii = not sample
        self.encoding = self._choose_encoding(sample, settings.encoding).removesuffix("-sig")

    @contextmanager
    def open_bytes(self) -> Iterator[BinaryIO]:
        try:
            with gzip.open(self.path) if self.is_gzipped else self.path.open("rb") as file:
                yield cast(BinaryIO, file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UnreadableError(f"its gzip data is damaged or cut short ({error})") from None

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self.open_bytes() as file, io.TextIOWrapper(file, encoding, newline="") as text:
            try:
                yield text
            except UnicodeError as error:
                place = None
                if isinstance(error, UnicodeDecodeError):
                    place = f"line {self._find_line(file.tell() - len(error.object) + error.start)}"
                problem = f"it is not valid {self.encoding}"
                raise UnreadableError(problem, place=place, setting="encoding") from None

    def find_lost_accent(self) -> str | None:
        """Give the first word in which another program put U+FFFD for what it could not decode."""
        if self._is_ascii or not self.encoding.startswith("utf"):
            return None
        with self.open_bytes() as file, suppress(UnicodeError):
            blocks = iter(lambda: file.read(BLOCK), b"")
            suspects = (b for b in blocks if self.encoding != "utf-8" or not b.isascii())
            for text in codecs.iterdecode(suspects, self.encoding, "ignore"):
                if word := find_damaged_word(text):
                    return word
        return None

    def _choose_encoding(self, sample: bytes, declared: str | None) -> str:
        """Return the declared encoding, or else the one that chardet detects.

        A source may hold files of two kinds, so a declared encoding does not apply to a file with
        a byte-order mark, nor a declared code page to a file that is UTF-8 throughout.
        """
        import chardet  # Here, so that a run with no new file does not pay for the import.

        result = chardet.detect(sample, include_encodings=_DETECTED)
        detected = codecs.lookup(result["encoding"] or "cp1252").name
        if not declared or detected in _WITH_BOM:
            return detected
        declared = codecs.lookup(declared).name
        if declared == "utf-16" and detected.startswith("utf"):
            return detected
        if detected == "utf-8" and _SINGLE_BYTE.match(declared) and self._is_utf8():
            return detected
        return declared

    def _read_sample(self) -> bytes:
        """Read a block from the first character that is not plain ASCII, however late it comes."""
        with self.open_bytes() as file:
            if not (start := file.read(2)).isascii() or b"\0" in start:
                return start + file.read(BLOCK)
            while (block := file.read(BLOCK)) and block.isascii():
                pass
            # chardet would take a stray NUL for UTF-16. `read_lines` refuses it by its line.
            return (block.lstrip(_ASCII) + file.read(BLOCK)).replace(b"\0", b"")

    def _is_utf8(self) -> bool:
        with self.open_bytes() as file, suppress(UnicodeDecodeError):
            return all(codecs.iterdecode(iter(lambda: file.read(BLOCK), b""), "utf-8"))
        return False

    def _find_line(self, offset: int) -> int:
        """Return the number of the line that holds the byte at this offset."""
        decoder = codecs.getincrementaldecoder(self.encoding)("replace")
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        line = 1
        # The UTF-16 decoder raises even here if the byte-order mark is missing.
        with self.open_bytes() as file, suppress(UnicodeError):
            while block := file.read(max(0, min(BLOCK, offset - file.tell()))):
                line += newlines.decode(block).count("\n")
        return line + newlines.decode(b"", final=True).count("\n")


def has_lone_return(block: bytes) -> bool:
    """Whether it has a carriage return with no line feed, which Python takes for a line's end."""
    return b"\r" in block and block.count(b"\r") != block.count(b"\r\n")


def find_damaged_word(text: str) -> str | None:
    if (at := text.find("\ufffd")) < 0:
        return None
    word = re.search(r"\w*\ufffd[\w\ufffd]*", text[max(at - 20, 0) : at + 20])
    return word[0] if word else None


def keeps_encoding(used: str, declared: str) -> bool:
    """Whether a file that was decoded as `used` would be decoded so under this declaration."""
    declared = codecs.lookup(declared).name.removesuffix("-sig")
    if used == declared or used in _WITH_BOM or (declared == "utf-16" and used.startswith("utf")):
        return True
    return used == "utf-8" and bool(_SINGLE_BYTE.match(declared))


def read_lines(file: TextIO, limit: int) -> Iterator[str]:
    """Yield the file's lines, with their ends. A line past the limit is never held whole."""
    number = 0
    while line := file.readline(limit + 3):
        number += 1
        if "\0" in line:
            problem = "it holds a NUL byte, so it is not text"
            raise UnreadableError(problem, line=number, setting="encoding")
        if len(line) > limit // 4 and len(line.rstrip("\r\n").encode()) > limit:
            raise LimitError("its length in bytes", "max_line_bytes", limit, number)
        yield line
