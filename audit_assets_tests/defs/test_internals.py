"""What we assume of Dagster beyond its public interface. A failure here after an upgrade means
that `audit_assets/defs/internals.py` must be read against the new version."""

import ast
import inspect
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import dagster as dg
import pytest
import sqlalchemy
from dagster._core.storage.compute_log_manager import ComputeLogManager
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage as StockEventLog
from dagster._core.storage.event_log import SqlEventLogStorage

from audit_assets.defs import internals

ROOT = Path(__file__).parents[2]
PRIVATE_TEXT = re.compile(
    r"\b(?:dagster\w*|dg)(?:\.\w+)*\._(?!_)\w+|asset_check_executions"
    r"|\.event_log_storage|\.compute_log_manager|\.run_storage|\.schedule_storage"
)
# As every released version wrote it into dagster.yaml.
RELEASED_SETTINGS = """
telemetry: {{enabled: false}}
event_log_storage:
  module: dagster._core.storage.event_log
  class: ConsolidatedSqliteEventLogStorage
  config:
    base_dir: {folder}
"""


def find_private_uses(text, is_python=True):
    """Private modules and storage in any text; in code that imports Dagster, private names too."""
    found = PRIVATE_TEXT.findall(text)
    if is_python and re.search(r"^\s*(from|import) dagster", text, re.M):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("dagster"):
                found += [alias.name for alias in node.names if re.match("_[^_]", alias.name)]
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                found += re.findall("^_[^_].*", node.attr)
    return found


def test_only_one_module_uses_what_is_private_to_dagster():
    files = [*ROOT.glob("audit_assets/**/*.py"), *ROOT.glob("deploy/**/*"), *ROOT.glob("*.yaml")]
    users = {
        file.relative_to(ROOT).as_posix()
        for file in files
        if file.is_file()
        and file.suffix != ".pyc"
        and find_private_uses(file.read_text(encoding="utf-8"), file.suffix == ".py")
    }
    assert users == {"audit_assets/defs/internals.py"}


@pytest.mark.parametrize(
    "code",
    [
        "from dagster._core.instance import DagsterInstance",
        "from dagster import _check",
        "import dagster_postgres.utils._hidden",
        "import dagster as dg\ndg.DagsterInstance.get()._event_storage",
        "instance.event_log_storage.wipe()",
        "QUERY = 'delete from asset_check_executions'",
    ],
)
def test_each_way_to_use_a_private_name_is_noticed(code):
    assert find_private_uses(code)


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        (StockEventLog.get_db_path, ""),
        (StockEventLog.has_table, "table_name"),
        (StockEventLog.index_connection, ""),
        (StockEventLog.run_connection, "run_id"),
        (StockEventLog.dispose, ""),
        (SqlEventLogStorage.index_connection, ""),
        (SqlEventLogStorage.get_latest_asset_check_execution_by_key, "check_keys partition_filter"),
        (ComputeLogManager.delete_logs, "log_key prefix"),
    ],
    ids=lambda value: getattr(value, "__qualname__", "takes"),
)
def test_the_methods_that_we_call_or_override_take_the_same_parameters(method, parameters):
    assert list(inspect.signature(method).parameters) == ["self", *parameters.split()]


def test_an_asset_job_is_a_job_that_schedules_and_sensors_take():
    assert isinstance(dg.define_asset_job("any"), get_args(internals.Job))


@dg.asset(check_specs=[dg.AssetCheckSpec("holds", asset="checked")])
def checked(context):
    if context.run.tags.get("breaks"):
        raise dg.Failure
    yield dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])


(CHECK,) = checked.check_keys


@pytest.fixture
def home(tmp_path):
    (tmp_path / "dagster.yaml").write_text(RELEASED_SETTINGS.format(folder=tmp_path / "history"))
    return tmp_path


@pytest.fixture
def instance(home):
    with internals.open_instance(home) as instance:
        yield instance


def materialize(instance, **tags):
    return dg.materialize([checked], instance=instance, tags=tags, raise_on_error=False).run_id


def query(home, select):
    with closing(sqlite3.connect(home / "history" / "event_log.db")) as connection:
        return connection.execute(select).fetchall()


def test_a_run_reaches_the_event_log_only_through_the_pool_and_stock_dagster_reads_it(
    home, instance
):
    settings, engines = (home / "dagster.yaml").read_text(), set()

    def note_engine(connection):
        if connection.engine.url.database.endswith("event_log.db"):
            engines.add(connection.engine)

    sqlalchemy.event.listen(sqlalchemy.Engine, "engine_connect", note_engine)
    try:
        run_id = materialize(instance)
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "engine_connect", note_engine)

    (engine,) = engines
    assert isinstance(engine.pool, sqlalchemy.QueuePool)
    # Without a write-ahead log, the pool's `synchronous = normal` could damage the file.
    assert query(home, "pragma journal_mode") == [("wal",)]
    assert (home / "dagster.yaml").read_text() == settings
    with dg.DagsterInstance.from_config(str(home)) as stock:
        assert type(stock.event_log_storage) is StockEventLog
        assert stock.all_logs(run_id) == instance.all_logs(run_id) != []


def test_the_index_of_checks_has_a_row_for_each_run_which_dagster_never_deletes(home, instance):
    passed, broke = materialize(instance), materialize(instance, breaks="yes")
    for run_id in (passed, broke):
        instance.delete_run(run_id)
    columns = query(home, "select name from pragma_table_info('asset_check_executions')")
    assert " ".join(name for (name,) in columns) == (
        "id asset_key check_name partition run_id execution_status evaluation_event "
        "evaluation_event_timestamp evaluation_event_storage_id materialization_event_storage_id "
        "create_timestamp"
    )
    assert query(
        home,
        "select asset_key, check_name, run_id, execution_status from asset_check_executions "
        "order by id",
    ) == [
        ('["checked"]', "holds", passed, "SUCCEEDED"),
        ('["checked"]', "holds", broke, "PLANNED"),
    ]


def test_the_last_evaluation_and_its_target_are_those_that_dagster_stored(instance):
    assert internals.fetch_last_evaluations(instance, [CHECK]) == {}
    assert internals.fetch_check_target(instance, checked.key) is None
    materialize(instance)
    evaluation = internals.fetch_last_evaluations(instance, [CHECK])[CHECK]
    target = internals.fetch_check_target(instance, checked.key)
    assert evaluation.passed
    assert evaluation.target_materialization_data == target is not None
    materialize(instance, breaks="yes")
    assert internals.fetch_last_evaluations(instance, [CHECK]) == {}


def test_a_runs_plan_has_the_tags_of_the_steps_that_it_executes(instance):
    assets = [dg.asset(name=name, op_tags={"is": name})(lambda: None) for name in "ab"]
    run_id = dg.materialize(assets, instance=instance, selection="b").run_id
    assert internals.fetch_step_tags(instance, instance.get_run_by_id(run_id)) == [{"is": "b"}]
    assert internals.get_location_name(dg.build_sensor_context()) is None


def test_a_run_in_process_has_no_remote_origin(instance):
    """`deploy/end_orphaned_runs.py` tells the daemon's runs from the command's by this."""
    assert instance.get_run_by_id(materialize(instance)).remote_job_origin is None
