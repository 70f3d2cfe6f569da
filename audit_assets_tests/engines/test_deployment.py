"""The web server, the daemon and the watchdog as real processes, with all state on PostgreSQL."""

import os
import subprocess
import zlib
from contextlib import closing
from datetime import date, timedelta

import pytest

from audit_assets_tests.engines.postgres_server import free_port, program
from audit_assets_tests.engines.supervised import DEPLOY, PROCESSES, Supervisor, example_environment
from audit_assets_tests.monitoring.daemon import ask_the_ui
from audit_assets_tests.monitoring.receiver import Receiver

pytestmark = pytest.mark.engines("postgres")

LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "audit_assets", repositoryName: "__repository__",
    jobName: "audit_pipeline"}}) { __typename } }"""
SCHEDULE = """{ scheduleOrError(scheduleSelector: {
    repositoryLocationName: "audit_assets", repositoryName: "__repository__",
    scheduleName: "audit_pipeline_schedule"}) { ... on Schedule { id } } }"""
STOP = 'mutation { stopRunningSchedule(id: "%s") { __typename } }'


def land(workspace, number):
    yesterday = date.today() - timedelta(days=1)
    rows = [f"o{number}{i},created,{yesterday} 0{number}:00:00,10.00" for i in range(3)]
    workspace.land(f"orders/part{number}.csv", "order_id,status,purchased_at,amount", *rows)


def everything_in(connection):
    tables = connection.execute("select tablename from pg_tables where schemaname = 'public'")
    rows = [r for (name,) in tables.fetchall() for r in connection.execute(f"table {name}")]
    values = [value for row in rows for value in row]
    return " ".join(str(zlib.decompress(v) if isinstance(v, bytes) else v) for v in values)


def test_the_schedule_publishes_and_a_daemon_killed_in_mid_run_doubles_nothing(
    workspace, postgres_server, tmp_path
):
    import psycopg

    server, port = postgres_server, free_port()
    subprocess.run(
        [program("psql"), "-v", "ON_ERROR_STOP=1", "-qf", DEPLOY / "databases.sql"],
        env=os.environ
        | {"PGHOST": server.host, "PGPORT": str(server.port), "PGUSER": "postgres"}
        | dict.fromkeys(("PGPASSWORD", "AUDIT_ASSETS_DB_PASSWORD"), server.password),
        check=True,
    )
    workspace.target = server.url("warehouse", "audit_assets")
    operations_url = server.url("operations", "audit_assets")
    workspace.copy_delivery_audit()
    workspace.edit("audit_project.yml", '"0 6 * * *"', '"* * * * *"\nlock_timeout: 5m')
    land(workspace, 1)
    scheme = example_environment()["DAGSTER_POSTGRES_URL"].partition(":")[0]

    settings = {
        "AUDIT_ASSETS_PROJECT": str(workspace.project_dir),
        "AUDIT_ASSETS_DATA_DIR": str(workspace.data.root),
        "AUDIT_ASSETS_TARGET": workspace.target,
        "AUDIT_ASSETS_JOURNAL_URL": operations_url,
        "DAGSTER_POSTGRES_URL": operations_url.replace("postgresql", scheme, 1),
        "DAGSTER_HOME": str(tmp_path / "dagster"),
        "DAGSTER_WEBSERVER_PORT": str(port),
    }
    with (
        Receiver() as receiver,
        psycopg.connect(operations_url, autocommit=True) as operations,
        psycopg.connect(workspace.target, autocommit=True) as warehouse,
        closing(Supervisor(tmp_path, settings | {"AUDIT_ASSETS_ALERT_URLS": receiver.url})) as site,
    ):

        def runs(status, started_by="%"):
            found = "select distinct run_id from runs join run_tags using (run_id) "
            found += "where status like %s and key like %s"
            return operations.execute(found, [status, started_by]).fetchall()

        def orders(layer):
            table = "gold.fact_orders" if layer == "gold" else f"{layer}.orders"
            return warehouse.execute(f"select count(*) from {table}").fetchone()[0]

        def is_idle():
            unfinished = "select 1 from runs where status not in ('SUCCESS', 'FAILURE')"
            return not operations.execute(unfinished).rowcount

        def is_waiting_for_gold():
            waits = "select 1 from pg_locks where not granted and relation = %s::regclass"
            return warehouse.execute(waits, ["gold.fact_orders"]).rowcount

        assert not any(map(site.is_healthy, PROCESSES))
        site.start("daemon")
        site.start("webserver")
        # As on another host: it has the declarations and the journal, and none of the files.
        site.start("watchdog", AUDIT_ASSETS_DATA_DIR=str(tmp_path / "far"), DAGSTER_HOME="")
        site.wait_for(lambda: all(map(site.is_healthy, PROCESSES)))
        site.wait_for(lambda: runs("%", "dagster/schedule_name"))
        # Or the kill below could fall between a later tick's creating a run and queueing it.
        stopped = ask_the_ui(port, STOP % ask_the_ui(port, SCHEDULE)["id"])
        assert stopped["__typename"] == "ScheduleStateResult"
        site.wait_for(is_idle)
        assert runs("SUCCESS", "dagster/schedule_name")
        assert workspace.released("select count(*) from gold.fact_orders") == [(3,)]

        with warehouse.transaction():
            warehouse.execute("lock table gold.fact_orders in share mode")
            land(workspace, 2)
            assert ask_the_ui(port, LAUNCH)["__typename"] == "LaunchRunSuccess"
            site.wait_for(lambda: orders("silver") == 6 and is_waiting_for_gold())
            (killed,) = runs("STARTED")
            site.kill("daemon")
        assert (orders("bronze"), orders("gold")) == (6, 3)

        workspace.edit("audit_project.yml", "lock_timeout", "run_on_arrival: true\nlock_timeout")
        site.start("daemon")
        assert runs("FAILURE") == [killed]
        site.wait_for(lambda: orders("gold") == 6 and is_idle())
        land(workspace, 3)
        site.wait_for(lambda: orders("gold") == 9 and is_idle())
        assert runs("SUCCESS", "dagster/sensor_name")
        assert runs("FAILURE") == [killed]

        assert [orders(layer) for layer in ("bronze", "silver", "gold")] == [9, 9, 9]
        assert workspace.released("select sum(revenue) from gold.daily_kpis") == [(90,)]
        status = workspace.command("status", env=settings | {"AUDIT_ASSETS_DATA_DIR": "far"})
        assert status.returncode == 0, status.stdout
        assert "watchdog was last seen" in status.stdout
        assert not list(workspace.data.root.glob("journal*"))
        stored = everything_in(operations)
        assert "ASSET_MATERIALIZATION" in stored
        assert server.password not in stored + site.logs() + str(receiver.messages)
