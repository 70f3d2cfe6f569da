import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from audit_assets.errors import UsageError
from audit_assets.outcomes import Outcome, RuleResult, Status, Verdict
from audit_assets.redaction import JOURNAL_URL
from audit_assets.state.journal import Journal
from audit_assets.state.journal_connection import JournalError
from audit_assets_tests.monitoring.shop import DAY, HOUR, MONDAY, ORDERS

WRITER = """
import sys
from datetime import UTC, datetime
from pathlib import Path
from audit_assets.outcomes import Outcome, Status
from audit_assets.settings import DataDir
from audit_assets.state.journal import Journal
print(flush=True)
sys.stdin.read()
with Journal.open(DataDir(Path(sys.argv[1]))) as journal:
    for _ in range(10):
        journal.record("run", Outcome("a.b", Status.PUBLISHED, datetime.now(UTC)))
"""


def write_from_four_processes(data):
    command = [sys.executable, "-c", WRITER, str(data.root)]
    writers = [subprocess.Popen(command, stdin=-1, stdout=-1) for _ in range(4)]
    for writer in writers:
        writer.stdout.readline()
        writer.stdout.close()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4


def test_an_outcome_comes_back_as_it_went_in(shop):
    result = RuleResult("c", "r", Verdict.WARNED, "ação\0 :x %s", 1, sample=({"a": None},), low=0.5)
    outcome = Outcome(
        ORDERS,
        Status.PUBLISHED,
        MONDAY,
        "m",
        (result,),
        ("n",),
        data_at=MONDAY,
        columns={"a": "INT"},
    )
    shop.journal.record("run", outcome)
    assert shop.journal.latest() == {ORDERS: outcome}
    assert shop.journal.history(ORDERS) == shop.journal.outcomes("run") == [outcome]


def test_four_processes_can_create_it_at_once(data):
    write_from_four_processes(data)
    with Journal.read(data) as journal:
        assert len(journal.history("a.b")) == 40


def test_a_reader_creates_nothing(data):
    with Journal.read(data) as journal:
        assert journal.latest() == {}
    assert not data.root.exists()


def test_a_reader_does_not_wait_for_a_writer(shop):
    shop.run(MONDAY)
    with shop.journal.transaction():
        shop.start(MONDAY + HOUR)
        assert shop.trust(MONDAY + HOUR).running == ()


def test_threads_can_share_it(shop):
    shop.journal.run_started("run", MONDAY, MONDAY + HOUR)
    outcome = Outcome(ORDERS, Status.PUBLISHED, MONDAY)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shop.journal.record, ["run"] * 20, [outcome] * 20))
    assert shop.journal.runs()[0].outcomes == 20


def test_a_transaction_that_fails_leaves_nothing(shop):
    with pytest.raises(ZeroDivisionError), shop.journal.transaction():
        shop.journal.record("run", Outcome(ORDERS, Status.PUBLISHED, MONDAY))
        raise ZeroDivisionError
    assert shop.journal.latest() == {}


def test_only_a_run_that_did_work_makes_up_for_a_hung_one(shop):
    journal = shop.journal
    journal.run_started("hung", MONDAY, MONDAY + HOUR)
    for status, at, unsettled in (
        (Status.BROKE, MONDAY + HOUR, ["hung", "broke"]),
        (Status.BLOCKED, MONDAY + DAY, ["blocked"]),
    ):
        journal.run_started(status.value, at, at + HOUR)
        journal.record(status.value, Outcome(ORDERS, status, at))
        journal.run_ended(status.value, at, False)
        assert [run.run_id for run in journal.snapshot().runs] == unsettled


def test_a_newer_format_is_refused(shop):
    with closing(sqlite3.connect(shop.data.journal)) as connection, connection:
        connection.execute("UPDATE journal_format SET version = 2")
    for opening in (Journal.open, Journal.read):
        with pytest.raises(UsageError, match=r"has format 2.*Upgrade"):
            opening(shop.data)


def test_a_damaged_file_is_an_error_that_says_the_way_out(data):
    data.root.mkdir()
    data.journal.write_text("not a database" * 100)
    for opening in (Journal.open, Journal.read):
        with pytest.raises(JournalError, match="move it away"):
            opening(data)


def test_pruning_keeps_each_tables_state(shop):
    shop.run(MONDAY)
    shop.run(MONDAY + DAY)
    before = shop.trust(MONDAY + DAY)
    shop.journal.prune(MONDAY + HOUR)
    assert [outcome.at for outcome in shop.journal.history(ORDERS)] == [MONDAY + DAY]
    shop.journal.prune(MONDAY + 99 * DAY)
    assert shop.journal.history(ORDERS) == []
    assert [run.run_id for run in shop.journal.runs()] == ["run2"]
    assert shop.trust(MONDAY + DAY) == before


def test_a_run_gets_a_new_deadline_when_it_leaves_the_queue_and_ends_only_once(shop):
    journal = shop.journal
    journal.run_queued("run", MONDAY, MONDAY + HOUR)
    journal.run_started("run", MONDAY + HOUR, MONDAY + 2 * HOUR)
    journal.run_queued("run", MONDAY, MONDAY + HOUR)
    journal.run_ended("run", MONDAY + HOUR, False, "postgresql://app:hunter2@db is down")
    journal.run_ended("run", MONDAY + DAY, True)
    (run,) = journal.runs()
    assert (run.deadline, run.ended_at, run.succeeded) == (MONDAY + 2 * HOUR, MONDAY + HOUR, False)
    assert run.message == "postgresql://app:***@db is down"


def test_the_environment_may_name_another_journal(data, tmp_path, monkeypatch):
    monkeypatch.setenv(JOURNAL_URL, f"sqlite:///{tmp_path}/other place?.db")
    Journal.open(data).close()
    assert (tmp_path / "other place?.db").exists()
    monkeypatch.setenv(JOURNAL_URL, "mysql://app:hunter2@db/journal")
    with pytest.raises(JournalError, match="must start with postgresql://"):
        Journal.open(data)
