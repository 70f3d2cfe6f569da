"""A change that would read a loaded file otherwise blocks, in whatever way it was read."""

import pytest
import yaml

from audit_assets.outcomes import Status


def declare(workspace, columns, **settings):
    source = {"name": "orders", "config": {"format": settings}, "columns": columns}
    workspace.write("models/bronze/orders.yml", yaml.safe_dump({"sources": [source]}))


def text(name, *aliases):
    return {"name": name, "data_type": "text", "aliases": list(aliases)}


@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("Order,Order #,x", [text("id", "Order #")], [text("id", "Order")]),
        ("id,Estado,Estado", [text("id")], [text("id"), text("uf", "Estado (2)")]),
    ],
)
def test_an_alias_that_picks_a_heading_out_of_extra_blocks(workspace, header, before, after):
    declare(workspace, before)
    workspace.land("orders/a.csv", header, "1,2,3")
    workspace.run().good()
    declare(workspace, after)
    assert "its old values are in _extra" in workspace.run()["bronze.orders"].message


def test_another_decimal_mark_blocks_for_text_under_a_workbook_s_extension(workspace):
    columns = [text("id"), {"name": "total", "data_type": "integer"}]
    declare(workspace, columns, decimal=".")
    workspace.land("orders/a.xls", "id\ttotal", "1\t5", "2\t1000")
    workspace.run().good()
    declare(workspace, columns, decimal=",")
    assert workspace.run()["bronze.orders"].status is Status.BLOCKED
