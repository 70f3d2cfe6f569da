"""Each rule on passing, failing, null and empty input, through the real gate."""

import random

import pytest

from audit_assets.outcomes import Status, Verdict
from audit_assets.pipeline import recovery
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

NUMBERS = "select * from (values {rows}) as t (id, n, word) where {where}"
GOOD = "(1, 5, 'a'), (2, 6, 'b')"
BAD = "(1, 5, 'a'), (2, null, null), (3, -1, 'it''s'), (4, -1, 'a')"


def declare_numbers(workspace, rows, where="true", tests=(), **config):
    declare_model(workspace, "silver.parents", "select 5 as n union all select 6", unique_key="n")
    columns = [
        {
            "name": "n",
            "data_tests": [
                {"not_null": {"name": "present"}},
                {"accepted_range": {"name": "positive", "min_value": 0, "inclusive": False}},
                {"accepted_range": {"name": "or_null", "min_value": 0, "allow_null": True}},
                {"relationships": {"name": "known", "to": "ref('parents')", "field": "n"}},
            ],
        },
        {
            "name": "word",
            "data_tests": [
                {"accepted_values": {"name": "listed", "values": ["a", "b"]}},
                {"accepted_values": {"name": "quoted", "values": ["a", "b", "it's"]}},
                {"unique": {"name": "once"}},
            ],
        },
    ]
    tests = [
        {"expression": {"name": "above", "expression": "n > 0"}},
        {"expression": {"name": "above_or_null", "expression": "n > 0", "allow_null": True}},
        {"expression": {"name": "some", "expression": "n > 0", "where": "id >= 4"}},
        {"reconciles": {"name": "adds_up", "to": "ref('parents')", "measures": {"n": "sum(n)"}}},
        *tests,
    ]
    code = NUMBERS.format(rows=rows, where=where)
    config = {"unique_key": "id", **config}
    declare_model(workspace, "gold.numbers", code, columns=columns, tests=tests, **config)
    workspace.write("checks/no_negatives.sql", "select id from {{ ref('numbers') }} where n < 0;")


def failures(outcome):
    return {result.rule: result.failures for result in outcome.results if result.failures}


@pytest.mark.contract
def test_every_rule_passes_good_rows_and_counts_bad_and_null_ones(workspace):
    declare_numbers(workspace, GOOD)
    assert failures(workspace.run().good()["gold.numbers"]) == {}

    declare_numbers(workspace, BAD)
    outcomes = workspace.run("gold.numbers")

    assert outcomes.failed == {"gold.numbers": "blocked"}
    assert failures(outcomes["gold.numbers"]) == {
        "present": 1,
        "positive": 3,
        "or_null": 2,
        "known": 2,
        "listed": 2,
        "quoted": 1,
        "once": 1,
        "above": 3,
        "above_or_null": 2,
        "some": 1,
        "adds_up": 1,
        "no_negatives": 2,
    }
    above = outcomes.result("gold.numbers", "above")
    assert [row["n"] for row in above.sample] == [None, "-1", "-1"]
    assert "allow_null" in above.advice
    assert workspace.rows(f"select id from {above.stored_in} order by id") == [(2,), (3,), (4,)]
    assert workspace.value("select count(*) from gold.numbers") == 2


def test_offending_rows_are_dropped_once_the_rule_holds(workspace):
    declare_numbers(workspace, BAD)
    workspace.run()
    declare_numbers(workspace, GOOD)
    workspace.run().good()
    assert workspace.rows("from duckdb_tables() where schema_name = 'failures'") == []


def test_an_empty_table_fails_only_the_rules_that_emptiness_breaks(workspace):
    declare_numbers(workspace, BAD, where="false")
    outcome = workspace.run()["gold.numbers"]
    assert {r.rule for r in outcome.results if r.blocks} == {"non_empty", "adds_up"}


def test_allow_empty_shows_its_reason_and_releases_the_schema(workspace):
    code = "select 1 as id, 'x' as word where false"
    declare_model(workspace, "gold.few", code, unique_key="id", allow_empty="Rare.", release=True)
    assert "Rare." in workspace.run().good().result("gold.few", "non_empty").message
    assert workspace.released("select id, word from gold.few") == []


@pytest.mark.contract
def test_a_check_that_cannot_run_has_not_passed_and_the_others_still_answer(workspace):
    tests = [
        {"expression": {"name": "first", "expression": "id > 0"}},
        {"expression": {"name": "broken", "expression": "no_such_column > 0"}},
        {"expression": {"name": "third", "expression": "id < 9"}},
    ]
    declare_model(workspace, "gold.one", "select 1 as id", unique_key="id", tests=tests)

    outcomes = workspace.run()

    verdicts = [outcomes.result("gold.one", rule).verdict for rule in ("first", "broken", "third")]
    assert verdicts == [Verdict.PASSED, Verdict.ERRORED, Verdict.PASSED]
    assert outcomes["gold.one"].status is Status.BROKE
    with workspace.opened() as run:
        assert run.engine.kind("gold.one") is None


@pytest.mark.parametrize("key", ["null", "''", "' '", "chr(9)", "chr(160)"])
def test_a_key_that_is_null_or_blank_blocks(workspace, key):
    declare_model(
        workspace, "gold.keys", f"select 'a' as id union all select {key}", unique_key="id"
    )
    assert workspace.run().result("gold.keys", "key_is_present").failures == 1


@pytest.mark.parametrize(
    ("config", "flags", "verdict", "is_stored"),
    [
        ({"error_if": ">2"}, {}, Verdict.WARNED, False),
        ({"error_if": ">=2"}, {}, Verdict.FAILED, True),
        ({"error_if": ">2%"}, {}, Verdict.WARNED, False),
        ({"error_if": ">1%"}, {}, Verdict.FAILED, True),
        ({"error_if": ">5", "warn_if": ">2"}, {}, Verdict.PASSED, False),
        ({"severity": "warn", "reason": "Known."}, {}, Verdict.WARNED, False),
        ({"error_if": ">2", "store_failures": True}, {}, Verdict.WARNED, True),
        ({"error_if": ">2"}, {"store_failures": True}, Verdict.WARNED, True),
        ({"error_if": ">2"}, {"warn_error": True}, Verdict.FAILED, False),
        ({"store_failures": False}, {}, Verdict.FAILED, False),
    ],
)
def test_two_bad_rows_in_a_hundred(workspace, config, flags, verdict, is_stored):
    tests = [{"expression": {"name": "rule", "expression": "id >= 2", "config": config}}]
    code = "select range as id from range(100)"
    declare_model(workspace, "gold.hundred", code, unique_key="id", tests=tests)
    outcomes = workspace.run(**flags)
    result = outcomes.result("gold.hundred", "rule")
    assert (result.verdict, result.stored_in is not None) == (verdict, is_stored)
    assert bool(outcomes.failed) == (verdict is Verdict.FAILED)


def test_a_new_check_audits_the_rows_already_there(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    land_sales(workspace, 1, sale("a", total="-1.00"))
    workspace.run().good()
    rule = {"expression": {"name": "positive", "expression": "total > 0"}}

    declare_latest_sales(workspace, tests=[rule])
    assert workspace.run().failed == {"silver.latest_sales": "blocked"}

    declare_sales(workspace, tests=[rule])
    land_sales(workspace, 2, sale("b"))
    outcomes = workspace.run()
    assert outcomes.result("bronze.sales", "positive").sample[0]["_file"] == "sales_2026-03-01.csv"


@pytest.mark.parametrize(
    "holds",
    [
        "total > 0",
        "total > 0 and store is distinct from 'closed'",
        "total > 0 and sold_at < now() + interval 100 year",
        "total > 0 and extract(year from sold_at) > 2000",
        "total > 0 and store <> 'over the counter' -- asked for by mail from finance",
    ],
)
def test_a_long_clean_history_does_not_dilute_a_bad_file(workspace, holds):
    rule = {"name": "positive", "expression": holds, "error_if": ">10%"}
    declare_sales(workspace, tests=[{"expression": rule}])
    land_sales(workspace, 1, *(sale(number) for number in range(100)))
    workspace.run().good()
    land_sales(workspace, 2, sale("x", total="-1.00"), sale("y"))
    outcomes = workspace.run()
    assert outcomes.failed == {"bronze.sales": "blocked"}
    assert outcomes.result("bronze.sales", "positive").message.startswith("1 of 2 ")


def test_a_source_column_stays_unique_against_old_rows(workspace):
    declare_sales(workspace, tests=[{"unique": {"name": "once", "columns": ["sale_id"]}}])
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    land_sales(workspace, 2, sale("a", day=2))
    assert workspace.run().result("bronze.sales", "once").failures == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_auditing_only_new_rows_gives_the_verdicts_of_a_full_audit(workspace, seed):
    rng = random.Random(seed)
    tolerated = {"severity": "warn", "reason": "Compared with a full audit."}
    tests = [
        {"expression": {"name": "positive", "expression": "total > 0", **tolerated}},
        {"unique": {"name": "one_a_store", "columns": ["store", "total"], **tolerated}},
    ]
    known = {"name": "known", "to": "ref('stores')", "field": "store", **tolerated}
    columns = [{"name": "store", "data_tests": [{"relationships": known}]}]
    declare_sales(workspace)
    history = {"enabled": False, "reason": "Tiny."}
    declare_latest_sales(workspace, tests=tests, columns=columns, history=history)
    stores = "select 'north' as store union all select 'south'"
    declare_model(workspace, "silver.stores", stores, unique_key="store")
    land_sales(workspace, 1, sale("a", total="1.00"), sale("b", total="2.00"))
    workspace.run().good()
    seen = set()
    for day in range(2, 7):
        total, store = rng.choice(["1.00", "2.00", "-1.00"]), rng.choice(["north", "north", "east"])
        land_sales(workspace, day, sale(rng.choice("abc"), day, total, store))
        found = failures(workspace.run().good()["silver.latest_sales"])
        table = "silver.latest_sales"
        repeats = f"select 1 from {table} group by store, total having count(*) > 1"
        in_full = {
            "positive": workspace.value(f"select count(*) from {table} where total <= 0"),
            "one_a_store": len(workspace.rows(repeats)),
            "known": workspace.value(f"select count(*) from {table} where store = 'east'"),
        }
        assert found == {rule: count for rule, count in in_full.items() if count}
        seen |= set(found)
    assert seen


def test_a_table_outside_the_project_is_read_again_by_rules_and_models(workspace):
    allowed = "store not in (select store from legacy.closed)"
    declare_sales(workspace)
    code = f"select sale_id from {{{{ source('sales') }}}} where {allowed}"
    declare_model(workspace, "silver.open", code, unique_key="sale_id")
    declare_latest_sales(workspace, tests=[{"expression": {"name": "open", "expression": allowed}}])
    land_sales(workspace, 1, sale("a"), sale("b", store="south"))
    workspace.rows("create schema legacy; create table legacy.closed (store text)")
    workspace.run().good()
    workspace.rows("insert into legacy.closed values ('north')")
    assert workspace.run().failed == {"silver.latest_sales": "blocked"}
    assert workspace.rows("from silver.open") == [("b",)]


def test_another_time_zone_audits_the_rows_already_there(workspace):
    declare_sales(workspace, tests=[{"expression": {"expression": "hour(sold_at) >= 8"}}])
    land_sales(workspace, 1, sale("a", hour=10))
    workspace.run().good()
    workspace.edit("audit_project.yml", "name: shop", "name: shop\ntimezone: America/Sao_Paulo")
    workspace.run()
    with workspace.opened() as run:
        recovery.accept(run, "bronze.sales", "The shop moved")
    outcome = workspace.run()["bronze.sales"]
    assert [result.failures for result in outcome.results if result.blocks] == [1]
    assert outcome.message.startswith("expression")
