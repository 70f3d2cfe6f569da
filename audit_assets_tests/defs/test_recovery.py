"""The Launchpad, and the jobs with which a person recovers."""

import getpass
from datetime import date, timedelta
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import pytest
import yaml

import audit_assets
from audit_assets.defs.cancellation import STARTED_BY_TAG
from audit_assets.state.rollback import current_rollback
from audit_assets_tests.defs.jobs import jobs, why  # noqa: F401
from audit_assets_tests.release import tills
from audit_assets_tests.sales import declare_model, declare_sales, land_sales, sale

# ruff: noqa: F811  (the fixture above is used by name)

DAYS = """
    select cast(sold_at as date) as day, sum(total) as total
    from {{ source('sales') }} group by all
"""


def declare_days(workspace):
    declare_sales(workspace)
    config = {"materialized": "incremental", "incremental_strategy": "delete+insert"}
    declare_model(workspace, "gold.days", DAYS, unique_key="day", partition_by="day", **config)
    land_sales(workspace, 1, sale("a"))


def options(**config):
    return {"resources": {"warehouse": {"config": config}}}


def follow(link):
    """The job that a check links to, and the config with which its Launchpad opens."""
    address = urlsplit(link.value)
    return address.path.split("/")[2], yaml.safe_load(parse_qs(address.query)["config"][0])


def test_a_mistake_in_the_launchpad_is_refused_before_there_is_a_run(jobs, workspace):
    declare_days(workspace)
    definitions, day = jobs.definitions, "2026-03-01"
    for job, config, words in [
        ("audit_pipeline", options(from_day="01/12/2026"), 'from_day is "01/12/2026"'),
        ("audit_pipeline", options(as_of="2026-02-30"), "not a day"),
        ("audit_pipeline", options(from_day="2026-03-02", to_day=day), "is after to_day"),
        ("audit_pipeline", options(to_day=day, full_refresh=True), "cannot go with it"),
        ("audit_pipeline", options(database="other.duckdb"), "cannot be changed"),
        ("audit_pipeline", options(connection_config={"threads": 1}), "cannot be changed"),
        ("__ASSET_JOB", options(to_day="soon"), 'to_day is "soon"'),
        ("rebuild_range", {"from_day": day, "to_day": "", "reason": "Late"}, "must each be a day"),
        (
            "rebuild_range",
            {"from_day": "2026-03-02", "to_day": day, "reason": "Late"},
            "is after to_day",
        ),
        ("accept", {"table": "sales", "reason": " "}, "reason is empty"),
        ("accept", {"table": "bronze.sale", "reason": "Real"}, "Did you mean bronze.sales"),
        ("accept", {"table": "sales", "reason": "Real", "day": "1/3"}, 'day is "1/3"'),
        ("retract", {"batches": [], "reason": "Wrong"}, "must name the files"),
        ("retract", {"batches": [1]}, 'Missing required config entry "reason"'),
        ("rollback", {"lift": True, "release": "abcd", "reason": "Over"}, "takes no release"),
    ]:
        with pytest.raises(dg.DagsterError, match=words):
            definitions.resolve_job_def(job).execute_in_process(config, jobs.instance)
    assert jobs.instance.get_runs() == [] and not workspace.data.journal.exists()


def test_the_launchpad_starts_with_what_can_be_set_and_each_field_is_described(jobs):
    schema = jobs.definitions.resolve_job_def("audit_pipeline").run_config_schema.config_type
    offered = schema.fields["resources"].default_value["warehouse"]["config"]
    assert {"from_day", "to_day", "as_of", "full_refresh"} <= offered.keys()
    assert not {"database", "connection_config"} & offered.keys()
    for name in ("accept", "retract", "rollback", "rebuild_range"):
        fields = jobs.definitions.resolve_job_def(name).run_config_schema.config_type.fields
        assert all(field.description for field in fields.values())


def test_a_rebuilt_range_is_named_also_when_no_row_changed(jobs, workspace):
    declare_days(workspace)
    workspace.run().good()
    days = {"from_day": "2026-03-01", "to_day": "2026-03-02"}
    assert jobs.launch("rebuild_range", **days, reason="Late rates").success
    assert jobs.told("gold/days")["how"] == "rebuilt 2026-03-01 to 2026-03-02: no row changed"
    said = tills.say(workspace, "run", "--from", "2062-03-01")
    assert "Rebuilt 2062-03-01 to the end, and no row changed." in said
    assert "gold.days: It has no row in those days." in said


def test_the_run_of_a_job_that_is_terminated_is_canceled_and_publishes_nothing(
    jobs, workspace, monkeypatch
):
    def terminate(run, table):
        (starter,) = jobs.instance.get_runs(dg.RunsFilter(job_name="rebuild_range"))
        jobs.instance.report_run_canceling(starter)
        raise KeyboardInterrupt

    declare_days(workspace)
    monkeypatch.setattr("audit_assets.pipeline.runner.build_table", terminate)
    jobs.launch("rebuild_range", from_day="2026-03-01", to_day="2026-03-02", reason="Late")
    assert [run.status.name for run in jobs.instance.get_runs()] == ["CANCELED", "CANCELED"]


def test_the_run_of_a_job_whose_process_died_does_not_hold_up_the_queue(jobs, workspace):
    declare_days(workspace)
    instance, job = jobs.instance, jobs.definitions.resolve_job_def("audit_pipeline")
    started = dg.DagsterRunStatus.STARTED
    starter = instance.create_run_for_job(
        jobs.definitions.resolve_job_def("accept"),
        status=started,
        run_config={"table": "sales", "reason": "Real"},
    )
    inner = instance.create_run_for_job(job, status=started, tags={STARTED_BY_TAG: starter.run_id})
    sensor = jobs.definitions.resolve_sensor_def("run_deadlines")
    sensor(dg.build_sensor_context(instance=instance))
    assert not instance.get_run_by_id(inner.run_id).is_finished
    instance.report_run_failed(starter)
    sensor(dg.build_sensor_context(instance=instance))
    assert instance.get_run_by_id(inner.run_id).is_failure


@pytest.mark.slow
def test_a_held_day_links_to_accept_which_records_the_reason_and_publishes(jobs, workspace):
    def land(ago, rows):
        day = date.today() - timedelta(ago)
        lines = (f"{day}-{n},{day} {4 + n % 18:02}:30:00,north,{20 + n % 30}" for n in range(rows))
        workspace.land(f"sales/sales_{day}.csv", "sale_id,sold_at,store,total", *lines)

    jobs.prefix = "shop"
    declare_sales(workspace, history={})
    for ago in range(3, 20):
        land(ago, 60)
    workspace.run().good()
    refused = jobs.launch("accept", table="sales", reason="Too early")
    assert "nothing to accept" in why(refused) and not jobs.checks()

    land(2, 4)
    assert not jobs.launch().success
    held = jobs.checks()["shop/bronze/sales:history"].metadata
    job, config = follow(held["if_it_is_real"])
    assert (job, config) == ("shop_accept", held["config_of_accept"].value)
    assert jobs.launch("accept", **config | {"reason": "A strike"}).success

    assert jobs.told("shop/bronze/sales")["rows_added"] == 4
    assert all(check.passed for check in jobs.checks().values())
    with workspace.opened() as run:
        (decision,) = {entry.decision for entry in run.ledger.acceptances("bronze.sales")}
    assert (decision.by, decision.reason) == (getpass.getuser(), "A strike")


@pytest.mark.slow
def test_retract_publishes_without_the_file_and_fails_if_its_run_does(jobs, workspace):
    tills.opened(workspace)
    tills.sell(workspace, "b", 5)
    tills.release(workspace)
    assert "Did you mean b.csv" in why(jobs.launch("retract", batches=["bb.csv"], reason="Wrong"))
    assert jobs.launch("retract", batches="b.csv", reason="Sent twice").success
    assert tills.takings(workspace) == 10
    (gone,) = (b for b in tills.ask(workspace, "batches") if b["retracted"])
    assert (gone["file"], gone["retracted"]["reason"]) == ("b.csv", "Sent twice")

    tills.sell(workspace, "c", 7)
    tills.release(workspace)
    tills.sell(workspace, "d", -1)
    blocked = jobs.launch("retract", batches=["c.csv"], reason="Wrong")
    assert "Readers may see its rows" in why(blocked) and "bronze.sales: blocked" in why(blocked)


@pytest.mark.slow
def test_a_restatement_links_to_rollback_which_holds_until_it_is_lifted(jobs, workspace):
    good = tills.opened(workspace)
    tills.multiply(workspace, 100)
    assert jobs.launch().success
    job, config = follow(jobs.checks()["gold/takings:restatement"].metadata["if_it_is_wrong"])
    assert jobs.launch(job, **config | {"reason": "Cents for reais"}).success
    rollback = current_rollback(workspace.data)
    assert (rollback.release, rollback.reason) == (good, "Cents for reais")
    assert "Cents for reais" in (workspace.data.root / "report.html").read_text()
    told = jobs.told("release/current")
    assert (told["status"], told["release"]) == ("rolled back", good)
    tills.sell(workspace, "b", 5)
    workspace.run().good()
    held = jobs.launch("retract", batches="b.csv", reason="Wrong")
    logged = [entry.user_message for entry in jobs.instance.all_logs(held.run_id)]
    assert any(line.startswith("Built, but not released") for line in logged)
    assert tills.takings(workspace) == 10

    assert jobs.launch("rollback", lift=True, reason="It was right").success
    assert jobs.launch().success and tills.takings(workspace) == 1000
    assert "No rollback is holding" in why(jobs.launch("rollback", lift=True, reason="Again"))
    where = {"project_dir": workspace.project_dir, "data_dir": workspace.data.root}
    assert audit_assets.status(**where).trusted
