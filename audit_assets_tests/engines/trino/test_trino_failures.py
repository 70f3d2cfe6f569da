"""A cluster that is away or dies, runs that are killed, and other programs that write."""

import signal
import socket
import threading
import time
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from audit_assets.engines.changes import LedgerRecord, Patch, Replace
from audit_assets.engines.opening import open_engine
from audit_assets.errors import BrokeError, QueryError, UsageError
from audit_assets.project.loading import load_project
from audit_assets_tests.engines import trino_cluster
from audit_assets_tests.engines.shared_shop import ask, connect
from audit_assets_tests.engines.trino.gateway import Gateway, forward
from audit_assets_tests.sales import declare_latest_sales, declare_sales, land_sales, sale

pytestmark = pytest.mark.engines("trino")

TOTAL = "select sum(total) from silver.latest_sales"
STATED_SECONDS = 60


@pytest.fixture
def shop(workspace):
    """A published total of 20, and a file in Bronze that makes it 60."""
    declare_sales(workspace)
    declare_latest_sales(workspace, release=True)
    workspace.edit("audit_project.yml", "name: shop", "name: shop\nretries: 0")
    land_sales(workspace, 1, sale("a"), sale("b"))
    workspace.run().good()
    land_sales(workspace, 2, sale("a", 2, "50.00"))
    workspace.run("bronze.sales").good()
    return workspace


@pytest.fixture
def idle(workspace):
    declare_sales(workspace)
    return workspace


def address_of(workspace):
    from audit_assets.engines.trino.address import parse

    return parse(workspace.target)


def data_files(workspace):
    address = address_of(workspace)
    return set(Path(urlsplit(address.warehouse).path).glob(f"{address.prefix}*/**/*.parquet"))


def assert_intact_and_the_next_run_finishes(shop, files):
    assert shop.rows(TOTAL) == shop.released(TOTAL) == [(20,)]
    assert data_files(shop) == files
    shop.run().good()
    assert shop.released(TOTAL) == [(60,)]
    assert shop.value("select count(*) from bronze.sales") == 3


def test_a_worker_killed_in_mid_publish_or_a_dead_coordinator_is_exit_3_and_loses_nothing(
    shop, monkeypatch
):
    from audit_assets.engines.trino.client import Client

    (cluster,) = trino_cluster.running
    execute, files, deaths = Client.execute, data_files(shop), []

    def run_while_killing(node):
        def dying(client, statement):
            if statement.startswith("merge into"):
                # Frozen first, so that the statement is surely under way when the node goes.
                cluster.worker.process.send_signal(signal.SIGSTOP)
                threading.Timer(2, node.kill).start()
                deaths.append(time.monotonic())
            return execute(client, statement)

        with monkeypatch.context() as patch:
            patch.setattr(Client, "execute", dying)
            result = shop.invoke("run")
        assert time.monotonic() - deaths.pop() < STATED_SECONDS
        assert result.exit_code == 3, result.output
        assert shop.released(TOTAL) == [(20,)]
        return " ".join(result.output.split())

    try:
        assert "lost a worker" in run_while_killing(cluster.worker)
        assert "worker" in shop.run("silver.latest_sales")["silver.latest_sales"].message
        cluster.coordinator.kill()
        result = shop.invoke("run")
        assert result.exit_code == 3
        assert "does not answer" in " ".join(result.output.split())
    finally:
        cluster.restart()
    assert_intact_and_the_next_run_finishes(shop, files)


def test_a_write_whose_every_answer_is_lost_once_at_a_gateway_runs_once(idle):
    from audit_assets.engines.trino.client import Client

    address, seen = address_of(idle), set()

    def lose_first_answers(method, path, headers, body):
        answer = forward(address.port, method, path, headers, body)
        if (path, body) in seen:
            return answer
        seen.add((path, body))
        return 504, {}, b""

    with open_engine(idle.data, idle.project) as engine:
        engine.publish([Replace("gold.n", engine.stage("select 1 as n", becomes="gold.n"))], [])
    table = f"{address.prefix}gold.n"
    with Gateway(lose_first_answers) as gateway:
        client = Client(replace(address, port=gateway.server_port), idle.project)
        with closing(client):
            assert client.execute(f"insert into {table} values (2)") == 1
            assert list(chain(*client.pages(f"select n from {table} order by n"))) == [[1], [2]]


def test_a_dead_worker_is_exit_3_in_time_on_a_server_that_lists_no_nodes(shop, monkeypatch):
    from audit_assets.engines.trino.client import Client

    (cluster,) = trino_cluster.running
    port, deaths = address_of(shop).port, []

    def hide_nodes(method, path, headers, body):
        if body.startswith(b"merge into") and not deaths:
            cluster.worker.process.send_signal(signal.SIGSTOP)
            threading.Timer(2, cluster.worker.kill).start()
            deaths.append(time.monotonic())
        is_hidden = path.startswith("/v1/node")
        return (404, {}, b"") if is_hidden else forward(port, method, path, headers, body)

    try:
        with Gateway(hide_nodes) as gateway:
            monkeypatch.setattr(
                "audit_assets.engines.trino.engine.Client",
                lambda address, project: Client(
                    replace(address, port=gateway.server_port), project
                ),
            )
            result = shop.invoke("run")
        assert time.monotonic() - deaths[0] < STATED_SECONDS
        assert result.exit_code == 3, result.output
        assert "worker" in result.output
        assert shop.released(TOTAL) == [(20,)]
    finally:
        cluster.restart()


def test_a_run_killed_between_the_data_and_its_ledger_entry_loses_and_repeats_nothing(shop):
    address, files = address_of(shop), data_files(shop)
    waiting = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and query ~ 'ledger'"
    with connect(address.metastore) as holder:
        holder.execute("begin")
        holder.execute(
            "select from audit_assets_ledger "
            "where prefix = %s and table_name = 'silver.latest_sales' for update",
            [address.prefix],
        )
        run = shop.start("run")
        try:
            give_up = time.monotonic() + 300
            while not ask(address.metastore, waiting):
                assert time.monotonic() < give_up
                assert run.poll() is None, run.communicate()
                time.sleep(0.1)
            with open_engine(shop.data, shop.project, read_only=True) as reader:
                assert reader.rows(TOTAL) == [(20,)]
        finally:
            run.kill()
            run.communicate()
    assert data_files(shop) > files
    assert_intact_and_the_next_run_finishes(shop, files)


def test_a_table_that_another_program_changed_meanwhile_is_not_overwritten(idle):
    address = address_of(idle)
    with open_engine(idle.data, idle.project) as engine:
        engine.publish([Replace("gold.n", engine.stage("select 1 as n", becomes="gold.n"))], [])
        rebuilt = Replace("gold.n", engine.stage("select 2 as n", becomes="gold.n"))
        trino_cluster.ask(address.port, f"insert into {address.prefix}gold.n values (3)")
        with pytest.raises(BrokeError, match="Another program changed"):
            engine.publish([rebuilt], [LedgerRecord("state", "gold.n", "", {})])
        engine.clear_stage()
        assert engine.rows("select n from gold.n order by n") == [(1,), (3,)]
        assert engine.records() == []


def test_a_second_writer_waits_its_turn_and_a_reader_does_not(idle):
    told, order = threading.Event(), []

    def second():
        with open_engine(idle.data, idle.project, lambda message: told.set()):
            order.append("second")

    waiter = threading.Thread(target=second)
    with open_engine(idle.data, idle.project):
        waiter.start()
        assert told.wait(60)
        with open_engine(idle.data, idle.project, read_only=True) as reader:
            assert reader.records() == []
            with pytest.raises(QueryError, match="read-only"):
                reader.publish([Patch("gold.n", "gold.n", ("n",))], [])
        order.append("first")
    waiter.join()
    assert order == ["first", "second"]


def test_a_coordinator_that_never_answers_is_given_up_on(idle, monkeypatch):
    monkeypatch.setattr("audit_assets.engines.trino.client.SILENCE_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = idle.target.replace(f":{address_of(idle).port}/", f":{silent.getsockname()[1]}/")
        project = load_project(idle.project_dir, url)
        with pytest.raises(BrokeError, match="does not answer"), open_engine(idle.data, project):
            pass


def test_a_wrong_metastore_or_catalog_is_named_as_the_cause(idle, postgres_server):
    other = trino_cluster.running[0].new_target(metastore=postgres_server.new_database())
    for url in (other, idle.target.replace("/lake?", "/pond?")):
        with (
            open_engine(idle.data, load_project(idle.project_dir, url)) as engine,
            pytest.raises(BrokeError, match="catalog-name"),
        ):
            engine.stage("select 1 as n")


@pytest.mark.parametrize(
    ("old", "new", "error", "reason"),
    [
        ("tests@", "tests:hunter2@", UsageError, r"trino\+https"),
        ("/lake?", "/?", UsageError, "catalog"),
        ("warehouse=", "hunter2=", UsageError, "takes only"),
        ("warehouse=file", "warehouse=", UsageError, "needs warehouse"),
        ("schema_prefix=", "schema_prefix=A", UsageError, "lower-case"),
        ("%3Apw", "%3Ahunter2%25zz", UsageError, "not a valid PostgreSQL URL"),
        ("%3Apw", "%3Ahunter2", BrokeError, "authentication failed"),
    ],
)
def test_a_wrong_url_is_explained_and_not_repeated(idle, old, new, error, reason):
    project = load_project(idle.project_dir, idle.target.replace(old, new))
    with pytest.raises(error, match=reason) as raised, open_engine(idle.data, project):
        pass
    assert "hunter2" not in str(raised.value)
