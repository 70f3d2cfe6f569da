"""Debian's PostgreSQL on loopback, in a folder of its own."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    path = found[-1] if found else shutil.which(name)
    assert path, f"{name} was not found. Install the package postgresql."
    return str(path)


class PostgresServer:
    host, user = "127.0.0.1", "auditor"

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.password = f"pw{secrets.token_hex(8)}"
        self._numbers = count(1)
        self._owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)

    def _run(self, name, *arguments, check=True):
        command = [program(name), "-D", str(self.folder / "data"), *arguments]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, **self._owner
        )
        assert not (check and done.returncode), done.stdout + done.stderr

    def create(self):
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        # A linguistic collation, as most servers have, so that depending on the default shows.
        self._run(
            *("initdb", "-U", "postgres", "--pwfile", "password", "-A", "scram-sha-256", "-N"),
            *("-E", "UTF8", "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=pt-BR"),
        )
        self.start()
        self.administer(f"create role {self.user} login password '{self.password}'")

    def start(self, *, durable=False):
        options = (
            f"-p {self.port} -c listen_addresses={self.host} -c unix_socket_directories= "
            f"-c fsync={'on' if durable else 'off'} -c timezone=Asia/Tokyo -c datestyle=SQL,DMY"
        )
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        """As a crash would: nothing is finished or flushed."""
        self._run("pg_ctl", "-w", "-m", "immediate", "stop", check=False)

    def url(self, database, user=user):
        return f"postgresql://{user}:{self.password}@{self.host}:{self.port}/{database}"

    def administer(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres", "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        """The URL of an empty database, for its owner, who has no other privilege."""
        name = f"warehouse_{next(self._numbers)}"
        self.administer(f"create database {name} owner {self.user} strategy file_copy")
        return self.url(name)


@contextmanager
def running():
    # Not under pytest's folder, which only the present user may enter.
    server = PostgresServer(Path(tempfile.mkdtemp(prefix="audit-assets-postgres-")))
    try:
        server.create()
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.folder, ignore_errors=True)
