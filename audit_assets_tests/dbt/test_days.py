"""A dbt project through good days, bad days and their correction."""

import json
import shutil
from datetime import timedelta

import dagster as dg
import pytest

from audit_assets.monitoring.trust import assess_trust
from audit_assets.outcomes import Verdict
from audit_assets.pipeline.recovery import retract
from audit_assets.pipeline.runner import utc_now
from audit_assets_tests.dbt.shop import DAY_ONE, DAY_TWO, HEADER, IN_DBT, DbtShop, dump_kept_copy
from audit_assets_tests.defs.jobs import Jobs
from audit_assets_tests.killing import kill_run

pytestmark = pytest.mark.dbt
SECOND_FILE = "orders/orders_2026-03-02.csv"
BAD_FILE = "orders/late_2026-03-02.csv"


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """What dbt alone gives on each of the two good days."""
    shop = DbtShop(tmp_path_factory.mktemp("alone"))
    shop.run_dbt("deps")
    shop.load_first_customers()
    first = shop.build_alone(DAY_ONE)
    shop.load_second_day()
    return first, shop.build_alone((*DAY_ONE, *DAY_TWO))


def test_the_first_day_equals_dbt_alone_and_writes_nothing_into_the_project(
    first_day, shop, guarded, alone
):
    assert guarded.contents(*IN_DBT) == alone[0]
    assert shop.hash_files() == first_day.files
    assert guarded.released("select gross::varchar from gold.total") == [("24.20",)]
    assert guarded.released("select * from dbt.fees") == [("moto", 10)]
    tables = json.loads(first_day.output)["tables"].values()
    verdicts = {check["rule"]: check["verdict"] for table in tables for check in table["checks"]}
    tests = {test.name: verdicts[test.name] for test in guarded.project.dbt.manifest.tests}
    assert len(tests) == 10
    assert {name for name in tests if tests[name] != "passed"} == {"status_is_usual"}


def test_running_again_changes_nothing(guarded):
    release = guarded.data.current_release.resolve()
    assert {outcome.status for outcome in guarded.run().values()} == {"unchanged"}
    assert guarded.data.current_release.resolve() == release


def test_bad_days_leave_no_trace_and_the_correction_equals_dbt_alone(
    shop,
    guarded,
    alone,
    receiver,
):
    kept, release = dump_kept_copy(guarded), guarded.data.current_release.resolve()

    # dbt is content, and one of our checks is not, on the last table, after the others passed.
    guarded.land(SECOND_FILE, HEADER, *DAY_TWO)
    shop.load_customer(2, "Bia", "SP", hour=1)
    outcomes = guarded.run()
    assert outcomes.result("dbt.sales", "never_shrinks").verdict is Verdict.FAILED
    assert outcomes["dbt.orders"].status == "held"
    assert (guarded.contents(*IN_DBT), dump_kept_copy(guarded)) == (alone[0], kept)
    assert guarded.data.current_release.resolve() == release

    # dbt's own test fails, once the row is in its incremental model and the name in its snapshot.
    guarded.land(BAD_FILE, HEADER, "7,2,2026-03-02,paid,-100")
    shop.load_customer(2, "Bia", "BA", hour=0)
    shop.load_customer(1, "Wrong", "SP", hour=1)
    done = guarded.command("run", "--json", env={"AUDIT_ASSETS_ALERT_URLS": receiver.url})
    tables = json.loads(done.stdout)["tables"]
    assert done.returncode == 1
    assert {tables[key]["status"] for key in IN_DBT if key != "dbt.orders"} == {"held"}
    (failed,) = (c for c in tables["dbt.orders"]["checks"] if c["verdict"] == "failed")
    assert (failed["rule"], failed["sample"][0]["order_id"]) == ("amount_is_not_negative", "7")
    assert "amount_is_not_negative" in str(receiver.messages)
    with dg.DagsterInstance.from_config(str(guarded.data.dagster_home)) as instance:
        checks = Jobs(guarded, instance).checks()
    red = [name for name, e in checks.items() if not e.passed and e.severity.name == "ERROR"]
    assert red == ["dbt/orders:amount_is_not_negative"]
    assert "because dbt.orders is blocked" in checks["gold/total:unique"].description
    assert "dbt.orders was rejected" in checks["dbt/sales:unique"].description
    assert guarded.invoke("query", "from dbt.sales").exit_code == 1
    assert (guarded.contents(*IN_DBT), dump_kept_copy(guarded)) == (alone[0], kept)

    with guarded.opened() as run:
        retract(run, [BAD_FILE], "a negative amount")
    shop.load_second_day()
    with dg.DagsterInstance.ephemeral() as instance:
        assert Jobs(guarded, instance).launch().success
        compiled = Jobs(guarded, instance).told("dbt/orders")["compiled_sql"]
    assert "select" in compiled and "{" not in compiled
    assert guarded.contents(*IN_DBT) == alone[1]
    assert dump_kept_copy(guarded)["main.build_log"] == [("orders",)] * 2
    assert guarded.invoke("status").exit_code == 0
    assert (
        json.loads(guarded.invoke("diff", "--json").stdout)["tables"]["dbt.orders"]["rows_added"]
        == 3
    )
    assert guarded.invoke("rollback", "--reason", "a trial").exit_code == 0
    assert guarded.released("select count(*) from dbt.orders") == [(3,)]


def test_a_kill_just_before_or_after_the_commit_loses_and_repeats_nothing(shop, guarded, alone):
    guarded.land(SECOND_FILE, HEADER, *DAY_TWO)
    shop.load_second_day()
    commit = ("^duckdb detach _dbt", "^duckdb commit")
    kill_run(guarded, *commit)
    assert guarded.contents(*IN_DBT) == alone[0]
    kill_run(guarded, *commit, 1)
    assert guarded.contents(*IN_DBT) == alone[1]
    guarded.run().good()
    assert guarded.contents(*IN_DBT) == alone[1]
    assert dump_kept_copy(guarded)["main.build_log"] == [("orders",)] * 3


def test_a_source_that_stops_makes_its_readers_stale_with_no_run_and_no_dbt(shop, guarded):
    guarded.edit("audit_project.yml", "error_after: 50h", "error_after: 500h")
    guarded.edit("audit_project.yml", '  +deadline: {cron: "0 9 * * *"}\n', "")
    guarded.edit("audit_project.yml", 'executable: "', 'executable: "/nowhere')
    shutil.rmtree(shop.folder)
    assert guarded.invoke("status").exit_code == 0
    assert "24.20" in guarded.invoke("query", "from gold.total").stdout
    later = assess_trust(guarded.project, guarded.data, utc_now() + timedelta(days=3)).tables
    assert later["dbt_sources.erp_customers"].state == "stale"
    assert "dbt_sources.erp_customers" in later["dbt.stg_customers"].causes
    assert later["dbt.stg_orders"].trusted


def test_without_its_kept_copy_dbt_does_not_start_again_unasked(guarded):
    shutil.rmtree(guarded.data.root / "dbt")
    outcomes = guarded.run()
    assert outcomes["dbt.customer_history"].status == "blocked"
    assert "--start-anew" in outcomes["dbt.customer_history"].message


def test_the_past_of_one_database_does_not_go_on_in_another(shop, guarded):
    shop.edit("profiles.yml", "path: shop.duckdb", "path: prod/shop.duckdb")
    message = guarded.run()["dbt.orders"].message
    assert "database shop.duckdb, and now it is the target dev with the database prod/" in message
