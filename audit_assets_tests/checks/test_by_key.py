"""A `by_key` rule reads only the touched keys, and gives the verdict that the whole table would."""

import random
from contextlib import contextmanager
from datetime import date, timedelta

import pytest

from audit_assets.engines.duckdb.engine import DuckDBEngine
from audit_assets.engines.opening import open_engine
from audit_assets.errors import DeclarationError
from audit_assets.outcomes import Status
from audit_assets.pipeline import recovery
from audit_assets.pipeline.by_key import slices, stamps
from audit_assets.sql.key_locality import keeps_column_apart
from audit_assets.sql.quoting import relation
from audit_assets.state.ledger import read_ledger
from audit_assets_tests.engines.shared_shop import ask
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

ON_POSTGRES_TOO = pytest.mark.contract("postgres")

COPY = """
    {%% call affected_keys() %%}
        select sale_id from {{ touched(ref('latest_sales')) }} as moved where %s
    {%% endcall %%}
    select sale_id, store, case store when 'over' then total + 1 when 'under' then total - 1
        else total end as total
    from {{ ref('latest_sales') }} as sales where {{ is_affected('sale_id') }}
"""


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    """Tiny tables take the shortcut. DuckDB counts no writes, so a hash of the rows stands in."""
    monkeypatch.setattr(stamps, "FEWEST_ROWS", 0)
    monkeypatch.setattr(slices, "LARGEST_SHARE", 100)
    monkeypatch.setattr(DuckDBEngine, "has_write_stamps", True)
    monkeypatch.setattr(
        DuckDBEngine, "write_stamp", lambda e, table: e.kind(table) and e.digest(relation(table))
    )


@contextmanager
def carefully():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stamps, "FEWEST_ROWS", 10**9)
        yield


def open_shop(workspace, *rows, follows="true", measure="sum(total)", **options):
    """A copy of the sales that gets the stores `over` and `under` wrong."""
    declare_sales(workspace)
    declare_latest_sales(workspace)
    test = {"name": "agrees", "to": "ref('latest_sales')", "by_key": "sale_id", **options}
    declare_model(
        workspace,
        "gold.copy",
        COPY % follows,
        tests=[{"reconciles": {**test, "measures": {"money": measure}}}],
        materialized="incremental",
        unique_key="sale_id",
    )
    load(workspace, 2, sale("a"), sale("b"), sale("c"), *rows).good()


def load(workspace, day, *rows):
    land_sales(workspace, day, *rows)
    return workspace.run()


def shortcuts(workspace, table="gold.copy", rule="agrees"):
    return read_ledger(workspace.data, workspace.project).state(table).findings[rule].shortcuts


def totals(outcomes):
    assert outcomes.failed["gold.copy"] == "blocked"
    (row,) = outcomes.result("gold.copy", "agrees").sample
    return row["this_table"], row["other_table"]


def write_as_another(workspace, statement):
    if workspace.target:
        ask(workspace.target, f"{statement}; select pg_stat_force_next_flush()")
    else:
        with open_engine(workspace.data, workspace.project) as engine:
            engine.local.execute(statement)


@pytest.mark.contract
def test_a_good_day_takes_the_shortcut_and_a_bad_one_shows_the_whole_totals(workspace):
    open_shop(workspace)
    load(workspace, 3, sale("a", 3, "15.00")).good()
    assert shortcuts(workspace) == 1
    assert totals(load(workspace, 4, sale("b", 4, store="over"))) == ("36.00", "35.00")


def test_a_key_that_the_model_failed_to_rebuild_is_compared_too(workspace):
    open_shop(workspace, follows="sale_id <> 'b'")
    assert totals(load(workspace, 3, sale("b", 3, "12.00"), sale("d", 3))) == ("40.00", "42.00")


@ON_POSTGRES_TOO
def test_an_error_that_another_was_hiding_is_found_when_that_one_is_mended(workspace):
    open_shop(workspace, sale("x", store="over"), sale("y", store="under"))
    assert totals(load(workspace, 3, sale("x", 3))) == ("49.00", "50.00")


@ON_POSTGRES_TOO
def test_a_model_that_missed_a_run_is_compared_on_both_days(workspace):
    open_shop(workspace, follows="sale_id <> 'b'")
    for day, row in ((3, sale("a", 3, "11.00")), (5, sale("b", 5, "12.00"))):
        land_sales(workspace, day, row)
        workspace.run("bronze.sales", "silver.latest_sales").good()
        outcomes = load(workspace, day + 1, sale("a", day + 1, "20.00"))
        assert shortcuts(workspace) == 1
    assert totals(outcomes) == ("40.00", "42.00")


@ON_POSTGRES_TOO
@pytest.mark.parametrize("table", ["gold.copy", "silver.latest_sales"])
@pytest.mark.parametrize("noticed_before", [False, True])
def test_another_programs_write_is_found_by_the_next_audit(workspace, table, noticed_before):
    open_shop(workspace)
    write_as_another(workspace, f"update {table} set total = 0 where sale_id = 'a'")
    if noticed_before:
        workspace.run().good()
    assert sorted(totals(load(workspace, 3, sale("d", 3)))) == ["30.00", "40.00"]


@ON_POSTGRES_TOO
def test_another_programs_change_of_a_column_is_found_too(workspace):
    open_shop(workspace)
    alter = "alter table gold.copy"
    write_as_another(workspace, f"{alter} drop total; {alter} add total numeric(13,2)")
    assert totals(load(workspace, 3, sale("d", 3))) == ("10.00", "40.00")


@pytest.mark.parametrize(
    ("select", "is_apart"),
    [
        ("select k from t group by k having count(*) > 1", True),
        ("select t.K as k from t except select k from u", True),
        ("select a from t where a < 0 union all select b from u union select 1", True),
        ("select upper(k) as k from t group by upper(k) having count(*) > 1", False),
        ("select k from (select a as k from t) as s group by k", False),
        ("select k from (select a from t) as s (k) group by k", False),
        ("select k from (select * replace (a as k) from t) as s group by k", False),
        ("select k as a from t qualify count(*) over (partition by a) > 1", False),
        ("select a from t where b < 0 intersect select a from t where b > 9", False),
        ("select k from t except select a from u", False),
        ("select k from (select k from t union all select a from u) as s group by k", False),
        ("with s as (select a as k from t) select k from s group by k union select 1", False),
    ],
)
def test_a_check_is_proved_only_on_the_tables_own_column(select, is_apart):
    assert keeps_column_apart(select, "k", ["t", "u"]) is is_apart


@ON_POSTGRES_TOO
def test_a_plan_foresees_both_verdicts_and_leaves_the_shortcut_open(workspace):
    open_shop(workspace)
    for store, status in (("over", Status.BLOCKED), ("north", Status.PUBLISHED)):
        land_sales(workspace, 3, sale("a", 3, "15.00", store))
        assert workspace.plan().outcomes["gold.copy"].status is status
    workspace.run().good()
    assert shortcuts(workspace) == 1


def test_every_seventh_audit_is_whole(workspace):
    open_shop(workspace)
    seen = []
    for day in range(3, 11):
        load(workspace, day, sale(f"n{day}", day)).good()
        seen.append(shortcuts(workspace))
    assert seen == [1, 2, 3, 4, 5, 6, 0, 1]


@pytest.mark.parametrize(
    "options",
    [{"measure": "max(total)"}, {"by_key": "sold_at"}, {"by_key": "store"}],
    ids=["no sum", "no such column", "a null key"],
)
def test_what_cannot_be_proved_by_key_is_audited_whole(workspace, options):
    open_shop(workspace, **options)
    load(workspace, 3, sale("d", 3, store="")).good()
    assert shortcuts(workspace) == 0


def test_small_tables_and_large_changes_are_audited_whole(workspace, monkeypatch):
    open_shop(workspace)
    monkeypatch.setattr(slices, "LARGEST_SHARE", 0.25)
    load(workspace, 3, sale("d", 3)).good()
    assert shortcuts(workspace) == 0
    monkeypatch.undo()
    load(workspace, 4, sale("e", 4)).good()
    assert shortcuts(workspace) == 0


def test_a_row_that_leaves_its_key_has_that_key_checked(workspace):
    workspace.write(
        "checks/has_two.sql",
        "{{ config(table='latest_sales', by_key='store') }} "
        "select store from {{ this }} as sales group by store having count(*) = 1",
    )
    open_shop(workspace, sale("x", store="south"), sale("y", store="south"))
    load(workspace, 3, sale("d", 3)).good()
    assert shortcuts(workspace, "silver.latest_sales", "has_two") == 1
    outcomes = load(workspace, 4, sale("x", 4))
    assert outcomes.result("silver.latest_sales", "has_two").sample == ({"store": "south"},)


@pytest.mark.parametrize(("groups", "taken"), [("sale_id", 1), ("store", 0)])
def test_a_check_on_a_source_sees_old_rows_with_new(workspace, groups, taken):
    workspace.write(
        "checks/one_price.sql",
        f"{{{{ config(table='bronze.sales', by_key='sale_id') }}}} select {groups} "
        f"from {{{{ this }}}} as sales group by {groups} having min(total) <> max(total)",
    )
    open_shop(workspace)
    load(workspace, 3, sale("a", 3)).good()
    assert shortcuts(workspace, "bronze.sales", "one_price") == taken
    assert load(workspace, 4, sale("b", 4, "9.00")).failed["bronze.sales"] == "blocked"


def test_by_key_is_refused_where_it_would_mean_nothing(workspace):
    with pytest.raises(DeclarationError, match="by_key cannot be used with where"):
        open_shop(workspace, where="total > 0")
    check = (
        "{{ config(table='bronze.sales', by_key='store', new_files_only=true) }} from {{ this }}"
    )
    workspace.write("checks/odd.sql", check)
    with pytest.raises(DeclarationError, match="needs no by_key"):
        workspace.run()


def write_day(chance, number, day):
    """New orders, news of old ones, and on some days a line that a check must warn of."""
    orders = ["order_id,status,purchased_at,delivered_at,amount"]
    items = ["order_id,order_item_id,price,freight_value"]
    payments = ["order_id,payment_sequential,payment_value"]
    for n in range(4):
        orders.append(f"{number}-{n},created,{day} 10:00:00,,{10 + n}")
        items += [f"{number}-{n},1,{chance.randint(5, 9)},1"] * (n % 2)
        payments.append(f"{chance.randint(0, number)}-{n},{number + 1},{chance.randint(5, 9)}")
    for n in range(2 if number else 0):
        age = chance.randint(1, number)
        bought = f"{day - timedelta(age + n)} 10:00:00"
        orders.append(f"{number - age}-{n},delivered,{bought},{day} 12:00:00,{10 + n}")
    if number in (3, 4):
        amount = "" if number == 3 else "12"
        orders.append(f"0-2,delivered,{day - timedelta(number)} 10:00:00,{day} 12:00:00,{amount}")
    if number == 6:
        orders.append(f"0-2,canceled,{day - timedelta(number)} 10:00:00,,12")
    return {"orders": orders, "order_items": items, "payments": payments}


@ON_POSTGRES_TOO
@pytest.mark.slow
def test_the_delivery_audit_has_the_same_rows_and_verdicts_either_way(new_workspace):
    fast, careful, chance = new_workspace(), new_workspace(), random.Random(1)
    tables = [model.key for model in fast.project.models]
    shortened, warned = set(), set()

    def run(workspace, number, day, files):
        for name, lines in files.items():
            workspace.land(f"{name}/{name}_{day}.csv", *lines)
        if number == 7:
            with workspace.opened() as opened:
                recovery.retract(opened, [f"orders_{day - timedelta(1)}.csv"], "A wrong file.")
        outcomes = workspace.run(as_of=day).good()
        results = [
            (key, r.rule, r.verdict, r.message, r.sample)
            for key, outcome in outcomes.items()
            for r in outcome.results
            if r.check != "fresh" and key != "release.current"
        ]
        return results, workspace.contents(*tables)

    for number in range(9):
        day = date(2026, 3, 1) + timedelta(number)
        files = write_day(chance, number, day)
        with carefully():
            expected = run(careful, number, day, files)
        assert run(fast, number, day, files) == expected
        for key, state in read_ledger(fast.data, fast.project).states.items():
            shortened |= {(key, name) for name, found in state.findings.items() if found.shortcuts}
            warned |= {name for name, found in state.findings.items() if found.failures}
    declared = fast.project.tables.values()
    assert shortened == {(t.key, rule.name) for t in declared for rule in t.rules if rule.by_key}
    assert {"latest_files_are_used", "orders_keep_their_amount"} <= warned
