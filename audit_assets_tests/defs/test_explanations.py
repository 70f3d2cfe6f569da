"""What a person finds on an asset in Dagster: the cause of its failure, its SQL and its rows."""

import dagster as dg
import pytest

from audit_assets.monitoring.links import UI_URL
from audit_assets_tests.defs.jobs import jobs  # noqa: F401
from audit_assets_tests.monitoring.receiver import Receiver
from audit_assets_tests.release import tills
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

# ruff: noqa: F811  (the fixture above is used by name)

HIDDEN = {"store_failures": False}
POSITIVE = {"expression": {"expression": "total > 0"}}


def declare_chain(workspace, **config):
    declare_sales(workspace, **config)
    declare_latest_sales(workspace, tests=[POSITIVE])
    code = "select sale_id from {{ ref('latest_sales') }}"
    declare_model(workspace, "gold.ids", code, unique_key="sale_id", release=True)
    land_sales(workspace, 1, sale("a"))


def list_red(checks):
    error = dg.AssetCheckSeverity.ERROR
    return [
        name for name, e in checks.items() if e is None or (not e.passed and e.severity == error)
    ]


def test_one_fault_is_one_red_check_and_each_victim_names_it(jobs, workspace, monkeypatch):
    declare_chain(workspace)
    jobs.prefix = "shop"
    assert jobs.launch().success
    land_sales(workspace, 2, sale("b", total="-1.00"))
    with Receiver() as receiver:
        monkeypatch.setenv("AUDIT_ASSETS_ALERT_URLS", receiver.url)
        monkeypatch.setenv(UI_URL, "https://dagster.example/shop/")
        assert not jobs.launch().success
    checks, link = jobs.checks(), "https://dagster.example/shop/assets/shop/silver/latest_sales"
    assert list_red(checks) == ["shop/silver/latest_sales:contract"]
    assert checks["shop/silver/latest_sales:fresh"].passed
    assert (
        "/guess/shop_retract/" in checks[list_red(checks)[0]].metadata["if_a_file_is_wrong"].value
    )
    victims = [e for name, e in checks.items() if name.startswith(("shop/gold", "shop/release"))]
    assert len(victims) == 5
    for check in victims:
        assert not check.passed and "because silver.latest_sales is blocked" in check.description
        assert check.metadata["see_the_cause"].value == f"{link}?view=checks"
        assert check.target_materialization_data  # Without it, the graph hides the result.
    assert receiver.messages[0]["message"].endswith(f"In Dagster: {link}?view=checks")


def test_a_table_that_broke_has_a_red_check_and_a_victim_of_two_names_both(jobs, workspace):
    declare_model(workspace, "silver.a", "select nope as id", unique_key="id")
    declare_model(workspace, "silver.b", "select 1 as id where false", unique_key="id")
    code = "select * from {{ ref('a') }} union select * from {{ ref('b') }}"
    declare_model(workspace, "gold.both", code, unique_key="id")
    assert not jobs.launch().success
    checks = jobs.checks()
    assert sorted(list_red(checks)) == ["silver/a:unique", "silver/b:non_empty"]
    assert "nope" in checks["silver/a:unique"].description
    assert "silver.a broke, silver.b is blocked" in checks["gold/both:unique"].description


def test_an_asset_shows_compiled_sql_with_no_secret_and_a_description_with_no_code(
    jobs, workspace, monkeypatch
):
    monkeypatch.setenv("SALT", "pepper's grain")
    declare_sales(workspace)
    code = "select md5(sale_id || {{ literal(env_var('SALT') | upper) }}) as id, '```' as t\n"
    declare_model(workspace, "gold.ids", code + "from {{ source('sales') }}", unique_key="id")
    spec = jobs.definitions.resolve_assets_def(["gold", "ids"]).get_asset_spec()
    assert spec.description == "Built by models/gold/ids.sql."
    assert spec.metadata["compiled_sql"].value == (
        "````sql\n-- Each environment variable is *** here, so this may differ from what runs.\n"
        "select md5(sale_id || '***') as id, '```' as t\nfrom \"bronze\".\"sales\"\n````"
    )


def test_a_source_shows_rows_files_and_measures_and_each_step_logs_its_own_work(jobs, workspace):
    declare_chain(workspace, history={})
    land_sales(workspace, 2, sale("b", 2, "2.00", "<b>|x"), sale("c", 2, "8.00", ""))
    declare_model(workspace, "gold.loud", "{{ log('Mine', true) }} select 1 as id", unique_key="id")
    result = jobs.launch()
    told = jobs.told("bronze/sales")
    assert r"| 2.00 |" in told["some_rows"] and r"\<b\>\|x" in told["some_rows"]
    assert told["last_load"].endswith("sales_2026-03-02.csv and 1 more")
    assert r"| sales\_2026-03-01.csv | 1 | 2026-03-01 | 1 | 0 |" in told["files_of_last_load"]
    assert told["newest day: rows"] == 2 and told["newest day: share of nulls in store"] == 0.5
    assert told["newest day: typical total"] == 4
    logged = jobs.instance.all_logs(result.run_id)
    assert {entry.step_key for entry in logged if "Mine" in entry.user_message} == {"gold__loud"}
    assert "Yes" in (workspace.data.root / "report.html").read_text()

    declare_latest_sales(workspace, tests=[{"not_null": {"column_name": "sale_id", **HIDDEN}}])
    assert jobs.launch().success
    assert jobs.told("bronze/sales")["last_change"] == told["last_change"]
    for key in ("bronze/sales", "silver/latest_sales", "gold/ids"):
        assert "some_rows" not in jobs.told(key)
    assert "| 1 |" in jobs.told("gold/loud")["some_rows"]


@pytest.mark.slow
def test_the_release_says_what_changed_until_the_next_one(jobs, workspace):
    first = tills.opened(workspace)
    tills.sell(workspace, "b", 5)
    for _ in range(2):
        assert jobs.launch().success
        told = jobs.told("release/current")
        assert "| gold.takings | 1 | 2 |" in told["what_changed"]
        assert "b.csv" in told["why_it_changed"] and "15.00" in told["kpis"]
        assert first in told["kept_releases"] and told["release"] != first
        assert "| b |" in jobs.told("gold/takings")["some_rows"]
