"""Debian's MariaDB on loopback, in a folder of its own."""

import getpass
import secrets
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count

import pymysql

from audit_assets_tests.engines.postgres_server import free_port


class MariaDbServer:
    def __init__(self):
        self.port, self.password = free_port(), f"pw{secrets.token_hex(8)}"
        self._numbers = count(1)

    def connect(self):
        return pymysql.connect(
            host="127.0.0.1", port=self.port, user="auditor", password=self.password
        )

    def new_database(self):
        name = f"erp_{next(self._numbers)}"
        with self.connect() as connection:
            connection.cursor().execute(f"create database {name} character set latin1")
        return f"mysql://auditor:{self.password}@127.0.0.1:{self.port}/{name}"


@contextmanager
def running():
    server = MariaDbServer()
    with tempfile.TemporaryDirectory(prefix="audit-assets-mariadb-") as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        common += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        subprocess.run(["mariadb-install-db", *common], check=True, capture_output=True)
        with open(f"{folder}/init.sql", "w", encoding="utf-8") as script:  # noqa: PTH123
            script.write(
                f"grant all on *.* to auditor@'127.0.0.1' identified by '{server.password}';\n"
            )
        options = [f"--port={server.port}", "--bind-address=127.0.0.1", "--skip-name-resolve"]
        options += [f"--socket={folder}/socket", f"--init-file={folder}/init.sql"]
        options += ["--default-time-zone=+09:00", f"--log-error={folder}/log"]
        with subprocess.Popen(["/usr/sbin/mariadbd", *common, *options]) as process:
            try:
                _wait_for(server, process)
                yield server
            finally:
                process.kill()


def _wait_for(server, process):
    for _ in range(600):
        assert process.poll() is None, "MariaDB ended as it started."
        try:
            server.connect().close()
            return
        except pymysql.OperationalError:
            time.sleep(0.1)
    raise AssertionError("MariaDB did not start.")
