"""Parses a workbook's XML: sheets, rows and what each cell stores.

Only what bears on values is parsed. Exports often break the standard in their fonts, fills, views
and properties, which Excel forgives and openpyxl's loader does not.
"""

import posixpath
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601
from openpyxl.utils.escape import unescape

from audit_assets.ingest.formats import workbooks
from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.workbooks import Merge, StoredValue
from audit_assets.ingest.formats.xml_stream import get_tag, stream_elements
from audit_assets.ingest.values.cells import ErrorCell
from audit_assets.project.model.formats import Limits

LAST_ROW = 2**20
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_NUMBER = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?", re.ASCII)
_ON = ("1", "true")
_BAD_ZIP = (BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError)
DAMAGE = (*_BAD_ZIP, SyntaxError, LookupError, ValueError, TypeError)
"""What reading a damaged workbook raises."""


@contextmanager
def open_xlsx(path: Path, limits: Limits, strings: list[str]) -> Iterator["WorkbookXml"]:
    """Open a workbook. An empty `strings` gets its shared strings, to keep for the next time."""
    try:
        with ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > limits.max_unpacked_bytes:
                limit = limits.max_unpacked_bytes
                raise LimitError("its unpacked size", "max_unpacked_bytes", limit)
            yield WorkbookXml(archive, limits, strings)
    except (OSError, *DAMAGE) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UnreadableError(
            f"it is not a whole xlsx workbook ({str(error)[:200]})",
            remedy="Save it again as .xlsx, with no password",
        ) from None


class WorkbookXml:
    def __init__(self, archive: ZipFile, limits: Limits, strings: list[str]) -> None:
        self._archive, self._limits, self._held = archive, limits, 0
        self._parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        main = dict(self._read_links("").values())["officeDocument"]
        links, switches = self._read_links(main), set()
        self.sheets: dict[str, str] = {}
        """The part that holds each worksheet, by its title."""
        for parent, element in self._read_whole(main, "sheet", "workbookPr", "calcPr"):
            kind, part = links.get(_get_link_id(element), ("", ""))
            if parent == "sheets" and kind == "worksheet":
                self.sheets[element.attrib["name"]] = part
            elif parent == "workbook":
                switches |= {key for key, value in element.items() if value in _ON}
        if not self.sheets:
            raise ValueError("it has no worksheet")
        self.epoch = MAC_EPOCH if "date1904" in switches else WINDOWS_EPOCH
        self.is_uncalculated = "fullCalcOnLoad" in switches
        parts = {kind: part for kind, part in links.values() if part.lower() in self._parts}
        self._masks = self._read_masks(parts["styles"]) if "styles" in parts else []
        if "sharedStrings" in parts and not strings:
            strings += self._read_strings(parts["sharedStrings"])
        self._strings = strings

    def rows(self, title: str) -> Generator[list[StoredValue], None, None]:
        """Every row from the first, blank ones too."""
        last = 0
        with self.open_sheet(title) as xml:
            for _, row in stream_elements(xml, {"row"}, self._limits.max_line_bytes):
                # The anchor of a button or a comment has a <row> too, with a number for its text.
                if (row.text or "").strip():
                    continue
                number = int(row.get("r") or last + 1)
                if not last < number <= LAST_ROW:
                    raise ValueError(f"row {number} comes after row {last}")
                yield from ([] for _ in range(last + 1, number))
                yield self.read_row(row, number)
                last = number

    def merges(self, title: str) -> Iterator[Merge]:
        """Also count the cells, so that a sheet with too many is refused before it is parsed."""
        tail, count = b"", 0
        with self.open_sheet(title) as xml:
            while block := xml.read(2**20):
                count += block.count(b"</c>")
                workbooks.require_few_cells(count, self._limits)
                for cells in _MERGED.findall(tail + block):
                    left, top, _, bottom = (edge or 0 for edge in range_boundaries(cells.decode()))
                    yield Merge(top, bottom, left - 1)
                tail = block[-64:]

    def open_sheet(self, title: str) -> IO[bytes]:
        return self._open(self.sheets[title])

    def _open(self, part: str) -> IO[bytes]:
        entry = self._archive.getinfo(part)
        is_plain = entry.compress_type in (ZIP_STORED, ZIP_DEFLATED) and not entry.flag_bits & 1
        if not is_plain or entry.header_offset < 0:
            raise ValueError(f"{part} is not packed as a spreadsheet packs it")
        return self._archive.open(part)

    def _read_whole(self, part: str, *tags: str) -> Iterator[tuple[str, Element]]:
        """Stream a part whose content stays in memory, and count its size against the limit."""
        self._held += self._archive.getinfo(part).file_size
        workbooks.require_room("its strings and styles", self._held, self._limits)
        with self._open(part) as xml:
            yield from stream_elements(xml, set(tags), self._limits.max_line_bytes)

    def _read_links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and name of each part that this one refers to."""
        folder, name = posixpath.split(part)
        listing = self._parts[posixpath.join(folder, "_rels", f"{name}.rels").lower()]
        links = {}
        for _, link in self._read_whole(listing, "Relationship"):
            target = posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"]))[1:]
            kind = link.attrib["Type"].rpartition("/")[2]
            links[link.attrib["Id"]] = (kind, self._parts.get(target.lower(), target))
        return links

    def _read_masks(self, part: str) -> list[str]:
        masks, styles = dict(BUILTIN_FORMATS), []
        for parent, element in self._read_whole(part, "numFmt", "xf"):
            if parent == "numFmts":
                masks[int(element.attrib["numFmtId"])] = element.get("formatCode", "")
            elif parent == "cellXfs":
                styles.append(int(element.get("numFmtId") or 0))
        return [masks.get(style, "") for style in styles]

    def _read_strings(self, part: str) -> list[str]:
        return [_read_text(item) for _, item in self._read_whole(part, "si")]

    def read_row(self, row: Element, number: int) -> list[StoredValue]:
        cells: list[StoredValue] = []
        at = -1
        for cell in row:
            if get_tag(cell) != "c":
                continue
            letters = cell.get("r", "").rstrip("0123456789")
            at = column_index_from_string(letters) - 1 if letters else at + 1
            if at < len(cells) and cells[at] is not None:
                raise ValueError(f"row {number} has two cells in column {at + 1}")
            if len(cell):
                cells += [None] * (at + 1 - len(cells))
                cells[at] = self._read_cell(cell)
        return cells

    def _read_cell(self, cell: Element) -> StoredValue:
        kind, parts = cell.get("t") or "n", {get_tag(part): part for part in cell}
        if "is" in parts:
            return _read_text(parts["is"])
        text = (parts["v"].text or "") if "v" in parts else ""
        # Libraries that cannot calculate store a zero, and ask Excel to calculate on opening.
        if "f" in parts and kind == "n" and (not text or (text == "0" and self.is_uncalculated)):
            formula = f"={parts['f'].text or ''}"
            return ErrorCell(formula, workbooks.IS_UNCALCULATED)
        return self.read_value(kind, cell.get("s") or "0", text) if text else None

    def get_mask(self, style: str) -> str:
        number = int(style)
        return self._masks[number] if self._masks else ""

    def get_strings(self, texts: Iterable[str]) -> Iterator[str]:
        """Look up shared strings by their numbers."""
        numbers = list(map(int, texts))
        if (lowest := min(numbers)) < 0:
            raise ValueError(f"there is no string {lowest}")
        return map(self._strings.__getitem__, numbers)

    def read_value(self, kind: str, style: str, text: str) -> StoredValue:
        match kind:
            case "n":
                return self._number(text.strip(), self.get_mask(style))
            case "s":
                return next(self.get_strings([text]))
            case "b":
                return text == "true" if text in ("true", "false") else bool(int(text))
            case "d":
                moment: StoredValue = from_ISO8601(text)
                return moment
            case "e":
                return ErrorCell(text, workbooks.IS_ERROR)
        return unescape_text(text)

    def _number(self, text: str, mask: str) -> StoredValue:
        if not _NUMBER.fullmatch(text):
            return ErrorCell(text, "is stored as a number, but is not one")
        value = int(text) if text.isdigit() and len(text) < 40 else float(text)
        return workbooks.read_number_cell(value, mask, self.epoch)


def _get_link_id(sheet: Element) -> str:
    return next((value for key, value in sheet.items() if key.endswith("}id")), "")


def _read_text(item: Element) -> str:
    """Return a string's text, plain or in formatted runs, without phonetic guides."""
    if len(item) == 1 and not len(only := item[0]) and only.tag.endswith("}t"):
        return unescape_text(only.text or "")
    pieces = (piece for part in item if get_tag(part) != "rPh" for piece in part.iter())
    return unescape_text("".join(piece.text or "" for piece in pieces if get_tag(piece) == "t"))


def unescape_text(text: str) -> str:
    if "_x" not in text:
        return text
    # An emoji may be escaped as its two UTF-16 halves.
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16")
