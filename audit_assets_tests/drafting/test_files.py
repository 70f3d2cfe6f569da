"""`add-source FILE`: the draft loads the file that it was made from, with the right values."""

import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import yaml
from openpyxl import Workbook

EXPORT = [
    ["Nº do Pedido", "Data da Venda", "CEP", "Valor Total", "Frete", "Qtd.", "Pago?", "Entrega"],
    ["1001", "02/03/2026 10:15", "01310100", "R$ 1.234,50", "12,00", "2", "Sim", "04/03/2026"],
    ["1002", "13/03/2026 18:40", "22041001", "R$ 80,00", "grátis", "1", "Não", "-"],
    ["1003", "14/03/2026 09:05", "30130010", "R$ 15,90", "7,50", "11", "Sim", "05/04/2026"],
]


@pytest.fixture
def draft(workspace):
    workspace.write("README.md", "A project with no table yet.")

    def add(name, content, *options):
        file = workspace.root / name
        if content is not None:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        result = workspace.invoke("add-source", file, "--name", "sales", *options)
        assert result.exit_code == 0, result.output
        (folder := workspace.data.landing / "sales").mkdir(parents=True)
        shutil.copy(file, folder)
        return (workspace.project_dir / "models/bronze/sales.yml").read_text(encoding="utf-8")

    return add


def list_types(text):
    return {c["name"]: c["data_type"] for c in yaml.safe_load(text)["sources"][0]["columns"]}


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(";", "cp1252"), ("\t", "utf-16"), ("|", "utf-8")]
)
def test_a_brazilian_report_with_a_title_and_totals(workspace, draft, delimiter, encoding):
    totals = ["Total", "", "", "R$ 1.330,40", "19,50", "14", "", ""]
    lines = ["Vendas, por pedido, em março", "", *map(delimiter.join, [*EXPORT, totals])]
    text = draft("vendas.csv", "\r\n".join(lines).encode(encoding))
    assert list_types(text) == {
        "no_do_pedido": "text",
        "data_da_venda": "timestamp",
        "cep": "text",
        "valor_total": "decimal(18,2)",
        "frete": "decimal(18,2)",
        "qtd": "integer",
        "pago": "boolean",
        "entrega": "date",
    }
    assert "event_time: [data_da_venda]" in text
    assert 'QUESTION: Is it right to take "grátis" for null?' in text
    assert "[not_null, unique]" in text
    workspace.run().good()
    assert workspace.rows(
        "select cep, valor_total, frete, entrega from bronze.sales order by 1"
    ) == [
        ("01310100", Decimal("1234.50"), Decimal(12), date(2026, 3, 4)),
        ("22041001", Decimal(80), None, None),
        ("30130010", Decimal("15.90"), Decimal("7.5"), date(2026, 4, 5)),
    ]


def test_what_the_values_leave_open_is_asked_and_not_guessed(workspace, draft):
    text = draft("a.csv", "id;day;price\n1;01/02/2026;1.234\n2;03/04/2026;2.500\n")
    assert list_types(text) == {"id": "text", "day": "date", "price": "decimal(18,3)"}
    assert "format.date_order" in text and "format.decimal" in text
    assert workspace.run().failed == {"bronze.sales": "blocked"}


def test_what_one_column_leaves_open_is_settled_by_the_others(workspace, draft):
    text = draft("a.csv", "units;price;weight\n1.100;9,90;1,5E+03\n2;1.234,00;2,0E+00\n")
    assert list_types(text) == {"units": "integer", "price": "decimal(18,2)", "weight": "double"}
    workspace.run().good()
    assert workspace.rows("select sum(units), sum(weight) from bronze.sales") == [(1102, 1502)]


def test_one_odd_value_far_down_the_file_counts(workspace, draft):
    rows = [f"{n},{n % 7},{n}.5,2026-01-{n % 28 + 1:02}" for n in range(20_000)]
    rows[19_000] = "19000,3 boxes,0.125,2026-02-30"
    text = draft("a.csv", "\n".join(["id,quantity,price,sold_on", *rows]))
    assert list_types(text) == {
        "id": "text",
        "quantity": "text",
        "price": "decimal(18,3)",
        "sold_on": "text",
    }
    assert '"3 boxes"' in text and '"2026-02-30"' in text
    assert workspace.run().good()["bronze.sales"].rows == 20_000


def test_nested_json_gets_a_path_and_dotted_aliases(workspace, draft):
    orders = [
        {
            "id": 1,
            "createdAt": 1772460000,
            "total": 1.234,
            "customer": {"zip": "01310"},
            "items": [{"sku": "a"}],
        },
        {"id": 2, "createdAt": 1772460060, "total": 20, "customer": None, "note": "gift"},
    ]
    text = draft("a.json", json.dumps({"page": 1, "data": {"orders": orders}}))
    assert "records: data.orders" in text and '"items" is a list of records' in text
    workspace.run().good()
    assert workspace.rows(
        "select id, created_at, total, customer_zip, note from bronze.sales order by 1"
    ) == [
        ("1", datetime(2026, 3, 2, 14, tzinfo=UTC), Decimal("1.234"), "01310", None),
        ("2", datetime(2026, 3, 2, 14, 1, tzinfo=UTC), Decimal(20), None, "gift"),
    ]


def test_a_workbook_with_two_sheets_is_refused_until_one_is_named(workspace, draft):
    book = Workbook()
    for sheet in (book.active, book.create_sheet("Abril")):
        sheet.append(["Pedido", "Data", "Total"])
        sheet.append([7, datetime(2026, 4, 1, 9, 30), 1.234])
    book.save(workspace.root / "a.xlsx")
    refused = workspace.invoke("add-source", workspace.root / "a.xlsx")
    assert (refused.exit_code, "format.sheet" in refused.output) == (1, True)
    assert not list(workspace.project_dir.rglob("a.yml"))
    draft("a.xlsx", None, "--format", "{sheet: Abril}")
    workspace.run().good()
    assert workspace.rows("select pedido, data, total from bronze.sales") == [
        ("7", datetime(2026, 4, 1, 9, 30, tzinfo=UTC), Decimal("1.234"))
    ]


def test_any_heading_becomes_a_name_and_stays_text(workspace, draft):
    headings = ["no", "Estado", "Estado", "_id", "2026", "{{ x }}: #1", "価格", "a'b\\c", "null"]
    draft("a.csv", f"{','.join(headings)}\n{','.join('abcdefghi')}\n")
    workspace.run().good()
    assert workspace.rows("select * from bronze.sales")[0][:9] == tuple("abcdefghi")


def test_a_file_with_no_header_loses_no_row(workspace, draft):
    assert "What are its columns called?" in draft("a.csv", "a1,2026-03-01,5\na2,2026-03-02,6\n")
    assert workspace.run().good()["bronze.sales"].rows == 2


def test_a_project_with_no_freshness_rule_gets_one_and_nothing_is_overwritten(workspace, draft):
    workspace.write("audit_project.yml", "name: shop")
    text = draft("a.csv", "id\n1\n")
    assert "freshness" in text and workspace.invoke("validate").exit_code == 0
    again = workspace.invoke("add-source", workspace.root / "a.csv", "--name", "Sales")
    assert (again.exit_code, "declared already" in again.output) == (2, True)


def test_the_built_in_project_is_not_written_to(workspace):
    result = workspace.invoke("add-source", workspace.land("a.csv", "id", "1"))
    assert (result.exit_code, "init . --empty" in result.output) == (2, True)
