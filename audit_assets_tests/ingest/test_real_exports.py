"""Files as ERPs, marketplaces and spreadsheets save them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from audit_assets.ingest.landing import scan
from audit_assets.settings import DataDir
from audit_assets_tests.ingest.harness import source_of
from audit_assets_tests.ingest.test_formats import workbook
from audit_assets_tests.workspace import Workspace

COLUMNS = "id text, at timestamp, amount decimal(12,2)"
HEADER = "id;at;amount\n"
ROWS = "A1;25/03/2026;1,50\nA2;26/03/2026;2,50\n"


def ids(result):
    return [row[0] for row in result.rows]


def test_names_with_nothing_beside_them_are_not_footers(read):
    names = ["Ana", "Maria da Silva", "José dos Santos"]
    text = "name;note\n" + "".join(f"{name};\n" for name in names)
    book = workbook(["name", "note"], *([name] for name in names))
    assert ids(read({"a.csv": text, "b.xlsx": book}, "name text, note text")) == names * 2


def test_a_report_that_says_it_is_empty_has_no_rows(read):
    assert read(HEADER + "Nenhum registro encontrado\n", COLUMNS).report.skipped == {"footer": 1}


@pytest.mark.parametrize("label", ["Total (2 pedidos)", "TOTAL GERAL ==>", "Total pedidos", ""])
def test_a_sum_under_ids_is_a_totals_row_however_it_is_labelled(read, label):
    result = read(f"{HEADER}{ROWS}{label};;4,00\n", COLUMNS)
    assert (ids(result), result.report.skipped) == (["A1", "A2"], {"totals": 1})


def test_unlabelled_figures_are_totals_only_if_all_add_up(read, refusal):
    text, columns = "id;n;m\nA1;1;5\nA2;2;5\n", "id text, n integer, m integer"
    assert ids(read(text + ";3;10\n", columns)) == ["A1", "A2"]
    assert ids(read(text + ";3;9\nTotal;6;19\n", columns)) == ["A1", "A2", None]
    assert "might be a subtotal" in refusal(text + ";3;10\nA3;1;1\n", columns)


def test_a_name_that_starts_with_total_is_data(read):
    text = "name;n\nJadlog;1\nLoggi;2\nTotal Express;3\nTotal Express;\n"
    assert len(read(text, "name text, n integer").rows) == 4


@pytest.mark.parametrize("padding", ["", ";;"])
def test_what_a_report_repeats_on_each_page_is_not_data(read, padding):
    page = f"Relatório de vendas{padding}\n{HEADER}{ROWS}Página 1 de 2{padding}\n"
    result = read(f"{page}\f{page}", COLUMNS)
    assert ids(result) == ["A1", "A2"] * 2
    assert result.report.skipped == {"title": 2, "footer": 2, "repeated_header": 1}


def test_a_note_among_ids_does_not_become_an_id(refusal):
    assert "line 4" in refusal(f"{HEADER}{ROWS}Gerado em 26/03/2026;;\n{ROWS}", COLUMNS)


def test_two_stray_quotes_do_not_swallow_the_lines_between_them(read, refusal):
    columns = "id text, note text, n integer"
    text = 'id;note;n\nA9;"Casa azul;1\nA10;x;2\nA11;TV 32";3\n'
    assert "line 2: a quote runs to line 4" in refusal(text, columns)
    assert ids(read('id,note,n\nA1,"Rua A, 10\nCentro, SP",5\n', columns)) == ["A1"]


def test_dates_that_a_foreign_spreadsheet_swapped_are_refused(read, refusal):
    rows = [["id", "at", "amount"], ["A1", datetime(2026, 4, 3), 1], ["A2", "25/03/2026", 2]]
    assert "cell B3" in refusal(workbook(*rows), COLUMNS, name="a.xlsx")
    cleared = workbook(*rows, ["A3", datetime(2026, 3, 26), 3])
    assert len(read(cleared, COLUMNS, name="a.xlsx").rows) == 3


def test_values_guarded_from_excel_lose_their_guard(read):
    text = HEADER + '="A001";25/03/2026;1,50\n="";="25/03/2026";="1,50"\n'
    rest = (datetime(2026, 3, 25, tzinfo=UTC), Decimal("1.5"))
    assert read(text, COLUMNS).rows == [("A001", *rest), (None, *rest)]


def test_the_spellings_of_erps_and_marketplaces_are_read(read):
    text = HEADER + "A1;25 de março de 2026 14:32 hs.; R$ -   \nA2;  /  /    ;R$ 1,50\n"
    assert read(text, COLUMNS).rows == [
        ("A1", datetime(2026, 3, 25, 14, 32, tzinfo=UTC), 0),
        ("A2", None, Decimal("1.5")),
    ]


def test_a_day_first_file_name_dates_its_file_once_the_order_is_declared(tmp_path):
    data = DataDir(tmp_path)
    (data.landing / "orders").mkdir(parents=True)
    for name in ("pedidos_01-04-2026.csv", "pedidos_31032026.csv"):
        (data.landing / "orders" / name).write_text("id\n1\n")
    found = scan(data, source_of("id text", date_order="dmy"))
    assert [file.day for file in found.files] == [date(2026, 4, 1), date(2026, 3, 31)]
    assert found.notices == ()
    found = scan(data, source_of("id text"))
    assert [file.day for file in found.files] == [None, None]
    [notice] = found.notices
    assert "format.date_order" in notice


def test_the_delivery_audit_takes_the_goods_and_freight_of_an_erp_and_not_their_total(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.land(
        "orders/pedidos.csv",
        "Nº do pedido;Situação;Data da venda;Valor dos produtos (R$);Frete (R$);Valor total",
        "001;Aprovado;2026-03-09 10:00;100,00;10,00;110,00",
    )
    workspace.run("bronze.orders").good()
    assert workspace.rows("select order_id, amount, freight from bronze.orders") == [
        ("001", 100, 10)
    ]
