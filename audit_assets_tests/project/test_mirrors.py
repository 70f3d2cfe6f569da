"""A template can ask whether a source shows exactly its database's current rows."""

from datetime import date

import duckdb
import pytest

from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.templating.templates import render_model

PULLED = {
    "nothing": ("", [("1", "2")]),
    "a snapshot": (", from: {database: 'sqlite:///erp.db', table: items}", [("1", "2")]),
    "a mirror": (
        ", from: {database: 'sqlite:///erp.db', table: items, cursor: changed_at, "
        "key: [order_id, order_item_id]}",
        [("1", "1"), ("1", "2")],
    ),
}
ITEMS = """(
    select '1' as order_id, item as order_item_id, null as product_id, null as seller_id,
        5 as price, 0 as freight, date '2026-03-01' as _batch_day, item as _file, pull as _batch_id
    from (values ('1', 1), ('2', 2)) as pulled (item, pull)
)"""


@pytest.mark.parametrize(("feed", "kept"), PULLED.values(), ids=PULLED)
def test_only_a_mirror_keeps_the_items_that_the_last_batch_omits(workspace, feed, kept):
    workspace.copy_delivery_audit()
    before = workspace.project.tables["silver.order_items"].code_version
    workspace.edit("models/bronze/order_items.yml", "{optional: true}", f"{{optional: true{feed}}}")
    cursor = "\n    columns:\n      - {name: changed_at, data_type: timestamp}\n"
    workspace.edit("models/bronze/order_items.yml", "\n    columns:\n", cursor)
    project, bindings = workspace.project, Bindings(relation=lambda key: ITEMS)
    model = project.tables["silver.order_items"]
    sql = render_model(project, model, Invocation(date(2026, 3, 1)), bindings).sql
    assert sorted(row[:2] for row in duckdb.connect().execute(sql).fetchall()) == kept
    assert (model.code_version != before) == (len(kept) == 2)
