"""A sheet comes out the same, whether it is read in blocks and typed by DuckDB, or cell by cell."""

import random
from datetime import datetime
from decimal import Decimal

import pytest

from audit_assets.ingest.formats import sheet_blocks
from audit_assets.ingest.formats.spreadsheet_xml import WorkbookXml
from audit_assets.project.model.formats import Limits
from audit_assets.project.model.rules import Threshold
from audit_assets_tests.ingest.containers import archive
from audit_assets_tests.ingest.formats.test_formats import workbook
from audit_assets_tests.ingest.loader.routes import compare_with_python
from audit_assets_tests.ingest.sheets import SHEET, RawCell, build_parts

COLUMNS = "id text, zip text, n integer, amount decimal(12,2), x double, day date, at timestamp"
HEADER = ["id", "zip", "n", "amount", "x", "day", "at", "remark"]
MASKS = ["General", "00000", "0", "#,##0.00", "General", "dd/mm/yyyy", "m/d/yy h:mm", "[h]:mm"]
ANY_NUMBER = Threshold(Decimal(10_000))
ODD_CELLS = [
    *(None, 0, -0.0, 59, 0.5, 1e15, 999999999999999.9, 1e-7, 0.1 + 0.2, 1.0000000001, 2.675),
    *(46023.9999999999, 46023.00000001, 46023.123456, 3e6, -5, 10**20),
    *("", " ", " a ", "1,5", "1.5", "1.234", "7", "N/A", "-", "Total", "25/03/2026", "#REF!"),
    *("a_x000D_b", "S\ufffdo", "a & <b>"),
    RawCell("<v>#DIV/0!</v>", "e"),
    RawCell("<f>1/0</f><v>#DIV/0!</v>", "e"),
    RawCell("<f>A1+1</f>"),
    RawCell("<f>A1+1</f><v></v>"),
    RawCell("<f>A1&amp;1</f><v>0</v>"),
    RawCell('<f t="shared" si="0"/><v>12</v>'),
    RawCell("<f>A1</f><v>a &amp; b</v>", "str"),
    RawCell("<v>1</v>", "b"),
    RawCell("<v>2026-03-25T10:00:00</v>", "d"),
    RawCell("<v> 12 </v>"),
    RawCell("<v>1_0</v>"),
    RawCell("<v>NaN</v>"),
    RawCell("<v>1E+999</v>"),
    RawCell("<is><t>S&#227;o\r\nPaulo_x0041_</t></is>", "inlineStr"),
    RawCell("<is><t>12</t></is>", "inlineStr"),
    RawCell("<is><r><t>a</t></r><r><t>b</t></r></is>", "inlineStr"),
    RawCell("", "s"),
]
ODD_ROWS = [[], [" "], HEADER, ["Total", None, 5, 5], ["Fonte: ERP"], [*[None] * 9, "far"]]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sheet_blocks, "_BLOCK", 3_000)


def make_rows(count, seed=0):
    rng = random.Random(seed)
    return [
        [
            f"A{number}",
            rng.randrange(1_000, 99_999),
            rng.randrange(-50, 50),
            rng.randrange(10**7) / 100,
            rng.uniform(1, 99),
            46_023 + rng.randrange(300),
            46_200 + rng.randrange(10**7) / 86_400 / rng.choice([1, 1_000]),
            rng.choice([None, "São Paulo"]),
        ]
        for number in range(count)
    ]


def compare(read, parts, **settings):
    return compare_with_python(read, archive(parts), COLUMNS, "a.xlsx", **settings)


def test_a_regular_sheet_is_parsed_and_typed_in_python_only_at_its_top(read, monkeypatch):
    parts = build_parts([HEADER, *make_rows(300)], MASKS)
    assert compare(read, parts, chunk_bytes=200_000).taken == 5
    parsed, read_row = [], WorkbookXml.read_row
    monkeypatch.setattr(
        WorkbookXml, "read_row", lambda *given: parsed.append(given[2]) or read_row(*given)
    )
    assert len(read(archive(parts), COLUMNS, "a.xlsx").rows) == 300
    assert max(parsed) == 100


def test_a_library_s_workbook_is_read_alike(read):
    rows = [[f"Nº {n}", n / 8, datetime(2026, 3, 1 + n % 28, n % 24), n > 9] for n in range(60)]
    content = workbook(["id", "amount", "at", "ok"], *rows)
    columns = "id text, amount decimal(9,3), at timestamp, ok boolean"
    assert compare_with_python(read, content, columns, "a.xlsx").taken == 5


@pytest.mark.parametrize("switches", ["", '<workbookPr date1904="1"/><calcPr fullCalcOnLoad="1"/>'])
def test_each_odd_cell_in_each_column_is_read_alike(read, switches):
    rows = make_rows(10 + 8 * len(ODD_CELLS))
    for number, row in enumerate(rows[10:]):
        row[number % 8] = ODD_CELLS[number // 8]
    parts = build_parts([HEADER, *rows], MASKS)
    book = parts["xl/workbook.xml"].replace(b"<sheets>", f"{switches}<sheets>".encode())
    settings = {"decimal": ".", "date_order": "dmy", "max_rejected": ANY_NUMBER}
    outcome = compare(read, parts | {"xl/workbook.xml": book}, **settings)
    problems = {row[5] for row in outcome.loaded[1]}
    assert "is a formula that was saved without its result" in problems
    assert "is a spreadsheet's error, not a value" in problems
    assert outcome.taken < len(rows) - 100


@pytest.mark.parametrize("seed", range(10))
def test_a_randomly_damaged_sheet_is_read_alike(read, seed):
    rng = random.Random(seed)
    rows, rate = make_rows(120, seed), rng.choice([0.01, 0.03, 0.2])
    for number in range(len(rows)):
        if rng.random() < rate:
            at, cell = rng.randrange(8), rng.choice(ODD_CELLS)
            for below in rows[number : number + rng.choice([1, 20])]:  # Enough to fill a block.
                below[at] = cell
        if rng.random() < rate / 3:
            rows[number] = rng.choice(ODD_ROWS)
    merges = rng.choice(["", "", '<mergeCells><mergeCell ref="B70:B72"/></mergeCells>'])
    compare(
        read,
        build_parts([*[["Orders"]] * rng.randrange(2), HEADER, *rows], MASKS, merges),
        chunk_bytes=rng.choice([50_000, 2**24]),
        max_rejected=rng.choice([None, ANY_NUMBER, ANY_NUMBER]),
        ends_before=rng.choice([None, None, "Fonte"]),
        keeps_text=rng.random() < 0.3,
    )


@pytest.mark.parametrize(
    "edits",
    [
        {b'<row r="130"': b'<!-- <row r="130"', b'<row r="132"': b'--><row r="132"'},
        {b'<row r="130"': b'<row r="120"'},
        {b'<row r="130"': b"<row"},
        {b'<row r="130"': b'<row r="130" spans="1"'},
        {b'<c r="C130"': b'<c r="B130"'},
        {b'<c r="A130" t="s"><v>': b'<c r="A130" t="s"><v>-'},
        {b'<c r="C130" s="2"><v>': b'<c r="C130" s="99"><v>'},
        {b'<c r="C130" s="2"><v>': b'<c r="C130" s="2"><v>1e'},
        {b"</sheetData>": b'<row r="200" ht="9"/></sheetData>'},
        {b"</worksheet>": b""},
    ],
)
def test_unusual_or_damaged_xml_is_met_alike(read, edits):
    parts = build_parts(
        [HEADER, *([*row[:3], 1, 1, 46_040, 46_040] for row in make_rows(140))], MASKS
    )
    for old, new in edits.items():
        assert old in parts[SHEET]
        parts[SHEET] = parts[SHEET].replace(old, new)
    compare(read, parts)


def test_swapped_dates_and_limits_are_found_far_down(read):
    rows = [[*row[:5], 46_024 + n % 11, row[6]] for n, row in enumerate(make_rows(150))]
    rows[140][5] = "25/03/2026"
    parts = build_parts([HEADER, *rows], MASKS)
    assert "has swapped their days" in compare(read, parts).loaded
    assert "max_cells" in compare(read, parts, limits=Limits(max_cells=1_100)).loaded
