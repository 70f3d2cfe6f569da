"""Each of these files is refused, and loads with the setting that its refusal names."""

from datetime import date
from decimal import Decimal

import pytest

from audit_assets.ingest.loader.worker import Worker
from audit_assets_tests.ingest.containers import old_workbook
from audit_assets_tests.ingest.formats.test_formats import workbook

ORDERS = "id text, day date, total decimal(12,2)"
ROWS = [("101", date(2026, 5, 15), Decimal(10)), ("102", date(2026, 5, 16), Decimal(20))]
BARE = "101,15/05/2026,10.00\n102,16/05/2026,20.00\n"
CELLS = [[101, date(2026, 5, 15), 10], [102, date(2026, 5, 16), 20]]
SHOPS = "loja text, ano integer, vendas integer"
TABLE = '"Tabela 1 - Vendas"\n"Loja","Ano","Vendas"\n"Centro","2018","10"\n"Norte","2018","20"\n'
NOTES = '"Fonte: relatório interno"\n\n"Notas"\n"Em 2018:\nA loja Norte abriu em março."\n'
SALES = [("Centro", 2018, 10), ("Norte", 2018, 20)]


def test_a_file_with_no_header_is_read_in_declared_order(read, refusal):
    assert "set format.header: false on source orders" in refusal(BARE, ORDERS)
    assert "set format.header: false" in refusal(workbook(*CELLS), ORDERS, "a.xlsx")
    files = {
        "a.csv": BARE,
        "b.csv": "\ufeff" + BARE.replace("\n", "\r\n"),
        "c.csv": "sep=;\n" + BARE.replace(",", ";").replace(".", ","),
        "d.csv": "\n" + BARE.replace("\n", ",\n").replace(",", "|"),
        "e.xlsx": workbook(*CELLS),
        "f.xls": old_workbook(*CELLS),
        "g.csv": "total,id,day\n10.00,101,15/05/2026\n20.00,102,16/05/2026\n",
        "h.csv": "",
    }
    result = read(files, ORDERS, header=False)
    assert result.rows == ROWS * 7
    assert result.lines == [1, 2, 1, 2, 2, 3, 2, 3, 1, 2, 1, 2, 2, 3]


def test_optional_columns_may_be_missing_from_the_end_of_a_file_with_no_header(read):
    rows = read(BARE, f"{ORDERS}, note text?", header=False).rows
    assert rows == [(*row, None) for row in ROWS]


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.csv", BARE, "id text, day text", "it has 3 columns where 2 are declared"),
        ("a.csv", BARE, f"{ORDERS}, n text", "it has 3 columns where 4 are declared"),
        ("a.xlsx", workbook(*CELLS), "id text, day text", "it has 3 columns where 2"),
        ("a.xlsx", workbook(*CELLS), f"{ORDERS}, n text", "it has 3 columns where 4"),
        ("a.csv", "1;10,50\n2;20,50\n", "id text, total double", "set format.delimiter"),
        ("a.csv", "Vendas,,\n" + BARE, ORDERS, "might be a title or data"),
        ("a.xlsx", workbook(["Vendas"], *CELLS), ORDERS, "might be a title or data"),
        ("a.xlsx", workbook(A=CELLS, B=CELLS), ORDERS, "set format.sheet"),
    ],
)
def test_with_no_header_the_columns_must_be_certain(refusal, name, content, columns, message):
    assert message in refusal(content, columns, name, header=False)


@pytest.mark.parametrize("end", ["", "\n"], ids=["in place", "rewritten"])
@pytest.mark.parametrize("first", ['"Big" TV stand', '"Big stand', '"Big \\" stand'])
def test_quotes_can_be_plain_text(read, refusal, first, end):
    content = f'id\tproduct\ttotal\n1-1\t{first}\t10.00\n1-2\tTV 40"\t11.00\n1-3\t"x"\t1\n{end}'
    assert "format.quote: none on source orders" in refusal(content, "id text, product text")
    rows = read(content, "id text, product text", quote="none").rows
    assert rows == [("1-1", first), ("1-2", 'TV 40"'), ("1-3", '"x"')]


def test_regular_files_with_no_header_or_quoting_are_still_read_in_place(read, monkeypatch):
    monkeypatch.delattr(Worker, "_load_rewritten")
    assert read('"a,1\nb",2\n', "x text, n integer", header=False, quote="none").rows == [
        ('"a', 1),
        ('b"', 2),
    ]


def test_a_quoted_file_is_not_read_as_if_it_had_no_quoting(refusal):
    assert "its header is quoted" in refusal(TABLE, SHOPS, quote="none")


def test_notes_are_cut_off_and_counted(read, refusal):
    hint = 'from line 5 on, set format.ends_before: "Fonte: relatório interno" on source orders.'
    assert refusal(TABLE + NOTES[: NOTES.index('"Em')] + "x;y\nP: 1,2\n", SHOPS).endswith(hint)
    assert "set format.ends_before" in refusal(TABLE + NOTES, SHOPS)
    result = read(TABLE + NOTES + '"never closed\n', SHOPS, ends_before="FONTE:")
    assert result.rows == SALES
    assert result.report.skipped == {"title": 1, "blank": 1, "footer": 5}
    assert read(TABLE, SHOPS, ends_before="Fonte:").rows == SALES


def test_a_sheet_s_notes_are_cut_off_too(read, refusal):
    content = workbook(["ano", "loja"], [2018, "Centro"], ["Legenda"], ["x", "Dado omitido"])
    assert 'ends_before: "Legenda"' in refusal(content, "ano integer, loja text", "a.xlsx")
    result = read(content, "ano integer, loja text", "a.xlsx", ends_before="Legenda")
    assert (result.rows, result.report.skipped) == ([(2018, "Centro")], {"footer": 2})


@pytest.mark.parametrize("rest", ['"Fonte Nova",2018,5\n', NOTES + "Sul,2018,5\n", NOTES + TABLE])
def test_a_row_is_never_cut_off_with_the_notes(refusal, rest):
    message = refusal(TABLE + rest, SHOPS, ends_before="Fonte")
    assert "might be data, but format.ends_before ends the rows at line 5" in message


def test_the_notes_may_begin_with_a_total_but_not_inside_a_value(read):
    content = 'loja,vendas\n"Centro\nTotal",10\nTotal,99\n'
    rows = read(content, "loja text, vendas integer", ends_before="Total").rows
    assert rows == [("Centro\nTotal", 10)]


def test_a_bad_last_row_is_not_taken_for_notes(refusal):
    assert "ends_before" not in refusal(TABLE + "Sul,2018,x\n", SHOPS)
    assert "ends_before" not in refusal(TABLE + "Sul,2018,x\nLeste,2018,1\nFonte: x\n", SHOPS)


def test_two_columns_of_one_name_are_told_apart_by_their_turn(read, refusal):
    content = "Venda,Estado,Total,Estado\n1,Entregue,10.00,SP\n"
    assert 'add "Estado (1)" or "Estado (2)" to the `aliases`' in refusal(content, "estado text")
    first = read(content, "venda text, estado text", aliases={"estado": ("Estado (1)",)})
    assert first.rows == [("1", "Entregue")]
    assert first.extras == [{"Total": "10.00", "Estado_4": "SP"}]
    assert read(content, "estado text", aliases={"estado": ("Estado (2)",)}).values == ["SP"]
    both = {"status": ("Estado (1)",), "uf": ("estado (2)",)}
    assert read(content, "uf text, status text", aliases=both).rows == [("SP", "Entregue")]
    assert "no column" in refusal("Estado\nSP\n", "status text", aliases=both)


@pytest.mark.parametrize("content", ["Order,Order #\n5,A6\n", "Order #,Order Number\nA6,5\n"])
def test_an_exact_alias_wins_over_a_loose_match(read, content):
    assert read(content, "order_number text", aliases={"order_number": ("Order #",)}).values == [
        "A6"
    ]


def test_letter_case_does_not_choose_between_two_aliases(refusal):
    aliases = {"amount": ("Valor", "Total")}
    assert "both claim" in refusal("Valor,TOTAL\n1,2\n", "amount integer", aliases=aliases)
