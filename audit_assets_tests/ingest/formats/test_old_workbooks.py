"""Workbooks of Excel 2003, and what else arrives under a workbook's extension."""

import struct
from datetime import date
from decimal import Decimal

import pytest
import xlwt

from audit_assets.project.model.formats import Limits
from audit_assets_tests.ingest.containers import old_workbook
from audit_assets_tests.ingest.formats.test_formats import workbook

COLUMNS = "id text, day date, total decimal(12,2)"
HEADER, CELLS = ["id", "day", "total"], ["Ação", date(2026, 3, 4), 0.1 + 0.2]
ROW = ("Ação", date(2026, 3, 4), Decimal("0.30"))
TEXT = "id\tday\ttotal\r\nAção\t2026-03-04\t0,30\r\n"


@pytest.mark.parametrize("name", ["a.xls", "a.xlsx"])
def test_the_content_decides_how_a_workbook_s_extension_is_read(read, name):
    contents = [
        old_workbook(["Vendas"], [], HEADER, CELLS),
        old_workbook(mac=True, Cover=[["Vendas"]], Orders=[HEADER, CELLS], Notes=[["x"]]),
        workbook(HEADER, CELLS),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
    ]
    files = {f"{number}{name}": content for number, content in enumerate(contents)}
    assert read(files, COLUMNS).rows == [ROW] * 5


def test_masks_merges_and_booleans_are_read_as_in_a_new_workbook(read):
    def edit(sheet):
        sheet.write_merge(1, 2, 0, 0, 1310, xlwt.easyxf(num_format_str="00000"))

    content = old_workbook(["zip", "paid", "n"], [None, True, 3], [None, False, 4], edit=edit)
    rows = read(content, "zip text, paid boolean, n integer", "a.xls").rows
    assert rows == [("01310", True, 3), ("01310", False, 4)]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda sheet: sheet.row(1).set_cell_error(2, "#DIV/0!"), '"#DIV/0!" is a spreadsheet'),
        (lambda sheet: sheet.write(1, 2, xlwt.Formula("1+2")), "saved without its result"),
        (lambda sheet: sheet.write(1, 2, float("nan")), "is stored as a number, but is not"),
    ],
)
def test_a_cell_with_no_true_value_is_a_bad_row_and_not_a_null(refusal, edit, message):
    refused = refusal(old_workbook(HEADER, CELLS[:2], edit=edit), COLUMNS, "a.xls")
    assert 'sheet "Orders" row 2 (cell C2), column total' in refused
    assert message in refused


def test_an_empty_result_is_null_if_a_spreadsheet_calculated_it(read):
    content = old_workbook(HEADER, [*CELLS[:2], xlwt.Formula('""')])
    window = content.index(struct.pack("<HH", 0x003D, 18))  # a record that no value needs
    calculated_by = struct.pack("<HHHHI", 0x01C1, 18, 0x01C1, 0, 191029)
    content = content[:window] + calculated_by + content[window + len(calculated_by) :]
    assert read(content, COLUMNS, "a.xls").rows == [(*ROW[:2], None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (old_workbook(HEADER, CELLS)[:1500], "not a whole xls workbook"),
        (b"<table>\n<tr><td>id,day,total</td></tr></table>", "it is a web page or XML"),
        (b'\xef\xbb\xbf<?xml version="1.0"?>\n<Workbook/>', "it is a web page or XML"),
    ],
)
def test_what_is_neither_a_workbook_nor_a_table_of_text_is_refused(refusal, content, message):
    assert message in refusal(content, COLUMNS, "a.xls")


def test_an_old_workbook_is_limited_as_a_whole(refusal):
    limits = Limits(max_workbook_bytes=1_000)
    message = refusal(old_workbook(HEADER, CELLS), COLUMNS, "a.xls", limits=limits)
    assert "format.max_workbook_bytes" in message
