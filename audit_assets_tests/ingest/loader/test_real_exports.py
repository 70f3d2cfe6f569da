"""Files as ERPs, marketplaces and spreadsheets save them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from audit_assets.ingest.landing.files import scan
from audit_assets.settings import DataDir
from audit_assets_tests.ingest.formats.test_formats import workbook
from audit_assets_tests.ingest.harness import source_of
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


@pytest.mark.parametrize(
    "label",
    [
        *("Total (2 pedidos)", "TOTAL GERAL ==>", "Total pedidos", "Total líquido:", "TOTAL R$"),
        *("Valor total do mês", "*** TOTAL ***", "Totalizador", "Total 26/03/2026", ""),
    ],
)
def test_a_sum_under_ids_is_a_totals_row_however_it_is_labelled(read, label):
    result = read(f"{HEADER}{ROWS}{label};;4,00\n", COLUMNS)
    assert (ids(result), result.report.skipped) == (["A1", "A2"], {"totals": 1})


def test_unlabelled_figures_are_totals_only_if_all_add_up(read, refusal):
    text, columns = "id;n;m\nA1;1;5\nA2;2;5\n", "id text, n integer, m integer"
    assert ids(read(text + ";3;10\n", columns)) == ["A1", "A2"]
    assert ids(read(text + ";3;9\nTotal;6;19\n", columns)) == ["A1", "A2", None]
    assert "might be a subtotal" in refusal(text + ";3;10\nA3;1;1\n", columns)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("carrier text, id text, at date", "Loggi;7;2026-03-25 Total;8; Loggi;9;2026-03-25"),
        ("carrier text, note text, n integer", "Loggi;;10 Total;;10 Loggi;;5"),
        ("refund text, n integer, fee integer", "Parcial;5;0 Parcial;3;0 Total;50;0"),
        ("refund text, n integer", "Total;5 Parcial;3 Total;3"),
        ("x double, y double", "1;1 2;1 ;3"),
        ("id text, n integer", "#\xa01;1 #\xa02;"),
    ],
)
def test_rows_that_only_resemble_totals_are_loaded(read, columns, rows):
    header = ";".join(column.split()[0] for column in columns.split(", "))
    lines = [row.replace("\xa0", " ") for row in rows.split(" ")]
    result = read("\n".join([header, *lines]), columns)
    assert (len(result.rows), result.report.skipped) == (len(lines), {})


@pytest.mark.parametrize(
    "rows",
    [
        "Parcial;3\nTotal;3",
        "Parcial;1\nParcial;2\nTotal;3\nTotal;7",
        "A1;1\nA2;2\nTotal Express;3",
        "Ana;1\nBia;2\n;3",
    ],
)
def test_a_row_that_could_be_a_sum_or_data_is_a_bad_row(refusal, rows):
    assert "might be a subtotal or data" in refusal("k;n\n" + rows, "k text, n integer")


def test_a_zero_does_not_vouch_for_a_wrong_total(refusal):
    text = "id;n;fee\nA1;1;0\nA2;2;0\nTotal;9;0\n"
    assert "is not the sum" in refusal(text, "id text, n integer, fee integer")


def test_a_column_is_not_taken_for_ids_by_its_first_few_rows(read):
    text = "k;n\n" + "1;1\n" * 30 + "Kit de verão;2\nVale presente digital;\n"
    assert ids(read(text, "k text, n integer"))[-1] == "Vale presente digital"


def test_margins_are_found_around_padded_cells_lettered_ids_and_an_empty_first_column(read):
    columns = "id text, note text, n integer"
    rows = [["PED-SP-1", "x", 1], ["Página 1 de 2"], ["PED-SP-2", "y", 2], [None, None, 3]]
    files = {
        "a.csv": "id;note;n\nPED-SP-1;x;1\n--;--;--\nPED-SP-2;y;2\n   ;Total;3\n",
        "b.xlsx": workbook(*([None, *row] for row in [["id", "note", "n"], *rows])),
        "c.txt": " id | note | n\n----+------+--\n PED-SP-1 | x | 1\n PED-SP-2 | y | 2\n(2 rows)\n",
    }
    assert ids(read(files, columns)) == ["PED-SP-1", "PED-SP-2"] * 3


@pytest.mark.parametrize("title", ["ACME Ltda;Vendas;Sul;", "Data de emissão;;;26/03/2026"])
def test_wide_titles_and_rows_of_dashes_are_not_data_on_any_page(read, title):
    page = f"{title}\nid;a;b;day\n--;--;--;--\nA1;x;y;2026-03-25\n"
    result = read(page * 2, "id text, a text, b text, day date")
    assert ids(result) == ["A1", "A1"]
    assert result.report.skipped == {"title": 2, "blank": 2, "repeated_header": 1}


def test_a_count_of_the_rows_is_a_totals_row(read):
    assert read(f"{HEADER}{ROWS}Qtde. de pedidos;;2\n", COLUMNS).report.skipped == {"totals": 1}


def test_a_title_may_carry_its_page_s_number(read):
    pages = [f"ACME Ltda;;Pág. {number}\n{HEADER}{ROWS}" for number in (1, 2)]
    assert ids(read("".join(pages), COLUMNS)) == ["A1", "A2"] * 2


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
    assert "a heading" in refusal(f"{HEADER}Cliente: ACME;;\n{ROWS}", COLUMNS)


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


def test_a_delivery_window_is_not_read_as_an_offset(read, refusal):
    assert "span of hours" in refusal("at\n25/03/2026 10:00-11:00\n", "at timestamp")
    text = "at\n25/03/2026 10:00-03:00\n25/03/2026 01:00:00-12:00\n"
    assert read(text, "at timestamp").values == [datetime(2026, 3, 25, 13, tzinfo=UTC)] * 2


@pytest.mark.parametrize("error", ["#DESPEJAR!", "#ERROR!"])
def test_the_errors_of_newer_spreadsheets_are_not_text(refusal, error):
    assert "a spreadsheet's error" in refusal(f"id;note\nA1;{error}\n", "note text")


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
        "Nº do pedido;Situação;Data da venda;Valor dos produtos (R$);Frete (R$);Valor total"
        ";Cliente;Código do cliente",
        "001;Aprovado;2026-03-09 10:00;100,00;10,00;110,00;Ana;C7",
    )
    workspace.run("bronze.orders").good()
    assert workspace.rows("select order_id, amount, freight, customer_id from bronze.orders") == [
        ("001", 100, 10, "C7")
    ]
