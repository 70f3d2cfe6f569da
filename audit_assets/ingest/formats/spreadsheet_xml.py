"""Parses a workbook's XML: sheets, rows and what each cell stores.

Only what bears on values is parsed. Exports often break the standard in their fonts, fills, views
and properties, which Excel forgives and openpyxl's loader does not.
"""

import posixpath
import re
from collections.abc import Generator
from contextlib import suppress
from datetime import date, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601
from openpyxl.utils.escape import unescape

from audit_assets.ingest.values.cells import ErrorCell

_LAST_ROW = 2**20
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_ON = ("1", "true")
_is_date = lru_cache(maxsize=1024)(is_date_format)


class NumberCell(NamedTuple):
    value: float
    mask: str
    """The cell's number format."""


StoredValue = str | bool | NumberCell | date | time | timedelta | ErrorCell | None


class WorkbookXml:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        main = dict(self._read_links("").values())["officeDocument"]
        root, links = fromstring(archive.read(main)), self._read_links(main)
        self.sheets: dict[str, str] = {}
        """The part that holds each worksheet, by its title."""
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            kind, part = links.get(_get_link_id(sheet), ("", ""))
            if kind == "worksheet":
                self.sheets[sheet.attrib["name"]] = part
        if not self.sheets:
            raise ValueError("it has no worksheet")
        self.epoch = MAC_EPOCH if _is_on(root, "workbookPr", "date1904") else WINDOWS_EPOCH
        self._is_uncalculated = _is_on(root, "calcPr", "fullCalcOnLoad")
        parts = {kind: part for kind, part in links.values() if part in archive.namelist()}
        self._masks = self._read_masks(parts["styles"]) if "styles" in parts else []
        self._strings = (
            self._read_strings(parts["sharedStrings"]) if "sharedStrings" in parts else []
        )

    def rows(self, title: str) -> Generator[list[StoredValue], None, None]:
        """Every row from the first, blank ones too."""
        last = 0
        with self._archive.open(self.sheets[title]) as xml:
            for _, row in iterparse(xml):
                # The anchor of a button or a comment has a <row> too, with a number for its text.
                if _get_tag(row) != "row" or (row.text or "").strip():
                    continue
                number = int(row.get("r") or last + 1)
                if not last < number <= _LAST_ROW:
                    raise ValueError(f"row {number} comes after row {last}")
                yield from ([] for _ in range(last + 1, number))
                yield self._cells(row, number)
                last = number
                row.clear()

    def merges(self, title: str) -> dict[int, set[tuple[int, int]]]:
        """The column and last row of each merged range, by its first row."""
        merged: dict[int, set[tuple[int, int]]] = {}
        tail = b""
        with self._archive.open(self.sheets[title]) as xml:
            while block := xml.read(2**20):
                for cells in _MERGED.findall(tail + block):
                    left, top, _, bottom = (edge or 0 for edge in range_boundaries(cells.decode()))
                    merged.setdefault(top, set()).add((left - 1, bottom))
                tail = block[-64:]
        return merged

    def _read_links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and name of each part that this one refers to."""
        folder, name = posixpath.split(part)
        listing = self._parts[posixpath.join(folder, "_rels", f"{name}.rels").lower()]
        links = {}
        for link in fromstring(self._archive.read(listing)):
            target = posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"]))[1:]
            kind = link.attrib["Type"].rpartition("/")[2]
            links[link.attrib["Id"]] = (kind, self._parts.get(target.lower(), target))
        return links

    def _read_masks(self, part: str) -> list[str]:
        root = fromstring(self._archive.read(part))
        masks = BUILTIN_FORMATS | {
            int(mask.attrib["numFmtId"]): mask.get("formatCode", "")
            for mask in root.iterfind("{*}numFmts/{*}numFmt")
        }
        styles = root.iterfind("{*}cellXfs/{*}xf")
        return [masks.get(int(style.get("numFmtId") or 0), "") for style in styles]

    def _read_strings(self, part: str) -> list[str]:
        strings = []
        with self._archive.open(part) as xml:
            for _, item in iterparse(xml):
                if _get_tag(item) == "si":
                    strings.append(_read_text(item))
                    item.clear()
        return strings

    def _cells(self, row: Element, number: int) -> list[StoredValue]:
        cells: list[StoredValue] = []
        at = -1
        for cell in row:
            if _get_tag(cell) != "c":
                continue
            letters = cell.get("r", "").rstrip("0123456789")
            at = column_index_from_string(letters) - 1 if letters else at + 1
            cells += [None] * (at + 1 - len(cells))
            if cells[at] is not None:
                raise ValueError(f"row {number} has two cells in column {at + 1}")
            cells[at] = self._read_cell(cell) if len(cell) else None
        return cells

    def _read_cell(self, cell: Element) -> StoredValue:
        kind, parts = cell.get("t") or "n", {_get_tag(part): part for part in cell}
        if "is" in parts:
            return _read_text(parts["is"])
        text = (parts["v"].text or "") if "v" in parts else ""
        # Libraries that cannot calculate store a zero, and ask Excel to calculate on opening.
        if "f" in parts and kind == "n" and (not text or (text == "0" and self._is_uncalculated)):
            formula = f"={parts['f'].text or ''}"
            return ErrorCell(formula, "is a formula that was saved without its result")
        if not text:
            return None
        match kind:
            case "n":
                style = int(cell.get("s") or 0)
                return self._number(text.strip(), self._masks[style] if self._masks else "")
            case "s":
                return self._strings[int(text)]
            case "b":
                return text == "true" if text in ("true", "false") else bool(int(text))
            case "d":
                moment: StoredValue = from_ISO8601(text)
                return moment
            case "e":
                return ErrorCell(text, "is a spreadsheet's error, not a value")
        return _unescape(text)

    def _number(self, text: str, mask: str) -> StoredValue:
        if not _NUMBER.fullmatch(text):
            return ErrorCell(text, "is stored as a number, but is not one")
        if not _is_date(mask):
            return NumberCell(int(text) if text.isdigit() and len(text) < 40 else float(text), mask)
        with suppress(OverflowError, ValueError):
            moment: StoredValue = from_excel(float(text), self.epoch, is_timedelta_format(mask))
            return moment
        return ErrorCell(text, "is formatted as a date, but is out of the range of dates")


def _get_tag(element: Element) -> str:
    """Return the tag without its namespace, which differs in Excel's strict format."""
    return element.tag.rpartition("}")[2]


def _get_link_id(sheet: Element) -> str:
    return next((value for key, value in sheet.items() if key.endswith("}id")), "")


def _is_on(root: Element, tag: str, attribute: str) -> bool:
    return any(found.get(attribute) in _ON for found in root.iterfind(f"{{*}}{tag}"))


def _read_text(item: Element) -> str:
    """Return a string's text, plain or in formatted runs, without phonetic guides."""
    pieces = (piece for part in item if _get_tag(part) != "rPh" for piece in part.iter())
    return _unescape("".join(piece.text or "" for piece in pieces if _get_tag(piece) == "t"))


def _unescape(text: str) -> str:
    if "_x" not in text:
        return text
    # An emoji may be escaped as its two UTF-16 halves.
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16")
