"""NaN and infinity fail every rule on values."""

import pytest

from audit_assets.checks import probes
from audit_assets_tests.sales import declare_model

pytestmark = pytest.mark.contract


def declare_rules(workspace, kind, values, low):
    rows = " union all ".join(
        f"select {number} as id, cast({value} as {kind}) as x"
        for number, value in enumerate(values)
    )
    declare_model(workspace, "silver.parents", rows, unique_key="id")
    on_x = [
        {"not_null": {"name": "present", "where": "id > 0"}},
        {"unique": {"name": "once"}},
        {"accepted_range": {"name": "above", "min_value": low, "allow_null": True}},
        {"accepted_values": {"name": "listed", "values": [low], "allow_null": True}},
        {"relationships": {"name": "known", "to": "ref('parents')", "field": "x"}},
    ]
    tests = [{"expression": {"name": "same", "expression": "X = x", "allow_null": True}}]
    if kind in ("double", "float"):
        measures = {"x": "sum(x)"}
        tests.append({"reconciles": {"name": "sums", "to": "ref('parents')", "measures": measures}})
    columns = [{"name": "x", "data_tests": on_x}]
    declare_model(workspace, "gold.odd", rows, unique_key="id", columns=columns, tests=tests)
    declare_model(workspace, "gold.keyed", f"select * from ({rows}) t where id > 0", unique_key="x")


TIMES = [
    pytest.param(kind, marks=pytest.mark.contract("postgres"))
    for kind in ("date", "timestamp", "timestamptz")
]


@pytest.mark.parametrize("kind", ["double", "float", *TIMES])
def test_every_rule_counts_each_value_that_is_not_finite(workspace, engine_name, kind):
    is_float = kind in ("double", "float")
    odd = ["'infinity'", "'-infinity'", "'nan'"][: 3 if is_float else 2]
    low = 1 if is_float else "2026-03-01"
    declare_rules(workspace, kind, ["null", repr(low)], low)
    workspace.run().good()

    declare_rules(workspace, kind, ["null", repr(low), *odd], low)
    outcomes = workspace.run()
    if engine_name != "duckdb" and not is_float:  # A model there cannot make an infinite time.
        assert outcomes.failed == {"silver.parents": "broke", "gold.keyed": "broke"}
        return
    # An infinite time is a usual bound of a period, and so may be part of a key.
    assert outcomes.failed == dict.fromkeys(["gold.odd", *["gold.keyed"] * is_float], "blocked")
    failed = [r for key in outcomes.failed for r in outcomes[key].results if r.failures]
    rules = ["present", "once", "above", "listed", "known", "same", *["key_is_present"] * is_float]
    expected = dict.fromkeys(rules, len(odd)) | ({"sums": 1} if is_float else {})
    assert {result.rule: result.failures for result in failed} == expected
    assert all("NaN or infinite" in result.message for result in failed)


def test_an_expression_fails_on_what_its_own_arithmetic_makes_unless_it_guards_it(workspace):
    expected = {
        "a / b > 0": 2,
        "a / b <> 7": 2,
        "not (a / b < 0)": 2,
        "a / b is not null": 2,
        "coalesce(a / b, 1) >= 1 and word like 'x%' and word not like 'y%'": 2,
        "round(abs(a / b), 2) not between -2 and -1": 2,
        "a / b not in (7, 8) and length(trim(word)) = 1 and extract(year from day) > 2000": 2,
        "a / b > 0 and day + interval 1 day > date '2020-01-01' and word || 'y' = 'xy'": 2,
        "b = 0 or a / b > 0": 0,
        "case when b = 0 then true else a / b > 0 end": 0,
        "a / nullif(b, 0) > 0": 0,
        "a + b < cast('infinity' as double)": 0,
    }
    tests = [
        {"expression": {"name": f"rule_{number}", "expression": holds, "allow_null": True}}
        for number, holds in enumerate(expected)
    ]
    code = (
        "select *, 'x' as word, date '2026-03-01' as day "
        "from (values (1, 0.00, 0), (2, 1.00, 0), (3, 4.00, 2)) as t (id, a, b)"
    )
    declare_model(workspace, "gold.odd", code, unique_key="id", tests=tests)
    outcomes = workspace.run()
    results = [outcomes.result("gold.odd", f"rule_{number}") for number in range(len(expected))]
    assert [result.message for result in results if result.verdict == "errored"] == []
    assert dict(zip(expected, (result.failures for result in results), strict=True)) == expected


def test_a_table_that_passed_with_nan_is_audited_again_without_a_rebuild(workspace, monkeypatch):
    declare_model(workspace, "silver.parts", "select 1 as id, 0 as n", unique_key="id")
    code = "select id, 0.00 / n as unit from {{ ref('parts') }}"
    columns = [{"name": "unit", "data_tests": [{"not_null": {"name": "present"}}]}]
    declare_model(workspace, "gold.odd", code, unique_key="id", columns=columns)
    with monkeypatch.context() as format_1:
        format_1.setattr(probes, "_match_non_finite", lambda *_: "")
        version = workspace.run().good()["gold.odd"].version
    outcome = workspace.run("gold.odd")["gold.odd"]
    assert (outcome.status, outcome.version) == ("blocked", version)
    assert "NaN" in outcome.message


@pytest.mark.contract("duckdb")
def test_a_column_that_a_pattern_names_is_checked_too(workspace):
    rule = {"expression": {"name": "positive", "expression": "columns('tot.*') > 0"}}
    code = "select 1 as id, 0.00 / 0 as total"
    declare_model(workspace, "gold.odd", code, unique_key="id", tests=[rule])
    assert workspace.run().result("gold.odd", "positive").failures == 1
