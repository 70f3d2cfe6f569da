"""A source's `layouts` read other systems' exports, and a refusal suggests one."""

import json

import pytest
import yaml

from audit_assets.errors import UsageError
from audit_assets_tests.sales import HEADER, declare_sales, land_sales, sale

SALES = "bronze.sales"
TILL = {"when": ["Till"], "headings": {"sale_id": "Name", "total": ["Net", "Gross"]}}
WHEN = "2026-03-01 10:00:00"


def loaded(workspace):
    workspace.run().good()
    return workspace.rows(f"select sale_id, total from {SALES} order by sale_id")


def test_a_layout_reads_only_files_that_have_its_marks_and_lack_a_required_column(workspace):
    declare_sales(workspace, layouts={"till": TILL})
    workspace.land("sales/a.csv", f"{HEADER},Name,Net,Till", f"{sale('a')},Ana,n/a,1")
    workspace.land(
        "sales/b.csv", "Report", "GROSS;net;Name;sold_at;store;Till", f"9;7;b;{WHEN};x;1"
    )
    record = {"name": "c", "gross": 9, "sold_at": WHEN, "store": "x", "till": 1}
    workspace.land("sales/c.jsonl", json.dumps(record))
    assert loaded(workspace) == [("a", 10), ("b", 7), ("c", 9)]
    workspace.land("sales/d.csv", "Net,Name,sold_at,store", f"7,Ana,{WHEN},x")
    assert "no column sale_id" in workspace.run()[SALES].message


@pytest.mark.parametrize(
    ("headings", "blocks"),
    [(["Net", "Paid"], False), (["Gross"], True), (["Gross", "Net"], True), (["Paid"], True)],
)
def test_an_edit_of_a_layout_blocks_if_it_could_change_loaded_rows(workspace, headings, blocks):
    def declare(total):
        declare_sales(workspace, layouts={"till": {"headings": {"total": total}}})

    declare(["Net"])
    workspace.land("sales/a.csv", "Net,Gross,sale_id,sold_at,store", f"7,9,a,{WHEN},x")
    land_sales(workspace, 1, sale("b"))
    workspace.run().good()
    declare(headings)
    message = workspace.run()[SALES].message
    assert ("changes the meaning of a.csv (batch 2), loaded" in message) == blocks


def test_a_refusal_suggests_a_layout_that_loads_the_file(workspace):
    declare_sales(workspace)
    workspace.land("sales/a.csv", 'SaleID Ref,sold_at,Store: name,"Total ""net"""', f"a,{WHEN},x,7")
    pasted = workspace.run()[SALES].message.partition("models/bronze/sales.yml: ")[2]
    declare_sales(workspace, **yaml.safe_load(pasted))
    assert loaded(workspace) == [("a", 7)]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"headings": {"totl": "Net"}}, 'no column of bronze.sales. Did you mean "total"'),
        ({"headings": {"total": "Net", "store": "net"}}, "would fill both"),
        ({"when": ["Till"]}, 'needs "headings"'),
    ],
)
def test_a_mistake_in_a_layout_is_named_at_load(workspace, layout, message):
    declare_sales(workspace, layouts={"till": layout})
    with pytest.raises(UsageError, match=message):
        workspace.run()
