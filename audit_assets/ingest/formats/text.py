"""A text file's bytes: unpacking them within the limit, and settling their encoding."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from audit_assets.ingest.values.cells import UnreadableError, make_limit_error, quote_value
from audit_assets.project.model.tables import Format

BLOCK = 2**18

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF",
}
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\x90\x95\x98-\x9f\xa1-\xa9\xac\xad\xaf\xb1-\xb9\xbc-\xbf]")
_NOT_WESTERN = re.compile(
    # What DOS, Mac, Cyrillic, Central European and Asian text looks like as Windows-1252.
    "[\ufffd‚ƒ„†‡ˆ‹˜›¤¦¬¯¸ÞþÐð]|â€|Â[\xa0-¿]"
    "|[À-ÿ]{4}|(?<![A-Za-zÀ-ÿ])[À-ÿ]{3}|[À-ÿ][¡-©¯±µ-¸¼-¿]|[A-Z]Æ[a-z]"
    "|[a-zß-öø-ÿ][ÀÂÄ-ÆÈÊËÌÎ-ÒÔ-ÖØÙÛ-ÝŠŽŒŸ]"  # Not JoÃo, as a change of case in ASCII leaves it.
    "|[A-Za-z][¡¢£¥§©«±³µ¶¹»¼½¾¿÷™][a-z]|[a-z][¡¢£¥]|[£¥¼][À-ÿ]|[A-Za-z]Ž"
)
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_RIVALS = ("cp850", "mac-roman")
"""The other encodings in which Portuguese is saved."""
_WORD_START = re.compile(rb"\d?[A-Za-z\x80-\xff]*\Z")
_WORD_END = re.compile(rb"[A-Za-z\x80-\xff]*")
_PORTUGUESE = re.compile(
    r"(?i)[àé]|n[º°]|\d[ºª°]c?|"
    r"(?![clnr]ç|.*[^aeiouáâãéêíóôõúclnpr]ç|.*ç(?![aouáâãóôõú])|.*íes$)"
    # DOS's Ã is Windows' Ç. Few words end in ÇO, and very many in ÃO.
    r"(?:(?!.*(?-i:ÇOS?)$)|(?=.*(?:[au]|[bmpr]e|(?:rv|[cmrtz])i|[cmpr]o|mar|[eo]r|[ae]n|al)ços?$))"
    r"(?:[a-z]|(?-i:[ÁÂÉÍÓÔÚ])[a-z]{2})[a-záâãçéêíóôõúü]+"
)
_APOSTROPHE = re.compile(rb"(?i)\x92(?:[stdm]|re|ll|ve)\Z|\A[dlo]\x92")
_JUDGED_WORDS = 200
_JUDGED_RUNS = 1_000
"""So many runs of bytes that are not ASCII are enough to tell one legacy encoding from another."""


class TextFile:
    def __init__(self, path: Path, settings: Format) -> None:
        self.path = path
        self._limit = settings.limits.max_unpacked_bytes
        with path.open("rb") as file:
            self.is_gzipped = file.read(2) == b"\x1f\x8b"
        self.encoding = self._settle(settings.encoding)

    @contextmanager
    def binary(self) -> Iterator[BinaryIO]:
        try:
            with gzip.open(self.path) if self.is_gzipped else self.path.open("rb") as file:
                yield cast(BinaryIO, file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UnreadableError(f"its gzip data is damaged or cut short ({error})") from None

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self.binary() as file, io.TextIOWrapper(file, encoding, newline="") as text:
            yield text

    def _blocks(self) -> Iterator[bytes]:
        size = 0
        with self.binary() as file:
            while block := file.read(BLOCK):
                size += len(block)
                if self.is_gzipped and size > self._limit:
                    raise make_limit_error("its unpacked size", "max_unpacked_bytes", self._limit)
                yield block

    def _settle(self, declared: str | None) -> str:
        with self.binary() as file:
            start = file.read(512)
        for magic, kind in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise UnreadableError(
                    f"it is {kind}, not text", remedy="Save it as CSV, or mend its extension"
                )
        encoding = next((name for mark, name in _MARKS if start.startswith(mark)), None)
        declared = codecs.lookup(declared).name if declared else None
        if start.startswith(codecs.BOM_UTF8) or declared == "utf-8-sig":
            encoding = encoding or "utf-8"
        if not encoding and declared in (None, "utf-16"):
            even, odd = start[::2].count(0), start[1::2].count(0)
            if max(even, odd) > len(start) / 4 > 4 * min(even, odd):
                encoding = "utf-16-be" if even > odd else "utf-16-le"
            elif declared:
                encoding = "utf-8"
        # Legacy text is all but never valid UTF-8, so one setting serves a mix of both.
        if not encoding and (declared is None or _is_single_byte(declared)):
            if self._first_fault("utf-8") is None:
                return "utf-8"
            if declared is None:
                self._check_windows_1252()
                return "cp1252"
        encoding = encoding or declared or "utf-8"
        if (fault := self._first_fault(encoding)) is not None:
            line = self._line_at(fault, encoding)
            raise UnreadableError(f"it is not valid {encoding}", line=line, setting="encoding")
        return encoding

    def _first_fault(self, encoding: str) -> int | None:
        """The offset of the first byte that is not of this encoding."""
        decoder = codecs.getincrementaldecoder(encoding)()
        offset = 0
        try:
            for block in self._blocks():
                if "\0" in (text := decoder.decode(block)):
                    line = self._line_at(offset, encoding) + text.count("\n", 0, text.index("\0"))
                    raise _nul(line)
                offset += len(block)
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            return offset + getattr(error, "start", 0)
        return None

    def _check_windows_1252(self) -> None:
        offset = judged = 0
        words: list[tuple[int, bytes]] = []
        for block in self._blocks():
            if b"\0" in block:
                raise _nul(self._line_at(offset + block.index(0), "cp1252"))
            if not block.isascii():
                faults = [block.find(byte) for byte in b"\x81\x8d\x8f\x90\x9d"]
                if b"\xc3" in block and (letter := _UTF8_LETTER.search(block)):
                    faults.append(letter.start())
                text = block.decode("cp1252", "replace") if judged < _JUDGED_RUNS else ""
                for run in islice(_NOT_ASCII.finditer(block), _JUDGED_RUNS - judged):
                    judged += 1
                    if _NOT_WESTERN.search(text, max(run.start() - 1, 0), run.end() + 1):
                        faults.append(run.start())
                    if judged <= _JUDGED_WORDS:
                        words.append((offset + run.start(), _word_around(block, run.start())))
                if (at := min((at for at in faults if at >= 0), default=None)) is not None:
                    near = block[max(at - 12, 0) : at + 12].decode("cp1252", "replace")
                    raise UnreadableError(
                        f"it is not UTF-8, and as Windows-1252 it reads {quote_value(near)}",
                        line=self._line_at(offset + at, "cp1252"),
                        setting="encoding",
                        remedy="Save it as UTF-8",
                    )
            offset += len(block)
        self._check_rivals(words)

    def _check_rivals(self, words: Sequence[tuple[int, bytes]]) -> None:
        """Refuse text whose accented words make better Portuguese in another encoding."""
        for rival in _RIVALS:
            odd = [(at, word) for at, word in words if not _suits_windows(word, rival)]
            if sum(_is_portuguese(word, rival) for _, word in words) > len(words) - len(odd):
                at, word = next(pair for pair in odd if _is_portuguese(pair[1], rival))
                raise UnreadableError(
                    f"it is not UTF-8, and {quote_value(word.decode('cp1252'))} in Windows-1252"
                    f" is {quote_value(word.decode(rival))} in {rival}",
                    line=self._line_at(at, "cp1252"),
                    setting="encoding",
                    remedy="Save it as UTF-8",
                )

    def _line_at(self, offset: int, encoding: str) -> int:
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        line = 1
        for block in self._blocks():
            if offset <= 0:
                break
            line += newlines.decode(block[:offset]).count("\n")
            offset -= len(block)
        return line


def read_lines(file: TextIO, limit: int) -> Iterator[str]:
    """The file's lines, with their ends. A line past the limit is never held whole."""
    number = 0
    while line := file.readline(limit + 3):
        number += 1
        if len(line) > limit // 4 and len(line.rstrip("\r\n").encode()) > limit:
            raise make_limit_error("its length in bytes", "max_line_bytes", limit, number)
        yield line


def _word_around(block: bytes, at: int) -> bytes:
    start, end = _WORD_START.search(block, max(at - 20, 0), at), _WORD_END.match(block, at, at + 20)
    return block[start.start() : end.end()] if start and end else b""


def _is_portuguese(word: bytes, encoding: str) -> bool:
    text = word.decode(encoding, "replace")
    return bool(_PORTUGUESE.fullmatch(text)) and (text[1:] == text[1:].lower() or text.isupper())


def _suits_windows(word: bytes, rival: str) -> bool:
    if _APOSTROPHE.search(word) or _is_portuguese(word, "cp1252"):
        return True
    # Programs that know only ASCII write GONçALVES. But ANTâNIO is DOS's ANTÔNIO.
    in_any_case = _PORTUGUESE.fullmatch(word.decode("cp1252", "replace"))
    return bool(in_any_case) and not _is_portuguese(word, rival)


def _nul(line: int) -> UnreadableError:
    return UnreadableError("it holds a NUL byte, so it is not text", line=line, setting="encoding")


def _is_single_byte(encoding: str) -> bool:
    return bool(re.match(r"iso8859|cp12|cp8[56]|cp437|mac-|koi8|ascii", encoding))
