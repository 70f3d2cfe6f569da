"""Schedule and sensors, evaluated against a real Dagster instance with no daemon."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)

from audit_assets.defs.ownership import Owner, build_run_tags
from audit_assets.defs.runs import follow_runs
from audit_assets.defs.schedules import build_schedules
from audit_assets.defs.sensors import MissingMaterializationsError, build_sensors
from audit_assets.monitoring.deadlines import DAEMON, MISSING_SENSOR
from audit_assets.project.model.tables import Calendar, Retention
from audit_assets.settings import DataDir, Settings
from audit_assets.state.journal_schema import TABLES
from audit_assets_tests.monitoring.conftest import data, open_shop, receiver, shop  # noqa: F401
from audit_assets_tests.monitoring.shop import DAY, HOUR, MONDAY, chain

# ruff: noqa: F811  (the fixtures above are used by name)

FACTS = dg.AssetKey(["gold", "facts"])
HOURLY = {"deadline": Calendar("0 * * * *", "UTC")}


@dg.job
def audit_pipeline():
    pass


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def sensors(shop):
    found = build_sensors(Settings(shop.project.root, shop.data), shop.project, audit_pipeline)
    assert {sensor.default_status for sensor in found} == {dg.DefaultSensorStatus.RUNNING}
    return {sensor.name: sensor for sensor in found}


def tick(shop, instance, name=MISSING_SENSOR):
    return sensors(shop)[name](dg.build_sensor_context(instance=instance))


def evaluations(instance, key=FACTS):
    check = dg.AssetCheckKey(key, "fresh")
    history = instance.event_log_storage.get_asset_check_execution_history(check, limit=10)
    return [record.evaluation for record in reversed(history)]


def queue(instance, tags):
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("audit_assets"), "repository")
    return instance.create_run_for_job(
        audit_pipeline,
        status=dg.DagsterRunStatus.QUEUED,
        tags=tags,
        remote_job_origin=RemoteJobOrigin(repository, audit_pipeline.name),
    )


def test_a_missing_asset_turns_red_once_alerts_once_and_fails_every_tick(
    open_shop, instance, receiver
):
    shop, now = open_shop(chain(HOURLY)), datetime.now(UTC)
    shop.notify(now - 2 * HOUR)
    for _ in range(2):
        with pytest.raises(MissingMaterializationsError, match=r"gold.facts: Not mat.*never built"):
            tick(shop, instance)
    for key in (FACTS, dg.AssetKey(["release", "current"])):
        assert [(e.passed, e.severity.value) for e in evaluations(instance, key)] == [
            (False, "ERROR")
        ]
    assert {DAEMON, MISSING_SENSOR} <= set(shop.journal.snapshot().heartbeats)

    shop.run(datetime.now(UTC))
    assert isinstance(tick(shop, instance), dg.SkipReason)
    assert [evaluation.passed for evaluation in evaluations(instance)] == [False, True]
    assert receiver.kinds == ["missed", "recovered"]


@pytest.mark.parametrize(("age", "severity"), [(30 * HOUR, "WARN"), (3 * DAY, "ERROR")])
def test_data_age_is_judged_between_runs_on_the_latest_materialization(
    shop, instance, age, severity
):
    shop.run(datetime.now(UTC) - age)
    instance.report_runless_asset_event(dg.AssetMaterialization(FACTS))
    tick(shop, instance)
    (evaluation,) = evaluations(instance)
    (materialization,) = instance.fetch_materializations(FACTS, limit=1).records
    assert (evaluation.passed, evaluation.severity.value) == (False, severity)
    assert evaluation.target_materialization_data.storage_id == materialization.storage_id


def test_the_daemon_is_not_missed_between_the_ticks_of_its_only_sensor(open_shop, instance):
    shop = open_shop(chain(monitor_interval=HOUR))
    tick(shop, instance)
    assert shop.notify(datetime.now(UTC) + HOUR).incidents == ()
    tick(shop, instance, "run_deadlines")
    tick(shop, instance)
    assert [i.kind for i in shop.notify(datetime.now(UTC) + HOUR).incidents] == ["down"]


def test_a_tick_that_crashes_leaves_only_the_daemons_heartbeat(shop, instance):
    shop.journal.connection.execute(TABLES.insert().values(table_key="a.b", state="damaged"))
    with pytest.raises(Exception, match="damaged"):
        tick(shop, instance)
    assert list(shop.journal.heartbeats()) == [DAEMON]


def test_only_our_runs_get_a_deadline_and_from_when_they_are_queued(shop, instance):
    ours, _theirs = queue(instance, build_run_tags(shop.project)), queue(instance, {})
    tick(shop, instance, "run_deadlines")
    assert [run.run_id for run in shop.journal.runs()] == [ours.run_id]
    assert "hung" in [i.kind for i in shop.notify(datetime.now(UTC) + HOUR).incidents]


def test_a_run_that_died_before_it_could_report_itself_is_one_alert(shop, instance, receiver):
    instance.report_run_failed(queue(instance, build_run_tags(shop.project)))
    for _ in range(2):
        tick(shop, instance, "run_deadlines")
    assert receiver.kinds == ["broke"]


def test_a_run_from_the_ui_without_our_tags_is_followed_to_its_end(shop, instance):
    run, now = queue(instance, {}), datetime.now(UTC)
    shop.journal.run_started(run.run_id, now, now + HOUR)
    instance.report_run_canceled(run)
    follow_runs(instance, Owner(shop.project, shop.data), shop.journal, now)
    assert "was canceled" in shop.journal.runs()[0].message


def test_a_sensor_deletes_runs_that_are_past_retention(shop, instance):
    instance.report_run_failed(queue(instance, build_run_tags(shop.project)))
    for history, left in ((DAY, 1), (timedelta(seconds=-2), 0)):
        shop.project = replace(shop.project, retention=Retention(history=history))
        tick(shop, instance, "run_retention")
        assert instance.get_runs_count() == left


def test_retention_skips_and_deletes_no_log_where_runs_cannot_be_deleted(
    shop, tmp_path, monkeypatch
):
    def refuse(self, run_id):
        raise Exception("Only the service may do that.")

    shop.project = replace(shop.project, retention=Retention(history=timedelta(seconds=-2)))
    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        tags = build_run_tags(shop.project)
        run_id = audit_pipeline.execute_in_process(instance=instance, tags=tags).run_id
        monkeypatch.setattr(type(instance.run_storage), "delete_run", refuse)
        skipped = tick(shop, instance, "run_retention")
        assert "cannot delete runs: Only the service may" in skipped.skip_message
        assert instance.all_logs(run_id) and list((tmp_path / "storage" / run_id).rglob("*.err"))


def test_a_run_starts_once_when_files_have_landed_and_settled(shop, instance):
    assert "landed_files" not in sensors(shop)
    shop.project = replace(shop.project, run_on_arrival=True)
    sensor, context = sensors(shop)["landed_files"], dg.build_sensor_context(instance=instance)
    file = shop.data.landing / "orders" / "a.csv"
    file.parent.mkdir(parents=True)
    started = []
    for text in (None, None, "id\n", "id\n1\n", None, None, "id\n22\n", None):
        if text:
            file.write_text(text)
        started.append(isinstance(sensor(context), dg.RunRequest))
    assert started == [0, 0, 0, 0, 1, 0, 0, 1]


def test_the_schedule_is_on_skips_holidays_and_lets_no_runs_pile_up(tmp_path):
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    instance = dg.DagsterInstance.from_config(str(tmp_path))
    project = chain(schedule=Calendar("@daily", "America/Sao_Paulo", "BR"))
    (schedule,) = build_schedules(Owner(project, DataDir(tmp_path)), audit_pipeline)
    assert (schedule.cron_schedule, schedule.execution_timezone) == (
        "0 0 * * *",
        "America/Sao_Paulo",
    )
    assert schedule.default_status is dg.DefaultScheduleStatus.RUNNING

    def fire(day):
        at = datetime.fromisoformat(f"{day}T00:00-03:00")
        return schedule(dg.build_schedule_context(instance, at))

    assert "Carnival" in fire("2026-02-17").skip_message
    assert fire("2026-02-18").tags["dagster/max_runtime"] == "1815"
    queue(instance, build_run_tags(project) | {"dagster/schedule_name": schedule.name})
    assert "is queued" in fire("2026-02-19").skip_message
    assert isinstance(schedule(dg.build_schedule_context(None, MONDAY)), dg.RunRequest)
    assert build_schedules(Owner(chain(), DataDir(tmp_path)), audit_pipeline) == []
