"""Which runs are watched, ended and deleted, on an instance that others use too."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.execution.plan.objects import StepSuccessData
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)

from audit_assets import build_definitions
from audit_assets.defs import runs
from audit_assets.defs.assembly import assemble
from audit_assets.defs.instance import prepare_home, prune_runs
from audit_assets.defs.internals import open_instance
from audit_assets.defs.ownership import JOB, PROJECT_TAG, Owner, build_run_tags
from audit_assets.defs.warehouse import LoadedProject
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.watchdog import Watchdog
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings
from audit_assets_tests.engines.supervised import DEPLOY
from audit_assets_tests.monitoring.conftest import data, open_shop, receiver  # noqa: F401
from audit_assets_tests.monitoring.shop import DAY, HOUR, MINUTE, write_project

# ruff: noqa: F811  (the fixtures above are used by name)

Status = dg.DagsterRunStatus
LIMIT = "dagster/max_runtime"


@dg.asset(deps=[dg.AssetKey(["gold", "facts"])])
def theirs():
    pass


@pytest.fixture
def shop(tmp_path, open_shop):
    return open_shop(load_project(write_project(tmp_path / "project", "schedule: null"), None))


@pytest.fixture
def instance(data):
    with open_instance(prepare_home(data)) as instance:
        yield instance


def define_job(shop, selection, data_dir=None):
    job = dg.define_asset_job("their_job", selection)
    ours = build_definitions(shop.project.root, data_dir or shop.data.root)
    merged = dg.Definitions.merge(ours, dg.Definitions(assets=[theirs], jobs=[job]))
    return merged.resolve_job_def(job.name)


def create(instance, job, status=Status.STARTED, location="audit_assets", **more):
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "repository")
    origin = RemoteJobOrigin(repository, job.name)
    return instance.create_run_for_job(job, status=status, remote_job_origin=origin, **more).run_id


def own(shop):
    return Owner(shop.project, shop.data, "audit_assets")


def follow(shop, instance, later=0 * HOUR, since=None):
    return runs.follow_runs(instance, own(shop), shop.journal, datetime.now(UTC) + later, since)


def create_one_of_each(shop, instance, status):
    """Gives our run, a mixed one, and those of others. Some of them carry our project's tag."""
    ours, tag = define_job(shop, ["gold/facts"]), {PROJECT_TAG: "shop"}
    twin = define_job(shop, ["gold/facts"], shop.data.root / "other")
    return (
        create(instance, ours, status),
        create(instance, define_job(shop, ["gold/facts", "theirs"]), status, tags=tag),
        create(instance, define_job(shop, ["theirs"]), status, tags=tag),
        create(instance, twin, status, tags=tag),
        create(instance, ours, status, location="staging", tags=tag),
    )


def list_with_status(instance, status):
    return {run.run_id for run in instance.get_runs(dg.RunsFilter(statuses=[status]))}


def test_a_run_with_any_of_our_steps_is_watched_and_one_with_no_other_is_ended_and_deleted(
    shop, instance
):
    ours, mixed, *others = create_one_of_each(shop, instance, Status.STARTED)
    follow(shop, instance)
    assert {run.run_id for run in shop.journal.runs()} == {ours, mixed}
    limits = {run.run_id: run.tags[LIMIT] for run in instance.get_runs() if LIMIT in run.tags}
    assert limits == {ours: "1815"}
    for run in instance.get_runs():
        instance.report_run_failed(run)
    assert prune_runs(instance, own(shop), datetime.now(UTC) + 91 * DAY) == 1
    assert list_with_status(instance, Status.FAILURE) == {mixed, *others}


@pytest.mark.parametrize(
    ("stuck", "end"), [(Status.STARTING, Status.FAILURE), (Status.CANCELING, Status.CANCELED)]
)
def test_only_our_run_is_ended_for_not_starting_or_not_stopping(shop, instance, stuck, end):
    ours, *_ = create_one_of_each(shop, instance, stuck)
    follow(shop, instance)
    assert not list_with_status(instance, end)
    follow(shop, instance, 4 * MINUTE)
    assert list_with_status(instance, end) == {ours}


def test_an_untagged_run_has_a_deadline_in_the_queue(shop, instance):
    create(instance, define_job(shop, ["gold/facts"]), Status.QUEUED)
    follow(shop, instance)
    assert "hung" in [incident.kind for incident in shop.notify(datetime.now(UTC) + HOUR).incidents]


@pytest.mark.parametrize("name", [LIMIT, f"{LIMIT}_seconds"])
def test_a_limit_that_the_user_gave_a_run_stays(shop, instance, name):
    run_id = create(instance, define_job(shop, ["gold/facts"]), tags={name: "9999"})
    follow(shop, instance)
    tags = instance.get_run_by_id(run_id).tags
    assert {key: value for key, value in tags.items() if LIMIT in key} == {name: "9999"}
    assert tags[PROJECT_TAG] == "shop"


def test_a_run_that_died_while_the_daemon_was_away_is_found_behind_a_backlog(
    shop, instance, receiver, monkeypatch
):
    monkeypatch.setattr(runs, "MAX_READ", 1)
    since = follow(shop, instance)
    for selection in (["theirs"], ["gold/facts"]):
        run_id = create(instance, define_job(shop, selection), Status.STARTING)
        instance.report_run_failed(instance.get_run_by_id(run_id))
    for _ in range(2):
        since = follow(shop, instance, HOUR, since)
    shop.notify(datetime.now(UTC))
    assert receiver.titles == [f"[shop] broke: run {run_id[:8]} failed"]


def test_a_refused_run_alerts_and_tags_itself_with_no_daemon(shop, instance, receiver):
    (shop.data.landing / "orders").mkdir(parents=True)
    for name in ("orders.csv", "synthetic_demo_orders.csv"):
        (shop.data.landing / "orders" / name).write_text("id\nA1\n")
    job = define_job(shop, ["bronze/orders", "gold/facts"])
    result = job.execute_in_process(instance=instance, raise_on_error=False)
    assert receiver.kinds == ["broke"]
    assert "must not mix" in receiver.messages[0]["message"]
    assert (
        instance.get_run_by_id(result.run_id).tags.items() >= build_run_tags(shop.project).items()
    )


def test_a_run_that_is_ended_before_a_table_is_not_recorded_as_a_success(shop, instance, receiver):
    def end_the_run(key):
        instance.report_run_canceling(instance.get_runs()[0])

    loaded = LoadedProject(Settings(shop.project.root, shop.data), shop.project, end_the_run)
    job = assemble(loaded).resolve_job_def(JOB)
    job.execute_in_process(instance=instance, raise_on_error=False)
    assert [(run.succeeded, run.outcomes) for run in shop.journal.runs()] == [(False, 0)]
    assert receiver.kinds == ["broke"]


ENDS_ITS_RUN = """import time

import dagster as dg


def model(dbt, session):
    with dg.DagsterInstance.from_config({home!r}) as instance:
        instance.report_run_canceling(instance.get_runs()[0])
    for _ in range({naps}):
        time.sleep(0.1)
    open({woke!r}, "w").close()
    return dbt.source("orders").select("id")
"""


@pytest.mark.parametrize("naps", [0, pytest.param(600, marks=pytest.mark.slow)])
def test_a_run_that_is_ended_where_no_socket_reaches_it_stops_and_publishes_nothing(
    shop, instance, naps
):
    models, woke = shop.project.root / "models/gold", shop.data.root / "woke"
    (models / "facts.sql").unlink()
    code = ENDS_ITS_RUN.format(home=str(shop.data.dagster_home), naps=naps, woke=str(woke))
    (models / "facts.py").write_text(code)
    (shop.data.landing / "orders").mkdir(parents=True)
    (shop.data.landing / "orders/orders.csv").write_text("id\nA1\n")
    job = build_definitions(shop.project.root, shop.data.root).resolve_job_def(JOB)
    job.execute_in_process(instance=instance, raise_on_error=False)
    assert instance.get_runs()[0].status is Status.CANCELED
    assert list(shop.journal.latest()) == ["bronze.orders"]
    assert not shop.data.current_release.exists()
    assert not (naps and woke.exists())


@pytest.mark.slow
def test_a_restart_of_the_deployed_daemon_fails_only_our_runs(shop, instance):
    ours, *_ = create_one_of_each(shop, instance, Status.STARTED)
    environment = Settings(shop.project.root, shop.data).environment() | {
        "DAGSTER_HOME": str(shop.data.dagster_home),
        "DAGSTER_POSTGRES_URL": "postgresql+psycopg2://",  # This home does not use it.
    }
    script = [sys.executable, DEPLOY / "end_orphaned_runs.py"]
    subprocess.run(script, env=os.environ | environment, check=True)
    assert list_with_status(instance, Status.FAILURE) == {ours}


@pytest.mark.parametrize(("passed", "kinds"), [(1, ["broke"]), (2, [])])
def test_a_step_that_passes_in_its_own_process_does_not_hide_the_death_of_another(
    shop, instance, receiver, passed, kinds
):
    steps = ["bronze__orders", "gold__facts"]
    job = define_job(shop, ["bronze/orders", "gold/facts", "theirs"])
    run = instance.get_run_by_id(create(instance, job))
    now = datetime.now(UTC)
    shop.journal.run_started(run.run_id, now, now + HOUR)
    shop.journal.run_ended(run.run_id, now, True)
    for step in steps[:passed]:
        event = dg.DagsterEvent(
            "STEP_SUCCESS", job.name, step_key=step, event_specific_data=StepSuccessData(1.0)
        )
        instance.report_dagster_event(event, run.run_id)
    instance.report_run_failed(run)
    for _ in range(2):
        follow(shop, instance)
        shop.notify(datetime.now(UTC))
    assert receiver.kinds == kinds


def test_a_project_in_anothers_folder_says_so_once_and_alarms_nobody_else(
    shop, instance, receiver, tmp_path
):
    def run(root):
        job = build_definitions(root, shop.data.root).resolve_job_def(JOB)
        return job.execute_in_process(instance=instance, raise_on_error=False).success

    def watch(root):
        return Watchdog(Declarations(Settings(root, shop.data)), shop.data)

    (shop.data.landing / "orders").mkdir(parents=True)
    (shop.data.landing / "orders/orders.csv").write_text("id\nA1\n")
    assert run(shop.project.root)
    other = write_project(tmp_path / "other", "schedule: null")
    file = other / "audit_project.yml"
    file.write_text(file.read_text().replace("shop", "other"))
    down = "[other] down: the data folder belongs to another project"
    assert not run(other)
    assert receiver.titles == [down]
    dog = watch(other)
    for _ in range(2):
        assert dog.check(datetime.now(UTC)).is_overdue
        assert watch(shop.project.root).check(datetime.now(UTC)).is_well
    assert receiver.titles == [down]

    file.write_text(file.read_text() + "renamed_from: shop\n")
    assert run(other)
    assert dog.check(datetime.now(UTC)).is_well
    assert receiver.kinds == ["down", "recovered"]
