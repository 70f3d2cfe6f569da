"""A Trino coordinator and a separate worker on loopback, with an Iceberg catalog in PostgreSQL."""

import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener
from uuid import uuid4

CATALOG = "lake"
START_SECONDS = 300

# Test queries are short, so optimizing their code would cost more than running it.
QUICK_START = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:MetaspaceSize=512M",
    "-Xms1G",
)
# Together these spare an eighth of the CPU of short queries. The benchmark goes without them.
SPARING_OPTIONS = (
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:+UseTransparentHugePages",
)
SPARING_PROPERTIES = {
    "query.remote-task.enable-adaptive-request-size": "false",
    "task.per-operator-cpu-timer-enabled": "false",
}

running = []
"""The cluster behind `targets`, for the tests that break it."""


def installation():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = Path(os.environ.get("AUDIT_ASSETS_TEST_TRINO") or cache / "audit-assets/trino-434")
    if not (prefix / "opt/trino-server").is_dir():
        raise RuntimeError(f"Trino is not installed in {prefix}. Run .ci/install-trino.")
    return prefix


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_properties(path, properties):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


def ask(port, statement):
    """As any other client of the cluster would."""
    from trino.dbapi import connect

    with connect("127.0.0.1", port, "tests", catalog=CATALOG) as connection:
        return connection.cursor().execute(statement).fetchall()


class Node:
    def __init__(self, root, name, port, options, properties):
        self.folder, self.port, self.options, self.process = root / name, port, options, None
        self.properties = {
            "node.environment": "test",
            "node.id": name,
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": port,
            "http-server.log.enabled": "false",
            "tracing.enabled": "false",
            "plugin.dir": root / "plugin",
            "catalog.config-dir": root / "catalog",
            **properties,
        }

    def start(self):
        prefix = installation()
        write_properties(self.folder / "config.properties", self.properties)
        command = [
            prefix / "bin/java",
            *self.options,
            "-XX:ReservedCodeCacheSize=256M",
            "-XX:+ExitOnOutOfMemoryError",
            "-Djdk.attach.allowAttachSelf=true",
            "-Duser.timezone=UTC",
            "-Dfile.encoding=UTF-8",
            f"-Dconfig={self.folder / 'config.properties'}",
            "-cp",
            prefix / "opt/trino-server/lib/*",
            "io.trino.server.TrinoServer",
        ]
        environment = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log
            )

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def get(self, path):
        request = Request(f"http://127.0.0.1:{self.port}{path}", headers={"X-Trino-User": "tests"})
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return json.load(response)

    def wait_until(self, is_ready):
        give_up = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < give_up:
            try:
                if is_ready():
                    return
            except OSError:
                pass
            time.sleep(0.25)
        log = (self.folder / "server.log").read_text()[-4000:]
        raise RuntimeError(f"Trino's {self.folder.name} did not start:\n{log}")


class Cluster:
    def __init__(self, root, metastore, *, large=False):
        """A `large` worker has the memory, and the optimizing compiler, for millions of rows."""
        self.root, self.metastore = root, metastore
        port = free_port()
        shared = {
            "discovery.uri": f"http://127.0.0.1:{port}",
            "query.max-history": 20,
            "query.min-expire-age": "30s",
            **({} if large else SPARING_PROPERTIES),
        }
        quick = QUICK_START if large else QUICK_START + SPARING_OPTIONS
        leading = {"coordinator": "true", "node-scheduler.include-coordinator": "false"}
        self.coordinator = Node(root, "coordinator", port, ("-Xmx1G", *quick), shared | leading)
        options = ("-Xmx8G", "-XX:+UseParallelGC") if large else ("-Xmx2G", *quick)
        memory = "4500MB" if large else "1300MB"
        working = {"coordinator": "false", "query.max-memory-per-node": memory}
        self.worker = Node(root, "worker", free_port(), options, shared | working)

    def start(self):
        (self.root / "plugin").mkdir()
        (self.root / "plugin/iceberg").symlink_to(
            installation() / "opt/trino-server/plugin/iceberg"
        )
        self._create_catalog()
        self.restart()

    def restart(self):
        self.stop()
        self.coordinator.start()
        self.worker.start()
        self.wait()

    def _create_catalog(self):
        import psycopg
        from psycopg.conninfo import conninfo_to_dict

        from audit_assets.engines.trino.metastore import CATALOG_TABLES

        with psycopg.connect(self.metastore) as connection:
            connection.execute(CATALOG_TABLES)
        database = conninfo_to_dict(self.metastore)
        catalog = {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "jdbc",
            "iceberg.jdbc-catalog.catalog-name": CATALOG,
            "iceberg.jdbc-catalog.driver-class": "org.postgresql.Driver",
            "iceberg.jdbc-catalog.connection-url": (
                f"jdbc:postgresql://127.0.0.1:{database['port']}/{database['dbname']}"
            ),
            "iceberg.jdbc-catalog.connection-user": database["user"],
            "iceberg.jdbc-catalog.connection-password": database.get("password", "unused"),
            "iceberg.jdbc-catalog.default-warehouse-dir": (self.root / "warehouse").as_uri(),
        }
        write_properties(self.root / f"catalog/{CATALOG}.properties", catalog)

    def wait(self):
        """Until the worker takes queries."""
        from trino.exceptions import Error

        def answers():
            with suppress(Error):
                nodes = ask(self.coordinator.port, "select count(*) from system.runtime.nodes")
                return nodes == [[2]]

        for node in (self.coordinator, self.worker):
            node.wait_until(lambda node=node: not node.get("/v1/info")["starting"])
        self.worker.wait_until(answers)

    def stop(self):
        self.worker.kill()
        self.coordinator.kill()

    def new_target(self, **settings):
        """The URL of an empty warehouse: schemas under a prefix of their own."""
        settings = {
            "metastore": self.metastore,
            "warehouse": (self.root / "warehouse").as_uri(),
            "schema_prefix": f"t{uuid4().hex[:8]}_",
            **settings,
        }
        return f"trino://tests@127.0.0.1:{self.coordinator.port}/{CATALOG}?{urlencode(settings)}"


@contextmanager
def started(metastore, *, large=False):
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trino-")))
        cluster = Cluster(root, metastore, large=large)
        stack.callback(cluster.stop)
        cluster.start()
        running.append(cluster)
        stack.callback(running.remove, cluster)
        yield cluster


@contextmanager
def targets(postgres_server):
    with started(postgres_server.new_database()) as cluster:
        yield cluster.new_target
