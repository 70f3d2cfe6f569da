import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from audit_assets.project.model.formats import Limits

COLUMNS = "id text, at timestamp, amount decimal(12,2)"
ROW = ("12345", datetime(2026, 3, 4, 10, tzinfo=UTC), Decimal("1.5"))
RECORD = '{"ID": 12345, "at": "2026-03-04T10:00:00", "amount": 1.5}'
HEADER = ["id", "at", "amount"]
CELLS = [12345, datetime(2026, 3, 4, 10), 1.5]


def workbook(*rows, edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, content in (sheets or {"Orders": rows}).items():
        sheet = book.create_sheet(title)
        for row in content:
            sheet.append(row)
    if edit:
        edit(book.worksheets[0])
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def test_one_source_may_mix_formats(read):
    files = {
        "a.TSV": "id\tat\tamount\n12345\t2026-03-04 10:00\t1,5\n",
        "b.json": f"[{RECORD}]",
        "c.jsonl.gz": gzip.compress(f"\n{RECORD}\n".encode()),
        "d.json": json.dumps({"count": 1, "orders": [json.loads(RECORD)]}, indent=2),
        "e.ndjson": json.dumps(json.loads(RECORD), indent=2).encode("utf-16"),
        "f\\*.parquet": parquet(amount=[1.5], id=[12345.0], at=[CELLS[1]]),
        "sub/g.XLSX": workbook(["Orders"], [], HEADER, CELLS),
    }
    result = read(files, COLUMNS)
    assert result.rows == [ROW] * 7
    assert result.lines == [2, 1, 2, 1, 1, 1, 4]


def test_a_json_key_first_seen_late_is_kept_and_reported(read):
    records = ['{"id": "a"}'] * 25_000 + ['{"id": "b", "new": {"x": [1.10, null, "é"]}}']
    result = read(f"[{','.join(records)}]", "id text, note text?", "a.json")
    assert (result.lines[-1], result.extras[-1]) == (25_001, {"new": '{"x":[1.10,null,"é"]}'})
    assert (result.report.extra_columns, result.rows[-1]) == (("new",), ("b", None))


def test_records_are_found_inside_an_envelope(read, refusal):
    nested = '{"errors": [], "data": {"orders": [%s]}}'
    assert read(nested % RECORD, COLUMNS, "a.json").rows == [ROW]
    assert read(nested % "", COLUMNS, "a.json").rows == []
    both = '{"id": "request", "orders": [{"id": "A1"}]}'
    assert 'could be at "$" or "orders"' in refusal(both, "id text", "a.json")


def test_an_amount_merged_over_two_rows_is_not_counted_twice(refusal):
    content = workbook(HEADER, CELLS, CELLS, edit=lambda sheet: sheet.merge_cells("C2:C3"))
    message = refusal(content, COLUMNS, "a.xlsx")
    assert '(cell C2), column amount: "1.5" is merged' in message
    assert "Bad rows in a.xlsx: 2 of 2" in message


def test_json_numbers_are_exact_and_never_ambiguous(read):
    content = '{"a": 1.234, "b": 12345678901234567890}\n{"a": "0,5"}\n{"a": 1e3, "b": true}'
    assert read(content, "a decimal(12,3), b text", "a.jsonl").rows == [
        (Decimal("1.234"), "12345678901234567890"),
        (Decimal("0.5"), None),
        (Decimal(1000), "true"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f"{RECORD}\n{RECORD[:20]}", "line 2: "),
        ("a.jsonl", f"{RECORD[:20]}\n{RECORD}", "line 1: "),
        ("a.jsonl", f"{RECORD}\n[1]", 'line 2: "[1]" is not a JSON object'),
        ("a.json", f"[{RECORD}, {RECORD[:20]}", "record 2: it is not JSON"),
        ("a.json", f"[{RECORD}, {RECORD}", "cut short"),
        ("a.json", f"[{RECORD},", "it is not JSON"),
        ("a.json", RECORD.replace("1.5", "NaN"), 'column amount: "NaN"'),
        ("a.json", RECORD.replace("1.5", "1.005"), 'column amount: "1.005"'),
        ("a.json", RECORD.replace("1.5", "1e999999999999999999999"), "column amount"),
        ("a.json", RECORD.replace("12345", '"\\ud800"'), "half a character"),
        ("a.json", RECORD.replace("{", '{"amount": 2, '), "both claim to be amount"),
        ("a.json", '[{"id": 1, "at": null}]', "no column amount"),
        ("a.json", '{"id": {"0": "a"}, "at": {"0": null}, "amount": {"0": 1}}', "for each column"),
        ("a.json", '{"error": "invalid token", "orders": []}', "no column id"),
        ("a.json", '{"id": "a", "amount": 1, "tags": []}', "no column at"),
        ("a.json", "[" * 100_000, "format.max_json_depth"),
        ("a.jsonl", '{"a":' * 65 + "1" + "}" * 65, "format.max_json_depth"),
        ("a.parquet", parquet(id=["a"])[:-9], "not a whole Parquet file"),
        ("a.parquet", parquet(id=["a"], ID=["b"]), "both claim to be id"),
        ("a.parquet", parquet(id=["a"], at=[None], amount=[1.005]), "record 1, column amount"),
        ("a.parquet", parquet(id=["a"], at=[None], amount=[float("nan")]), '"nan" is not'),
        ("a.parquet", parquet(id=[1e19], at=[None], amount=[1]), "has lost digits"),
        ("a.parquet", parquet(id=["a\0"], at=[None], amount=[1]), "NUL"),
        ("a.parquet", parquet(amount=pa.array([1], pa.decimal256(50, 2))), "over 38 digits"),
        ("a.xlsx", b"PK\x03\x04id,at,amount\n", "not a whole xlsx workbook"),
        ("a.xlsx", workbook(HEADER, ["#REF!", None, 1]), 'row 2 (cell A2), column id: "#REF!"'),
        ("a.xlsx", workbook(HEADER, ["a", None, "=1+1"]), "saved without its result"),
        ("a.xlsx", workbook(HEADER, ["a", None, 1.005]), 'cell C2), column amount: "1.005"'),
        ("a.xlsx", workbook(HEADER, [1.23457e19, None, 1]), "more digits than the 15"),
        ("a.xlsx", workbook(["id"], ["a"]), 'sheet "Orders" row 1: no column at, amount'),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_refused_with_its_place(refusal, name, content, message):
    assert message in refusal(content, COLUMNS, name)


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("a.json", f"[{RECORD}]", "max_line_bytes"),
        ("a.jsonl", RECORD, "max_line_bytes"),
        ("a.jsonl", RECORD, "max_columns"),
        ("a.xlsx", workbook(HEADER, CELLS), "max_unpacked_bytes"),
        ("a.parquet", parquet(id=["a"]), "max_unpacked_bytes"),
    ],
    ids=["array", "line", "keys", "xlsx", "parquet"],
)
def test_limits_hold_in_every_format(refusal, name, content, limit):
    assert f"format.{limit}" in refusal(content, COLUMNS, name, limits=Limits(**{limit: 2}))


def test_parquet_types_are_read_for_what_they_are(read):
    content = parquet(
        instant=pa.array([CELLS[1]], pa.timestamp("ns", "UTC")),
        nested=[{"a": [1, 2]}],
        local=[CELLS[1]],
        day=[date(2026, 3, 4)],
        weight=[1.234],
        price=[Decimal("1.500")],
        written=["1.234,5"],
        paid=[True],
        raw=[b"a\xff"],
    )
    columns = (
        "instant timestamp, local timestamp, day date, weight double, price decimal(9,2),"
        " written decimal(9,2), paid boolean"
    )
    result = read(content, columns, "a.parquet", zone="America/Sao_Paulo")
    local = datetime(2026, 3, 4, 13, tzinfo=UTC)
    assert result.rows == [
        (ROW[1], local, date(2026, 3, 4), 1.234, ROW[2], Decimal("1234.5"), True)
    ]
    assert result.extras == [{"nested": '{"a":[1,2]}', "raw": "a\\xFF"}]


def test_a_damaged_parquet_page_refuses_that_file_alone(refusal):
    good = parquet(id=[f"order {number}" for number in range(500)])
    files = {"a.parquet": good, "b.parquet": good[:4] + b"\xff" * 60 + good[64:]}
    assert refusal(files, "id text").startswith("b.parquet: it is not a whole Parquet file")


def test_a_blank_row_in_a_sheet_does_not_end_the_table(read):
    content = workbook(HEADER, CELLS, [], [*CELLS, None, "aside"], ["Total", None, "=SUM(C2:C4)"])
    result = read(content, COLUMNS, "a.xlsx")
    assert (result.rows, result.lines) == ([ROW, ROW], [2, 4])
    assert result.extras == [None, {"column_5": "aside"}]
    assert result.report.skipped == {"blank": 1, "totals": 1}


def test_a_sheet_that_numbers_two_rows_alike_is_refused(refusal):
    whole, damaged = io.BytesIO(workbook(HEADER, CELLS, CELLS)), io.BytesIO()
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(damaged, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<row r="3"', b'<row r="2"'))
    assert "row 2 comes after row 2" in refusal(damaged.getvalue(), COLUMNS, "a.xlsx")


def test_only_a_spreadsheet_s_binary_noise_is_rounded(read):
    content = workbook(["v"], [0.1 + 0.2], [1000.1 - 1000], [19.99 * 3], ["1.234,5"])
    expected = ["0.3", "0.1", "59.97", "1234.5"]
    assert read(content, "v decimal(12,2)", "a.xlsx").values == list(map(Decimal, expected))


def test_cells_are_read_as_the_sheet_shows_them(read):
    def edit(sheet):
        sheet.parent.epoch = MAC_EPOCH
        sheet["A2"].number_format = "[$-416]00000\\-000;@"
        sheet.merge_cells("A2:A3")

    content = workbook(["zip", "day"], [1310100, date(2026, 3, 4)], [None, 44623], edit=edit)
    assert (
        read(content, "zip text, day date", "a.xlsx").rows == [("01310-100", date(2026, 3, 4))] * 2
    )


def test_the_sheet_is_the_named_one_or_the_only_one_with_the_columns(read, refusal):
    notes, orders = [["Read me"]], [HEADER, CELLS]
    result = read(workbook(Notes=notes, Blank=[HEADER], March=orders), COLUMNS, "a.xlsx")
    assert (result.rows, result.report.conventions["sheet"]) == ([ROW], "March")
    two = workbook(March=orders, April=[*orders, CELLS])
    assert "format.sheet" in refusal(two, COLUMNS, "a.xlsx")
    assert read(two, COLUMNS, "a.xlsx", sheet="april").rows == [ROW, ROW]
    assert 'no sheet "May" among "March", "April"' in refusal(two, COLUMNS, "a.xlsx", sheet="May")
