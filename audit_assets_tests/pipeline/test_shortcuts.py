"""A table is patched or skipped only where that is proved to give the rows of a full build."""

from datetime import date
from decimal import Decimal

import pandas as pd
import pytest

from audit_assets.errors import DeclarationError
from audit_assets.outcomes import Status
from audit_assets.pipeline.recovery import retract
from audit_assets.project.templating.python_rowwise import WHOLE_FRAME_ATTRIBUTES
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

SALES = "{{ changes(source('sales')) }}"
MERGED = {"materialized": "incremental", "unique_key": "sale_id"}
BY_DAY = {
    "materialized": "incremental",
    "incremental_strategy": "delete+insert",
    "partition_by": "day",
}


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    return workspace


def deliver(shop, day, *rows):
    land_sales(shop, day, *rows)
    return shop.run().good()


def set_rate(shop, rate):
    (shop.root / "rate.csv").write_text(f"rate\n{rate}\n")
    with shop.opened() as run:
        run.engine.rows("create schema if not exists raw")
        run.engine.rows(f"create or replace table raw.fx as select {rate} as rate")


def withdraw(shop, file, **options):
    with shop.opened() as run:
        retract(run, [file], "It was sent by mistake.", **options)


WATERMARK = (
    "{% if is_incremental() %} where sold_at > (select max(sold_at) from {{ this }}) {% endif %}"
)


@pytest.mark.parametrize("rates", [", 'ROOT/rate.csv'", ", raw.fx", 'join "raw"."fx" on true'])
def test_every_kind_of_model_follows_what_it_reads_outside_the_project(shop, rates):
    select = "select sale_id, sold_at, total * rate as total from {} " + rates.replace(
        "ROOT", str(shop.root)
    )
    whole = select.format("{{ source('sales') }}")
    declare_model(shop, "gold.plain", whole, unique_key="sale_id")
    declare_model(shop, "gold.patched", select.format(SALES), **MERGED)
    declare_model(
        shop, "gold.filtered", f"{whole} {WATERMARK}", **MERGED, incremental_strategy="append"
    )
    set_rate(shop, 2)
    deliver(shop, 1, sale("a"))
    set_rate(shop, 3)
    outcomes = shop.run().good()
    for key in ("gold.plain", "gold.patched", "gold.filtered"):
        assert shop.value(f"select total from {key}") == 30
        assert "outside the project" in outcomes[key].message
    again = shop.run().good()["gold.plain"]
    assert (again.status, "outside the project" in again.message) == (Status.UNCHANGED, True)


def test_a_log_of_an_outside_table_gets_its_new_rows_and_keeps_its_old_ones(workspace):
    code = "select rate from raw.fx {% if is_incremental() %} except from {{ this }} {% endif %}"
    config = {
        "materialized": "incremental",
        "incremental_strategy": "append",
        "full_refresh": False,
    }
    declare_model(workspace, "gold.rates", code, unique_key="rate", **config)
    for rate in (2, 3, 3):
        set_rate(workspace, rate)
        workspace.run().good()
    assert workspace.rows("from gold.rates order by 1") == [(2,), (3,)]


def test_a_check_and_a_materialization_follow_what_they_read_outside_the_project(shop):
    shop.write(
        "materializations/converted.py",
        "def build(context):\n    return f'select sale_id, rate from {context.sql}, raw.fx'\n",
    )
    code = "select sale_id from {{ source('sales') }}"
    declare_model(shop, "gold.converted", code, materialized="converted", unique_key="sale_id")
    rule = {"expression": {"expression": '(select rate from (select 1), "raw"."fx") < 3'}}
    declare_model(shop, "gold.checked", code, tests=[rule], unique_key="sale_id")
    set_rate(shop, 2)
    deliver(shop, 1, sale("a"))
    set_rate(shop, 3)
    assert shop.run().failed == {"gold.checked": "blocked"}
    assert shop.value("select rate from gold.converted") == 3


@pytest.mark.contract("postgres")
def test_a_comment_makes_nothing_volatile(shop):
    code = "select sale_id -- age (years), now()\nfrom {}"
    declare_model(shop, "gold.plain", code.format("{{ source('sales') }}"), unique_key="sale_id")
    declare_model(shop, "gold.patched", code.format(SALES), **MERGED)
    deliver(shop, 1, sale("a"))
    assert shop.run()["gold.plain"].message == "nothing new"
    assert deliver(shop, 2, sale("b"))["gold.patched"].message == "merged: 1 in, 0 out"


def test_the_clock_stops_a_patch_unless_it_only_stamps_the_rows(shop):
    declare_model(shop, "gold.stamped", f"select sale_id, now() as seen from {SALES}", **MERGED)
    declare_model(
        shop, "gold.aged", f"select sale_id, now() - sold_at as age from {SALES}", **MERGED
    )
    deliver(shop, 1, sale("a"))
    outcomes = deliver(shop, 2, sale("b"))
    assert outcomes["gold.stamped"].message == "merged: 1 in, 0 out"
    assert outcomes["gold.aged"].message.startswith("recomputed: it uses now()")
    assert shop.value("select count(distinct age) from gold.aged") == 1


SHARES = {
    "cte_in_another_case": f"""
        with Recent as (select sale_id, total from {SALES} as s)
        select sale_id, total / (select sum(total) from recent) as share from Recent
    """,
    "subqueries_with_no_alias": f"""
        select sale_id, total / whole as share
        from (select sale_id, total from {SALES})
        cross join (select sum(total) as whole from {{{{ source('sales') }}}})
    """,
    "window_over_affected_keys": """
        {% call affected_keys() %} select sale_id from {{ touched(source('sales')) }} {% endcall %}
        select sale_id, total / sum(total) over () as share
        from {{ source('sales') }} where {{ is_affected('sale_id') }}
    """,
}


@pytest.mark.contract
def test_a_share_of_the_whole_is_computed_in_full(shop):
    for name, code in SHARES.items():
        declare_model(shop, f"gold.{name}", code, **MERGED)
    deliver(shop, 1, sale("a", total="10.00"))
    outcomes = deliver(shop, 2, sale("b", total="30.00"))
    for name in SHARES:
        assert shop.rows(f"select share from gold.{name} order by 1") == [(0.25,), (0.75,)]
        assert outcomes[f"gold.{name}"].message.startswith("recomputed: ")


@pytest.mark.parametrize(
    ("value", "is_patched"),
    [
        ("total * 2", True),
        ("total.map(lambda t: t / 2).where(sales.store.str[:1] == 'n', 0)", True),
        ("total / total.to_numpy().sum()", False),
        ("total - total.var(ddof=0)", False),
        ("total / total[0]", False),
        ("total.apply('cumsum')", False),
        ("[n for n, _ in zip(range(9), total)]", False),
    ],
)
def test_a_python_model_is_patched_only_if_all_that_it_does_is_known(shop, value, is_patched):
    code = f"""
        def model(dbt, session):
            sales = dbt.changes(dbt.source("sales"))
            total = sales["total"].astype(float)
            return sales[["sale_id"]].assign(value={value})
    """
    declare_model(shop, "gold.framed", code, suffix="py", **MERGED)
    deliver(shop, 1, sale("a", total="10.00"))
    message = deliver(shop, 2, sale("b", total="30.00"))["gold.framed"].message
    assert message.startswith("merged" if is_patched else "recomputed")
    patched = shop.contents("gold.framed")
    shop.run(full_refresh=True).good()
    assert shop.contents("gold.framed") == patched


def test_every_property_of_a_frame_is_known():
    kinds = (pd.DataFrame, pd.Series)
    properties = {n for k in kinds for n in dir(k) if n[0] != "_" and not callable(getattr(k, n))}
    assert properties - WHOLE_FRAME_ATTRIBUTES == {"columns", "loc", "name"}


def test_a_python_model_can_have_a_custom_materialization(shop):
    shop.write(
        "materializations/copy.py", "def build(context):\n    return f'from {context.sql}'\n"
    )
    code = "def model(dbt):\n    return dbt.source('sales')[['sale_id']]\n"
    declare_model(shop, "gold.copied", code, suffix="py", materialized="copy", unique_key="sale_id")
    assert deliver(shop, 1, sale("a"))["gold.copied"].rows == 1


@pytest.mark.contract
def test_a_row_with_no_day_is_there_once(shop):
    code = f"select sale_id, cast(sold_at as date) as day from {SALES} as s"
    declare_model(shop, "gold.days", code, no_grain="It is a log.", **BY_DAY)
    deliver(shop, 1, sale("a"), "b,,north,1.00")
    for day in (2, 3):
        outcome = deliver(shop, day, sale(day, day))["gold.days"]
    assert shop.value("select count(*) from gold.days where day is null") == 1
    assert (outcome.rows, outcome.message) == (4, "recomputed: some rows have no day")


def test_a_row_with_no_day_is_not_lost_to_affected_keys_nor_repeated_in_a_kept_past(shop):
    days = "select cast(sold_at as date) as day, count(*) as n from {{ source('sales') }}"
    keys = "select sold_at::date from {{ touched(source('sales')) }}"
    code = "{% call affected_keys() %}" + keys + "{% endcall %}" + days
    code += " where {{ is_affected('sold_at::date') }} group by 1"
    declare_model(shop, "gold.named", code, grain="day", **BY_DAY)
    config = {"no_grain": "It is a log.", "full_refresh": False, **BY_DAY}
    declare_model(shop, "gold.kept", f"{days} group by 1", **config)
    deliver(shop, 1, sale("a"))
    land_sales(shop, 2, "b,,north,1.00")
    outcomes = shop.run()
    assert outcomes.failed == {"gold.named": "blocked", "gold.kept": "blocked"}
    assert "some rows have no day" in outcomes["gold.kept"].message


MERGES = {
    "sql": f"select sale_id, total from {SALES} as s",
    "py": "def model(dbt):\n    return dbt.changes(dbt.source('sales'))[['sale_id', 'total']]\n",
}


@pytest.mark.contract
@pytest.mark.parametrize("language", MERGES)
def test_a_merge_that_is_rebuilt_lets_the_later_batch_win_as_it_did(shop, language):
    declare_model(shop, "silver.merged", MERGES[language], suffix=language, **MERGED)
    deliver(shop, 2, sale("a", total="1.00"))
    deliver(shop, 1, sale("a", total="2.00"))  # It is the later batch, though of an earlier day.
    deliver(shop, 3, sale("b"))
    withdraw(shop, "sales_2026-03-03.csv")
    shop.run().good()
    assert shop.rows("select * from silver.merged") == [("a", Decimal(2))]
    withdraw(shop, "sales_2026-03-02.csv", reload=True)
    shop.run(full_refresh=True).good()
    assert shop.rows("select * from silver.merged") == [("a", Decimal(2))]


def test_a_corrected_day_stays_corrected_when_its_table_is_rebuilt(shop):
    code = f"select cast(sold_at as date) as day, total from {SALES}"
    declare_model(shop, "gold.days", code, grain="day", **BY_DAY)
    for day in (1, 2):
        deliver(shop, day, sale("a", 1, total=f"{day}.00"))
    shop.run(full_refresh=True).good()
    assert shop.rows("select total from gold.days") == [(Decimal(2),)]


def test_a_rebuilt_merge_still_refuses_a_key_that_its_new_rows_repeat(shop):
    declare_model(shop, "silver.merged", MERGES["sql"], **MERGED)
    deliver(shop, 1, sale("a"))
    land_sales(shop, 2, sale("a", total="2.00"))
    land_sales(shop, 3, sale("a", total="3.00"))
    for full_refresh in (False, True):
        assert shop.run(full_refresh=full_refresh).failed == {"silver.merged": "blocked"}


@pytest.mark.parametrize(
    "relation",
    [
        "{{ source('sales') }}, silver . latest_sales",
        "{{ source('sales') }} as silver join silver.latest_sales using (sale_id)",
        '{{ source("sales") }} join "bronze"."sales" using (sale_id)',
        "warehouse.SILVER.latest_sales",
        "(pivot silver.latest_sales on store)",
    ],
)
def test_a_table_of_the_project_cannot_be_named_by_hand(shop, relation):
    declare_latest_sales(shop)
    declare_model(shop, "gold.named", f"select 1 as id from {relation}", unique_key="id")
    with pytest.raises(DeclarationError, match="directly"):
        shop.run(as_of=date(2026, 3, 1))
