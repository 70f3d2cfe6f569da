"""Workbooks as programs other than Excel write them."""

import io
import re
import zipfile
from datetime import date
from decimal import Decimal

import pytest

from audit_assets_tests.ingest.formats.test_formats import workbook

COLUMNS = "id text, day date, amount decimal(12,2)"
BOOK = workbook(["id", "day", "amount"], ["A1", date(2026, 3, 25), 1.5])
ROW = ("A1", date(2026, 3, 25), Decimal("1.5"))
FIRST_CELL = '<c r="A2".*?</c>'


def edited(*edits):
    with zipfile.ZipFile(io.BytesIO(BOOK)) as old:
        parts = {name: old.read(name).decode() for name in old.namelist()}
    for pattern, replacement in edits:
        before = parts
        parts = {name: re.sub(pattern, replacement, xml) for name, xml in parts.items()}
        assert parts != before
    with zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name, xml in parts.items():
            new.writestr(name, xml)
    return file.getvalue()


QUIRKS = {
    "empty fill": [("<fill>.*?</fill>", "<fill/>")],
    "short colour": [('<color theme="1"', '<color rgb="FFF"')],
    "no named styles": [("<cellStyleXfs.*?</cellStyleXfs>", "")],
    "no styles": [('Target="styles.xml"', 'Target="absent.xml"')],
    "unknown view setting": [("<sheetView ", '<sheetView showZeroes="1" ')],
    "comma in a margin": [('left="0.75"', 'left="0,75"')],
    "local date in the properties": [(r">20\d\d-[^<]*<", ">25/03/2026<")],
    "wrong dimension": [('<dimension ref="[^"]*"', '<dimension ref="A1:C"')],
    "no addresses": [(r' r="[A-Z]*\d+"', "")],
    "cells out of order": [('(<c r="B2".*?</c>)(<c r="C2".*?</c>)', r"\2\1")],
    "a button": [("</sheetData>", "</sheetData><anchor><from><row>1</row></from></anchor>")],
    "formatted runs": [
        (
            FIRST_CELL,
            '<c t="inlineStr"><is><r><t>A</t></r><r><t>1</t></r><rPh><t>x</t></rPh></is></c>',
        )
    ],
    "strict format": [
        (
            "schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006",
            r"purl.oclc.org/ooxml/\1",
        )
    ],
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_what_does_not_bear_on_values_is_forgiven(read, quirk):
    assert read(edited(*QUIRKS[quirk]), COLUMNS, "a.xlsx").rows == [ROW]


def test_an_escaped_emoji_is_one_character(read):
    content = edited((FIRST_CELL, '<c r="A2" t="str"><v>_xD83D__xDE00_</v></c>'))
    assert read(content, "id text", "a.xlsx").values == ["😀"]


def test_the_zero_that_stands_in_for_a_formula_s_result_is_not_an_amount(read, refusal):
    formula = ("<v>1.5</v>", "<f>3*0.5</f><v>0</v>")
    message = refusal(edited(formula), COLUMNS, "a.xlsx")
    assert '(cell C2), column amount: "=3*0.5" is a formula that was saved without' in message
    calculated = edited(("<v>1.5</v>", "<f>3*0</f><v>0</v>"), (' fullCalcOnLoad="1"', ""))
    assert read(calculated, "amount integer", "a.xlsx").values == [0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<v>1.5</v>", "<v>1,5</v>", '(cell C2), column amount: "1,5" is stored as a number'),
        ('<c r="C2"', '<c r="B2"', "row 2 has two cells in column 2"),
        ('<row r="2"', '<row r="2000000000"', "not a whole xlsx workbook"),
        ("</sheetData>.*", "", "not a whole xlsx workbook"),
    ],
)
def test_what_does_bear_on_them_is_refused(refusal, old, new, message):
    assert message in refusal(edited((old, new)), COLUMNS, "a.xlsx")
