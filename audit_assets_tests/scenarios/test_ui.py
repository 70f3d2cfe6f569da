"""The buttons of Dagster's UI, with a real web server and daemon."""

import shutil
import subprocess
import sys
from contextlib import closing

import dagster as dg
import pytest

from audit_assets import read
from audit_assets.settings import Settings
from audit_assets_tests.engines.postgres_server import free_port
from audit_assets_tests.engines.supervised import ROOT, UNSHARE, Supervisor
from audit_assets_tests.monitoring.daemon import MATERIALIZE_ALL, Stack, ask_the_ui, is_serving
from audit_assets_tests.monitoring.receiver import Receiver

TELLS_WHAT_IT_SEES = """import os
from pathlib import Path

import pandas


def model(dbt, session):
    import neighbour

    dbt.source("orders")
    seen = [os.environ["IN_BOTH"], os.environ["IN_FILE"], Path("note").read_text(), neighbour.WORD]
    return pandas.DataFrame({"id": [" ".join(seen)]})
"""
TERMINATE = 'mutation { terminateRun(runId: "%s") { __typename } }'


@pytest.fixture(autouse=True)
def no_dagster_home(monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)


def test_under_dev_flags_win_over_a_dotenv_file_and_materialize_all_is_watched(tmp_path):
    with Receiver() as receiver:
        stack, port = Stack(tmp_path, receiver.url, "schedule: null", ""), free_port()
        project, wrong = tmp_path / "project", tmp_path / "wrong"
        (project / "models/gold/facts.py").write_text(TELLS_WHAT_IT_SEES)
        (tmp_path / "note").write_text("note")
        (tmp_path / "neighbour.py").write_text("WORD = 'module'")
        (tmp_path / ".env").write_text(
            f"AUDIT_ASSETS_PROJECT=project\nAUDIT_ASSETS_DATA_DIR={wrong}\nDAGSTER_HOME={wrong}\n"
            "IN_BOTH=file\nIN_FILE=file\n"
        )
        del stack.environment["AUDIT_ASSETS_PROJECT"], stack.environment["AUDIT_ASSETS_DATA_DIR"]
        stack.environment["IN_BOTH"] = "environment"
        dev = ("-m", "audit_assets", "dev", "--port", str(port), "--data-dir", "data")
        with stack.instance as instance, stack.running(sys.executable, *dev, cwd=tmp_path):
            stack.wait_for(lambda: is_serving(port))

            # The run's own process then dies as it loads the project.
            declared = (file := project / "audit_project.yml").read_text()
            file.write_text(declared + "shedule: x\n")
            died = ask_the_ui(port, MATERIALIZE_ALL)["run"]["id"]
            stack.wait_for(lambda: receiver.messages)
            assert receiver.titles == [f"[shop] broke: run {died[:8]} failed"]

            file.write_text(declared)
            worked = ask_the_ui(port, MATERIALIZE_ALL)["run"]["id"]
            stack.wait_for(lambda: instance.get_run_by_id(worked).is_finished)
            assert receiver.kinds == ["broke", "recovered"]
            for run_id in (died, worked):
                tags = instance.get_run_by_id(run_id).tags
                assert (tags["audit_assets/project"], tags["dagster/max_runtime"]) == (
                    "shop",
                    "1815",
                )
    facts = read("gold.facts", project_dir=project, data_dir=stack.data.root)
    assert list(facts["id"]) == ["environment file note module"]
    assert not wrong.exists()


def test_terminate_ends_a_run_though_each_unit_has_a_private_temporary_folder(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("This system gives its users no mount namespaces.")
    stack, port = Stack(tmp_path, "", "schedule: null", ""), free_port()
    stack.instance.dispose()
    settings = Settings(tmp_path / "project", stack.data).environment() | {
        "AUDIT_ASSETS_JOURNAL_URL": "",
        "DAGSTER_POSTGRES_URL": "postgresql+psycopg2://",  # The settings below do not use it.
        "DAGSTER_HOME": str(home := tmp_path / "dagster"),
        "DAGSTER_WEBSERVER_PORT": str(port),
    }
    with closing(Supervisor(tmp_path, settings, private_tmp=True)) as site:
        shutil.copy(ROOT / "dagster.yaml", home)
        with dg.DagsterInstance.from_config(str(home)) as instance:
            site.start("webserver")
            site.start("daemon")
            site.wait_for(lambda: is_serving(port))
            run_id = ask_the_ui(port, MATERIALIZE_ALL)["run"]["id"]
            orders = dg.AssetKey(["bronze", "orders"])
            site.wait_for(lambda: instance.get_latest_materialization_event(orders))
            assert ask_the_ui(port, TERMINATE % run_id)["__typename"] == "TerminateRunSuccess"
            site.wait_for(lambda: instance.get_run_by_id(run_id).is_finished)
            assert instance.get_run_by_id(run_id).status is dg.DagsterRunStatus.CANCELED
    assert not stack.data.current_release.exists()
