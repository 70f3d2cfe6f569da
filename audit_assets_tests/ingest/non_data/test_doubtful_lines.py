"""A line that might be data is never dropped, and one that might not be is never loaded."""

from decimal import Decimal

import pytest

from audit_assets.project.model.rules import Threshold
from audit_assets_tests.ingest.formats.test_formats import workbook

COLUMNS = "k text, note text, n integer"
IDS = "k;note;n\nA1;x;1\nA2;y;2\n"
NAMES = "k;note;n\nAna;x;1\nBia;y;2\n"
TABLES = {"ids": IDS, "names": NAMES}


@pytest.mark.parametrize(
    ("table", "last"),
    [
        ("ids", "Pedido sem número;;"),
        ("ids", "Pedido sem número;Natal"),
        ("ids", "# 1003 ab;;"),
        ("ids", ";Nota: entregar cedo;"),
        ("names", "Boleto emitido em atraso;;"),
        ("names", "10 linhas de costura;;"),
        ("names", "Filtro:;óleo;"),
        ("names", "Confidencial;;"),
    ],
)
def test_a_last_line_that_could_be_a_note_or_a_row_is_a_bad_row(read, refusal, table, last):
    text = f"{TABLES[table]}{last}\n"
    assert f'line 4: "{last}" might be a note or data' in refusal(text, COLUMNS)
    result = read(text, COLUMNS, max_rejected=Threshold(Decimal(5)))
    assert (len(result.rows), len(result.set_aside), result.report.skipped) == (2, 1, {})


@pytest.mark.parametrize(
    ("table", "ending"),
    [
        ("ids", ";;\nValores sujeitos a revisão;;"),
        ("ids", "Total;;3\nValores sujeitos a revisão;;"),
        ("ids", "Valores sujeitos a revisão.;;"),
        ("ids", "Valores sujeitos a revisão"),
        ("ids", "Fonte: ERP;;"),
        ("ids", "Gerado em;25/03/2026;"),
        ("ids", "Gerado em 25/03/2026;Usuário: ana;"),
        ("names", "\nFonte: ERP;;"),
        ("names", "Fonte: ERP"),
        ("names", "Relatório gerado em 25/03/2026;;"),
        ("names", "2 registros;;"),
    ],
)
def test_a_note_that_cannot_be_a_row_is_a_footer(read, table, ending):
    result = read(f"{TABLES[table]}{ending}\n", COLUMNS)
    assert (len(result.rows), result.report.skipped["footer"]) == (2, 1)


def test_a_blank_line_sets_nothing_apart_where_every_row_has_one(refusal):
    text = (IDS + "Pedido sem número;;\n").replace("\n", "\r\r\n")
    assert "might be a note or data" in refusal(text, COLUMNS)


def test_a_sheet_s_note_needs_a_blank_row_too(read, refusal):
    rows, last = [["k", "note", "n"], ["A1", "x", 1], ["A2", "y", 2]], ["Venda no balcão"]
    assert "might be a note or data" in refusal(workbook(*rows, last), COLUMNS, "a.xlsx")
    assert len(read(workbook(*rows, [], last), COLUMNS, "a.xlsx").rows) == 2


def test_a_sum_with_words_beside_it_does_not_become_an_order(read, refusal):
    assert "might be a subtotal or data" in refusal(IDS + "Total;Todos;3\n", COLUMNS)
    assert read(IDS + "Total;2 pedidos;3\n", COLUMNS).report.skipped == {"totals": 1}


def test_a_sum_with_a_word_in_every_column_does_not_become_an_order(read, refusal):
    columns = "k text, store text, city text, n integer"
    rows = "k;store;city;n\nA1;north;Natal;1\nA2;south;Recife;2\n"
    assert "might be a subtotal or data" in refusal(rows + "Total;Todos;Todas;3\n", columns)
    carriers = "k;store;city;n\nCorreios;north;Natal;1\nJadlog;x;y;2\nTotal;south;Recife;3\n"
    assert len(read(carriers, columns).rows) == 3


def test_a_footer_under_one_column_of_ids_is_not_an_id(read):
    assert read("k\nA1\nA2\nGerado em 25/03/2026\n", "k text").values == ["A1", "A2"]
    assert read("k\nAna\nTotal\n", "k text").values == ["Ana", "Total"]


def test_a_sparse_row_above_the_header_is_not_a_title(read, refusal):
    assert 'line 1: "A0;Natal" stands above' in refusal("A0;Natal;\n" + IDS, COLUMNS)
    assert read("REL001;Vendas;\n" + IDS, COLUMNS).report.skipped == {"title": 1}
