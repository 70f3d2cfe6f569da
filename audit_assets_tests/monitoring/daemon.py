"""A real Dagster daemon on a project of its own, with a model that can be made to hang."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from audit_assets.defs.instance import prepare_home
from audit_assets.redaction import ALERT_URLS
from audit_assets.settings import DataDir, Settings
from audit_assets_tests.monitoring.shop import write_project

HANGS = """import time


def model(dbt, session):
    dbt.source("orders")
    for _ in range(6000):
        time.sleep(0.1)
"""
MATERIALIZE_ALL = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "audit_assets", repositoryName: "__repository__",
    jobName: "__ASSET_JOB", assetSelection: [
        {path: ["bronze", "orders"]}, {path: ["gold", "facts"]}, {path: ["release", "current"]}
    ]}}) { ... on LaunchRunSuccess { run { id } } } }"""


def ask_the_ui(port, query):
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql",
        json.dumps({"query": query}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        (result,) = json.load(answer)["data"].values()
    return result


def is_serving(port):
    with suppress(OSError):
        return ask_the_ui(port, "{ version }")


class Stack:
    def __init__(self, root: Path, alert_url: str, settings: str, each: str) -> None:
        folder = write_project(root / "project", settings, each)
        (folder / "models/gold/facts.sql").unlink()
        (folder / "models/gold/facts.py").write_text(HANGS)
        self.data, self.log = DataDir(root / "data"), root / "daemon.log"
        (self.data.landing / "orders").mkdir(parents=True)
        (self.data.landing / "orders" / "orders.csv").write_text("id\nA1\n")
        home = prepare_home(self.data)
        self.instance = dg.DagsterInstance.from_config(str(home))
        self.environment = {
            **{name: value for name, value in os.environ.items() if "AUDIT_ASSETS" not in name},
            **Settings(folder, self.data).environment(),
            "DAGSTER_HOME": str(home),
            "DAGSTER_DISABLE_TELEMETRY": "1",
            ALERT_URLS: alert_url,
        }

    def call(self, module: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", module, *arguments]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=120
        )

    @contextmanager
    def running(self, *command: str, cwd: Path | None = None) -> Iterator[None]:
        """At the end it is killed with all its children, as by a power cut."""
        with self.log.open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def daemon(self):
        program = str(Path(sys.executable).with_name("dagster-daemon"))
        return self.running(program, "run", "-m", "audit_assets.definitions")

    def ticks(self, sensor: str) -> list:
        states = [s for s in self.instance.all_instigator_state() if s.instigator_name == sensor]
        return [
            t
            for s in states
            for t in self.instance.get_ticks(s.instigator_origin_id, s.selector_id)
        ]

    def wait_for(self, what: Callable[[], object], seconds: float = 120):
        give_up = time.monotonic() + seconds
        while not (found := what()):
            assert time.monotonic() < give_up, self.log.read_text()[-4000:]
            time.sleep(0.5)
        return found
