"""Small cases of the faults that comparing with plain queries has shown."""

from datetime import date

import pytest

from audit_assets.monitoring.trust import assess_trust
from audit_assets.pipeline.recovery import retract
from audit_assets_tests.sales import declare_model, declare_sales, land_sales, sale

SALES = "{{ source('sales') }}"
BY_DAY = {
    "materialized": "incremental",
    "incremental_strategy": "delete+insert",
    "partition_by": "sold_on",
}
FIRST_DAY = {"first_day": date(2026, 3, 1), "last_day": date(2026, 3, 1)}
TOUCHED = """
    {% call affected_keys() %} select sale_id from {{ touched(source('sales')) }} {% endcall %}
"""
DAYS = f"select cast(sold_at as date) as sold_on, count(*) as n from {SALES} group by 1"


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    return workspace


def deliver(shop, day, *rows, **flags):
    land_sales(shop, day, *rows)
    return shop.run(**flags).good()


def list_warnings(shop, key):
    return assess_trust(shop.project, shop.data, shop.clock()).tables[key].warnings


def test_status_warns_while_changes_outside_the_rebuilt_days_wait(shop):
    declare_model(shop, "gold.days", DAYS, grain="sold_on", **BY_DAY)
    deliver(shop, 1, sale("a"))
    deliver(shop, 2, sale("b", 2), **FIRST_DAY)
    assert shop.value("select count(*) from gold.days") == 1
    assert ["--from and --to" in text for text in list_warnings(shop, "gold.days")] == [True]
    shop.run().good()
    assert list_warnings(shop, "gold.days") == ()


def test_rebuilding_some_days_leaves_no_retracted_row_on_the_others(shop):
    declare_model(shop, "gold.days", DAYS, grain="sold_on", **BY_DAY)
    deliver(shop, 1, sale("a"))
    deliver(shop, 2, sale("b", 2))
    with shop.opened() as run:
        retract(run, ["sales_2026-03-02.csv"], "It was sent by mistake.")
    shop.run(**FIRST_DAY).good()
    assert shop.rows("select sold_on from gold.days") == [(date(2026, 3, 1),)]


@pytest.mark.parametrize("extract", ["changes", "snapshot"])
def test_rebuilding_some_days_does_not_lose_a_row_that_moved_to_another(workspace, extract):
    declare_sales(workspace, extract=extract)
    code = f"select sale_id, cast(sold_at as date) as sold_on from {SALES}"
    if extract == "changes":
        code = f"select sale_id, max(cast(sold_at as date)) as sold_on from {SALES} group by 1"
    declare_model(workspace, "gold.moving", code, grain="sale_id", **BY_DAY)
    deliver(workspace, 1, sale("a"), sale("b"))
    deliver(workspace, 2, sale("a", 2), sale("b", hour=11), **FIRST_DAY)
    assert workspace.rows("select * from gold.moving order by 1") == [
        ("a", date(2026, 3, 2)),
        ("b", date(2026, 3, 1)),
    ]


def test_a_number_in_partition_by_is_a_constant_and_not_the_key(shop):
    code = f"""
        {TOUCHED}
        select sale_id, count(*) over (partition by 1) as n
        from {SALES} where {{{{ is_affected('sale_id') }}}}
    """
    declare_model(shop, "gold.counted", code, materialized="incremental", unique_key="sale_id")
    deliver(shop, 1, sale("a"))
    deliver(shop, 2, sale("b"))
    assert shop.rows("select n from gold.counted") == [(2,), (2,)]


@pytest.mark.parametrize("policy", ["fail", "ignore", "append_new_columns", "sync_all_columns"])
def test_a_column_whose_name_changes_only_in_case_is_the_same_column(shop, policy):
    declare_model(shop, "silver.named", f"select sale_id, store from {SALES}", grain="sale_id")
    config = {"materialized": "incremental", "unique_key": "sale_id", "on_schema_change": policy}
    declare_model(shop, "gold.copied", "select * from {{ changes(ref('named')) }}", **config)
    deliver(shop, 1, sale("a"))
    shop.edit("models/silver/named.sql", "store", "store as STORE")
    deliver(shop, 2, sale("b"))
    deliver(shop, 3, sale("c"))
    assert shop.rows("from gold.copied order by 1") == [(name, "north") for name in "abc"]


@pytest.mark.parametrize("items", ["s.sale_id", "s.*"])
def test_a_column_of_another_table_is_not_the_key_that_shares_its_name(shop, items):
    code = f"""
        {TOUCHED}
        select * from (
            select {items}, count(*) over (partition by first.sale_id) as n
            from {SALES} as s join (values ('north', 'a')) as first (store, sale_id) using (store)
        ) where {{{{ is_affected('sale_id') }}}}
    """
    config = {"materialized": "incremental", "unique_key": "sale_id"}
    declare_model(shop, "gold.counted", code, **config)
    declare_model(shop, "gold.local", code.replace("by first.", "by s."), **config)
    deliver(shop, 1, sale("a"))
    outcomes = deliver(shop, 2, sale("b"))
    assert shop.rows("select n from gold.counted") == [(2,), (2,)]
    assert outcomes["gold.local"].message.startswith("rebuilt affected keys")


def test_rebuilding_a_later_day_does_not_move_a_watermark_past_days_that_wait(shop):
    watermark = "where sold_at::date >= (select max(sold_on) from {{ this }})"
    code = DAYS.replace("group", f"{{% if is_incremental() %}} {watermark} {{% endif %}} group")
    declare_model(shop, "gold.days", code, grain="sold_on", **BY_DAY)
    deliver(shop, 1, sale("a"))
    deliver(shop, 3, sale("b", 2), sale("c", 3), first_day=date(2026, 3, 3))
    shop.run().good()
    assert shop.value("select count(*) from gold.days") == 3
