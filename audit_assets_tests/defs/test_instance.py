from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest
import yaml

from audit_assets.defs.instance import MANAGED, prepare_home
from audit_assets.settings import DataDir
from audit_assets_tests.watch.shop import chain


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    return DataDir(tmp_path / 'São "Paulo": #data')


def test_dagster_takes_the_settings(data):
    with dg.DagsterInstance.from_config(str(prepare_home(data, chain()))) as instance:
        assert not instance.telemetry_enabled
        assert instance.run_monitoring_enabled
        assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 1
    assert (data.dagster_home / "history" / "event_log.db").exists()


def test_the_checkouts_own_file_has_the_same_settings(data):
    written = yaml.safe_load((prepare_home(data, chain()) / "dagster.yaml").read_text())
    del written["event_log_storage"]  # It names a folder, which `dagster dev` picks for itself.
    assert yaml.safe_load((Path(__file__).parents[2] / "dagster.yaml").read_text()) == written


def test_the_file_is_rewritten_only_when_it_is_ours_and_out_of_date(data):
    file = prepare_home(data, chain()) / "dagster.yaml"
    first = file.stat().st_ino
    prepare_home(data, chain())
    assert file.stat().st_ino == first
    prepare_home(data, chain(run_deadline=timedelta(hours=2)))
    assert "max_runtime_seconds: 7215" in file.read_text()
    file.write_text(own := file.read_text().removeprefix(MANAGED))
    prepare_home(data, chain())
    assert file.read_text() == own


def test_a_home_with_a_past_of_its_own_is_left_alone(data, tmp_path, monkeypatch):
    (tmp_path / "home" / "history").mkdir(parents=True)
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    assert not (prepare_home(data, chain()) / "dagster.yaml").exists()
