"""A seed's file gives the same rows however it was saved, and loses nothing to a guess."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from audit_assets.errors import FileRefusedError, Origin
from audit_assets.ingest.seeds import load_seed
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Column, Seed

CLEAN = "city,postcode,fee,since\nSão Paulo,01310,0.10,2026-03-01\nRio,20040,12.5,\n"
ROWS = [
    ("São Paulo", "01310", Decimal("0.10"), date(2026, 3, 1)),
    ("Rio", "20040", Decimal("12.50"), None),
]


def read(content, *columns):
    seed = Seed(
        layer="seeds",
        name="s",
        origin=Origin("seeds/s.csv"),
        path=Path("seeds/s.csv"),
        code="",
        content=content if isinstance(content, bytes) else content.encode(),
        columns=tuple(map(Column, columns)),
        format=Format(null_values=("null",)),
    )
    with duckdb.connect() as connection:
        return connection.execute(load_seed(connection, seed, "UTC", "t").select).fetchall()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",,\n"),
    ],
    ids=["clean", "BOM", "semicolons", "tabs", "empty rows", "empty columns"],
)
def test_a_file_as_people_save_it_gives_the_rows_of_a_clean_one(content):
    assert read(content) == ROWS


def test_a_row_that_is_named_like_a_total_is_kept_at_the_top():
    assert read("brand,id\nTotal,3\nShell,1\nBP,2\n") == [("Total", 3), ("Shell", 1), ("BP", 2)]


def test_a_title_is_passed_over_if_a_declared_column_finds_the_header():
    assert read("Fees by city\n\n" + CLEAN, "city") == ROWS


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "-20"], [1, -20]),
        (["007", "12"], ["007", "12"]),
        (["01310-100", "20040-020"], ["01310-100", "20040-020"]),
        (["01.5", "A", "B"], ["01.5", "A", "B"]),
        (["+5511999", "12"], ["+5511999", "12"]),
        (["1" * 25, "2"], ["1" * 25, "2"]),
        (["12345678901234567.891", "1"], [Decimal("12345678901234567.891"), 1]),
        (["TRUE", "false"], [True, False]),
        (["NO", "NA", "N/A", "null"], ["NO", "NA", "N/A", None]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["Total", "Subtotal", "#1"], ["Total", "Subtotal", "#1"]),
    ],
)
def test_an_undeclared_column_gets_a_type_only_if_it_loses_nothing(texts, values):
    rows = read('"The ""value""",n\n' + "".join(f"{text},x\n" for text in texts))
    assert [value for value, _ in rows] == values


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a,b\nx,01/02/2026\n", "line 2, column b.*column_types"),
        ("a,b\nx,$5\n", "column_types"),
        ("a,b\nx,0.5\ny,n/a\n", 'line 3, column b: "n/a"'),
        ("a,b\nx,1\ny,2\nz,about 3\n", 'line 4, column b: "about 3"'),
        ("a,b\nx,1.1\ny,1.10\n", "column_types"),
        ("a;b\nx;1.234\n", "format.decimal.* on seed s"),
        ("Fees\na;b\nx;1\n", "names one column"),
        ("Fees,,\na,b,c\nx,1,2\n", "has values and no name"),
        ("a,A\nx,y\n", "is taken"),
        ("a,a\nx,y\n", "both claim"),
        ("", "it is empty"),
        ("brand,id\nShell,1\nBP,2\nTotal,3\n\n", 'line 4: "Total,3" looks like a total'),
        ("code,n\nA1,1\nA2,2\n\nSource: IBGE,\n", "line 5: .* might be a row"),
    ],
)
def test_a_file_that_could_be_read_two_ways_is_refused_with_the_cause(content, said):
    with pytest.raises(FileRefusedError, match=said):
        read(content)
