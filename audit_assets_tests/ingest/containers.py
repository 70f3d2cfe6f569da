"""Writes small archives and old workbooks."""

import io
import warnings
import zipfile
from datetime import date

import xlwt


def archive(members, method=zipfile.ZIP_DEFLATED):
    """`members` is a dict of contents by name, or a list of such pairs."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as packed, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of names that repeat
        for name, content in members.items() if isinstance(members, dict) else members:
            entry = zipfile.ZipInfo(name) if isinstance(name, str) else name
            packed.writestr(entry, content, method)
    return file.getvalue()


def unpack(content):
    with zipfile.ZipFile(io.BytesIO(content)) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def old_workbook(*rows, edit=None, mac=False, **sheets):
    book = xlwt.Workbook()
    book.dates_1904 = mac
    as_date = xlwt.easyxf(num_format_str="dd/mm/yyyy")
    for title, content in (sheets or {"Orders": rows}).items():
        sheet = book.add_sheet(title, cell_overwrite_ok=True)
        for number, row in enumerate(content):
            for at, value in enumerate(row):
                style = as_date if isinstance(value, date) else xlwt.Style.default_style
                sheet.write(number, at, value, style)
    if edit:
        edit(book.get_sheet(0))
    book.save(file := io.BytesIO())
    return file.getvalue()
