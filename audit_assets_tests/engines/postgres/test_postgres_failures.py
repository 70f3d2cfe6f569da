"""A server that is away, dies or is busy, and runs from more than one machine."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from audit_assets.engines.opening import open_engine
from audit_assets.errors import BrokeError, QueryError, UsageError
from audit_assets.outcomes import Status
from audit_assets.project.loading import load_project
from audit_assets.release import parquet
from audit_assets_tests.engines.postgres_server import free_port, program
from audit_assets_tests.engines.shared_shop import ask, connect, open_shop, wait_until_blocked
from audit_assets_tests.sales import declare_latest_sales, land_sales, sale
from audit_assets_tests.workspace import Workspace

pytestmark = pytest.mark.engines("postgres")

TOTAL = "select sum(total) from gold.stores"


@pytest.fixture
def shop(workspace):
    return open_shop(workspace)


def another_machine(shop, folder):
    other = Workspace(folder, shop.target)
    other.project_dir = shop.project_dir
    return other


def everything_kept(workspace):
    files = [path for path in workspace.data.root.rglob("*") if path.is_file()]
    return b"".join(path.read_bytes() for path in files).decode(errors="ignore")


def stopped_in_mid_publish(shop, holder):
    """A run that has written rows of silver.latest_sales, and waits to write its ledger entry."""
    shop.edit("audit_project.yml", "name: shop", "name: shop\nlock_timeout: 5m\nretries: 0")
    land_sales(shop, 2, sale("a", 2, "50.00"))
    shop.run("bronze.sales").good()
    holder.execute("begin")
    holder.execute("select 1 from audit.ledger where table_name = 'silver.latest_sales' for update")
    run = shop.start("run", "--debug")
    wait_until_blocked(shop.target, run)
    return run


def assert_intact_and_the_next_run_finishes(shop):
    assert ask(shop.target, "select sum(total) from silver.latest_sales") == [(20,)]
    assert shop.released(TOTAL) == [(20,)]
    shop.run().good()
    assert shop.released(TOTAL) == [(60,)]
    assert ask(shop.target, "select count(*) from bronze.sales") == [(3,)]


def test_a_server_that_dies_in_mid_publish_is_exit_3_and_loses_nothing(shop, postgres_server):
    with connect(shop.target) as holder:
        run = stopped_in_mid_publish(shop, holder)
        # First, or the holder's end would let the run commit in the server's last moment.
        ask(shop.target, "select pg_terminate_backend(pid, 5000) from pg_locks where not granted")
        postgres_server.stop()
        holder.close()
    try:
        output = "".join(run.communicate(timeout=60))
    finally:
        postgres_server.start()
    assert run.returncode == 3
    assert "The connection to PostgreSQL was lost" in output
    assert postgres_server.password not in output + everything_kept(shop)
    assert_intact_and_the_next_run_finishes(shop)


@pytest.mark.parametrize(
    ("fate", "told"), [(signal.SIGTERM, "was lost"), (signal.SIGSTOP, "no answer within")]
)
def test_a_connection_that_ends_or_freezes_is_given_up_and_not_retried(
    shop, monkeypatch, fate, told
):
    with open_engine(shop.data, shop.project) as engine:
        ((backend,),) = engine.rows("select cast(native.pg_backend_pid() as integer)")
        if fate == signal.SIGSTOP:
            grace = 0.5 - shop.project.run_deadline.total_seconds()
            monkeypatch.setattr("audit_assets.engines.postgres.session._GRACE_SECONDS", grace)
        os.kill(backend, fate)
        try:
            with pytest.raises(BrokeError, match=told) as raised:
                engine.rows("select cast(native.pg_sleep(60) as varchar)")
        finally:
            with suppress(ProcessLookupError):
                os.kill(backend, signal.SIGCONT)
    assert not raised.value.retryable
    monkeypatch.undo()
    shop.run().good()


def test_a_run_killed_in_mid_publish_leaves_no_row_no_table_and_no_lock(shop):
    with connect(shop.target) as holder:
        run = stopped_in_mid_publish(shop, holder)
        run.kill()
        run.communicate()
        with open_engine(
            shop.data, shop.project
        ):  # its turn comes though the holder is still there
            assert ask(shop.target, "select 1 from pg_tables where tablename ~ 'unaudited'") == []
    assert_intact_and_the_next_run_finishes(shop)


@pytest.mark.parametrize("fault", ["port", "password"])
def test_a_server_that_cannot_be_reached_is_exit_3_and_shows_no_password(
    shop, postgres_server, fault
):
    old, new = {
        "port": (f":{postgres_server.port}/", f":{free_port()}/"),
        "password": ("@", "%40wrong@"),
    }[fault]
    shop.target = shop.target.replace(old, new)
    shop.edit("audit_project.yml", "name: shop", "name: shop\nretries: 0")
    result = shop.command("run", "--debug")
    assert result.returncode == 3
    assert "Cannot connect to PostgreSQL" in result.stdout
    assert postgres_server.password not in result.stdout + result.stderr + everything_kept(shop)
    assert shop.released(TOTAL) == [(20,)]


def test_a_server_that_never_answers_is_given_up_on(shop):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://a:b@127.0.0.1:{silent.getsockname()[1]}/c?connect_timeout=2"
        project = load_project(shop.project_dir, url)
        with pytest.raises(BrokeError, match="timeout"), open_engine(shop.data, project):
            pass


@pytest.mark.parametrize("password", ["hunter%zz2", "my@hunter2"])
def test_a_url_that_the_driver_cannot_read_is_not_quoted(shop, password):
    project = load_project(shop.project_dir, f"postgresql://a:{password}@127.0.0.1/c")
    with pytest.raises(UsageError) as raised, open_engine(shop.data, project):
        pass
    assert "hunter" not in str(raised.value)


def test_a_reader_needs_no_turn_and_cannot_write(shop):
    with (
        open_engine(shop.data, shop.project),
        open_engine(shop.data, shop.project, read_only=True) as reader,
    ):
        with pytest.raises(QueryError):
            reader.rows("select cast(store as integer) from gold.stores")
        assert reader.rows(TOTAL) == [(20,)]
        with pytest.raises(QueryError, match="read-only"):
            reader.stage(TOTAL)


def test_runs_from_two_machines_take_turns_and_load_a_file_once(shop, tmp_path):
    machines = [shop, another_machine(shop, tmp_path)]
    for machine in machines:
        land_sales(machine, 2, sale("c", 2))
    waiting = "select 1 from pg_locks where locktype = 'advisory' and not granted"
    with open_engine(shop.data, shop.project):
        runs = [machine.start("run", "--json") for machine in machines]
        while len(ask(shop.target, waiting)) < 2:
            assert [run.poll() for run in runs] == [None, None]
            time.sleep(0.1)
    outputs = [run.communicate(timeout=120) for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert all("Waiting for another run" in stderr for _, stderr in outputs)
    added = [json.loads(stdout)["tables"]["bronze.sales"]["rows_added"] for stdout, _ in outputs]
    assert sorted(added) == [0, 1]
    assert [machine.released(TOTAL) for machine in machines] == [[(30,)], [(30,)]]


def test_machines_that_alternate_each_release_what_the_other_loaded(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_SPLIT_ABOVE_ROWS", 1)
    monkeypatch.setattr(parquet, "_DAY_FILE_ROWS", 0)
    declare_latest_sales(shop, release=True, partition_by="sold_at")
    machines = [shop, another_machine(shop, tmp_path)]
    everything = "select * from silver.latest_sales order by sale_id"
    for day in range(2, 7):
        machine = machines[day % 2]
        land_sales(machine, day, sale(f"n{day}", day), sale(f"n{day - 2}", day))
        machine.run().good()
        assert machine.released(everything) == machine.rows(everything)
    assert len(list(shop.data.current_release.glob("latest_sales/*"))) > 1
    assert shop.rows("select count(*), count(distinct _batch_id) from bronze.sales") == [(12, 6)]


def test_a_restored_dump_carries_on_where_the_backup_was_made(shop, new_target, tmp_path):
    dump = tmp_path / "warehouse.dump"
    subprocess.run([program("pg_dump"), "-Fc", "-f", dump, shop.target], check=True)
    land_sales(shop, 2, sale("c", 2))
    shop.run().good()

    restored = another_machine(shop, shop.root)
    restored.target = new_target()
    subprocess.run([program("pg_restore"), "-d", restored.target, dump], check=True)
    land_sales(restored, 2, sale("d", 2, "70.00"))
    assert restored.run().failed == {"bronze.sales": "blocked"}
    assert restored.run(start_anew=True).good()["bronze.sales"].rows_added == 1
    assert restored.released(TOTAL) == [(90,)]
    assert {outcome.status for outcome in restored.run().values()} == {Status.UNCHANGED}


def test_a_ledger_of_a_newer_format_is_refused(shop):
    ask(shop.target, """update audit.ledger set body = '{"version": 99}' where kind = 'format'""")
    with pytest.raises(UsageError, match=r"format 99.*Upgrade"), shop.opened():
        pass
