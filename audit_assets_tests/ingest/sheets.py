"""Writes the XML of a workbook as Excel does, with shared strings and a style for each column."""

from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from openpyxl.utils import get_column_letter

SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n'
_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_EXCEL_2010 = 'xmlns:x14ac="http://schemas.microsoft.com/office/spreadsheetml/2009/9/ac"'


class RawCell(NamedTuple):
    """A cell's XML: what it holds, and its type."""

    content: str
    kind: str = ""


def build_parts(rows, masks, after_rows=""):
    strings = {}

    def write_cell(number, at, value):
        if isinstance(value, str):
            value = RawCell(f"<v>{strings.setdefault(value, len(strings))}</v>", "s")
        elif not isinstance(value, RawCell):
            value = RawCell(f"<v>{value!r}</v>")
        style = f' s="{at}"' if 0 < at < len(masks) else ""
        kind = f' t="{value.kind}"' if value.kind else ""
        start = f'<c r="{get_column_letter(at + 1)}{number}"{style}{kind}'
        return f"{start}>{value.content}</c>" if value.content else f"{start}/>"

    sheet = "".join(
        f'<row r="{number}" spans="1:{len(row)}" x14ac:dyDescent="0.25">'
        + "".join(write_cell(number, at, v) for at, v in enumerate(row) if v is not None)
        + "</row>"
        for number, row in enumerate(rows, start=1)
        if row
    )
    items = "".join(
        f"<si><t{' xml:space=' + quoteattr('preserve') if text != text.strip() else ''}>"
        f"{escape(text)}</t></si>"
        for text in strings
    )
    formats = "".join(
        f'<numFmt numFmtId="{164 + at}" formatCode={quoteattr(mask)}/>'
        for at, mask in enumerate(masks)
    )
    styles = "".join(f'<xf numFmtId="{164 + at}"/>' for at in range(len(masks)))
    parts = {
        "_rels/.rels": _link(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": _link(
            worksheet=f"/{SHEET}", sharedStrings=f"/{STRINGS}", styles="styles.xml"
        ),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_OFFICE}"><sheets>'
        '<sheet name="Orders" sheetId="1" r:id="worksheet"/></sheets></workbook>',
        "xl/styles.xml": f"<styleSheet {_MAIN}><numFmts>{formats}</numFmts>"
        f"<cellXfs>{styles}</cellXfs></styleSheet>",
        STRINGS: f'<sst {_MAIN} uniqueCount="{len(strings)}">{items}</sst>',
        SHEET: f"<worksheet {_MAIN} {_EXCEL_2010}><sheetData>{sheet}</sheetData>"
        f"{after_rows}</worksheet>",
    }
    return {name: (_DECLARATION + xml).encode() for name, xml in parts.items()}


def _link(**targets):
    links = (
        f'<Relationship Id="{kind}" Type="{_OFFICE}/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    return f"<Relationships>{''.join(links)}</Relationships>"
