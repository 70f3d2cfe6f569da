from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
import yaml

from audit_assets.defs import instance as module
from audit_assets.defs.instance import (
    MANAGED_HEADER,
    prepare_home,
    prune_runs,
)
from audit_assets.defs.internals import open_instance
from audit_assets.defs.ownership import PROJECT_TAG, Owner, build_run_tags
from audit_assets.settings import DataDir
from audit_assets_tests.monitoring.shop import chain

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    return DataDir(tmp_path / 'São "Paulo": #data')


def test_dagster_takes_the_settings(data):
    with dg.DagsterInstance.from_config(str(prepare_home(data))) as instance:
        assert not instance.telemetry_enabled
        assert instance.run_monitoring_enabled
        # Each of these would end anyone's runs.
        assert not instance.run_monitoring_max_runtime_seconds
        assert instance.run_monitoring_start_timeout_seconds > 365 * 24 * 3600
        assert instance.run_monitoring_cancel_timeout_seconds > 365 * 24 * 3600
        assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 1
    assert (data.dagster_home / "history" / "event_log.db").exists()


def test_the_checkouts_own_file_has_the_same_settings(data):
    written = yaml.safe_load((prepare_home(data) / "dagster.yaml").read_text())
    del written["event_log_storage"]  # It names a folder, which `dagster dev` picks for itself.
    assert yaml.safe_load((Path(__file__).parents[2] / "dagster.yaml").read_text()) == written


def test_the_file_is_rewritten_only_when_it_is_ours_and_out_of_date(data):
    file = prepare_home(data) / "dagster.yaml"
    first = file.stat().st_ino
    prepare_home(data)
    assert file.stat().st_ino == first
    file.write_text(MANAGED_HEADER + "run_monitoring: {enabled: true, max_runtime_seconds: 1815}")
    prepare_home(data)
    assert "max_runtime" not in file.read_text()
    file.write_text(own := file.read_text().removeprefix(MANAGED_HEADER))
    prepare_home(data)
    assert file.read_text() == own


def test_a_home_with_a_past_of_its_own_is_left_alone(data, tmp_path, monkeypatch):
    (tmp_path / "home" / "history").mkdir(parents=True)
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    assert not (prepare_home(data) / "dagster.yaml").exists()


OWNER = Owner(chain(), DataDir(Path("/nowhere")))


@dg.asset(op_tags=OWNER.step_tags)
def rarely():
    pass


@dg.asset(op_tags=OWNER.step_tags)
def daily():
    pass


def test_old_runs_go_with_their_logs_but_not_a_last_materialization_nor_anothers_run(
    data, monkeypatch
):
    ours = build_run_tags(chain())
    monkeypatch.setattr(module, "MAX_PRUNED", 1)
    with dg.DagsterInstance.from_config(str(prepare_home(data))) as instance:
        runs = [(rarely, ours), (daily, {PROJECT_TAG: "other"}), *[(daily, ours)] * 3]
        rare, theirs, first, second, last = (
            dg.materialize([asset], instance=instance, tags=tags).run_id for asset, tags in runs
        )
        job = dg.GraphDefinition("idle").to_job()
        unfinished = instance.create_run_for_job(job, tags=ours).run_id
        logs, now = data.dagster_home / "storage" / first, datetime.now(UTC)
        assert list(logs.rglob("*.err")) and instance.all_logs(first)

        assert prune_runs(instance, OWNER, now + timedelta(days=89)) == 0
        later = now + timedelta(days=91)
        assert prune_runs(instance, OWNER, later) == 1
        assert instance.has_run(second) and not instance.has_run(first)
        assert not logs.exists() and not instance.all_logs(first)
        assert [prune_runs(instance, OWNER, later) for _ in range(2)] == [1, 0]
        assert {run.run_id for run in instance.get_runs()} == {rare, theirs, last, unfinished}
        assert instance.fetch_materializations(rarely.key, limit=1).records


@dg.asset(check_specs=[dg.AssetCheckSpec("holds", asset="checked")], op_tags=OWNER.step_tags)
def checked(context):
    if context.run.tags["how"] == "breaks":
        raise dg.Failure
    if context.run.tags["how"] == "blocked":
        yield dg.AssetCheckResult(passed=False)
        raise dg.Failure
    yield dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])


def assert_check_results_are_pruned(instance):
    def run(how, tags):
        tags = tags | {"how": how}
        return dg.materialize([checked], instance=instance, tags=tags, raise_on_error=False).run_id

    theirs = run("passes", {})
    hows = ("passes", "blocked", "passes", "blocked", "breaks", "breaks")
    *_, published, evaluated, _, planned = (run(how, build_run_tags(chain())) for how in hows)
    assert prune_runs(instance, OWNER, datetime.now(UTC) + timedelta(days=91)) == 5
    left = instance.event_log_storage.get_asset_check_execution_history(*checked.check_keys, 10)
    assert [record.run_id for record in left] == [planned, evaluated, published, theirs]
    assert left[1].evaluation.passed is False


@pytest.mark.parametrize(
    "opening", [dg.DagsterInstance.from_config, open_instance], ids=["stock", "pooled"]
)
def test_old_runs_go_with_their_check_results_but_for_each_checks_last(data, opening):
    home = prepare_home(data)
    with opening(home if opening is open_instance else str(home)) as instance:
        assert_check_results_are_pruned(instance)


@pytest.mark.engines("postgres")
def test_check_results_are_pruned_on_postgresql_too(workspace, tmp_path):
    url = workspace.target.replace("postgresql", "postgresql+psycopg2", 1)
    storage = {"storage": {"postgres": {"postgres_url": url}}}
    with dg.instance_for_test(storage, temp_dir=str(tmp_path)) as instance:
        assert_check_results_are_pruned(instance)
