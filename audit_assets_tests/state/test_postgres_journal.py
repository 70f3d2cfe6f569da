"""The journal on PostgreSQL, with the tests that SQLite passes."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

from audit_assets.monitoring.alerts import notify
from audit_assets.monitoring.trust import assess_trust
from audit_assets.redaction import JOURNAL_URL
from audit_assets.settings import DataDir
from audit_assets.state.journal import Journal
from audit_assets.state.journal_connection import JournalError
from audit_assets_tests.monitoring import test_alerts, test_deadlines
from audit_assets_tests.monitoring.shop import HOUR, MONDAY
from audit_assets_tests.state import test_journal

pytestmark = pytest.mark.engines


@pytest.fixture
def data(data, postgres_server, monkeypatch):
    monkeypatch.setenv(JOURNAL_URL, postgres_server.new_database())
    return data


test_round_trip = test_journal.test_an_outcome_comes_back_as_it_went_in
test_creation = test_journal.test_four_processes_can_create_it_at_once
test_reader = test_journal.test_a_reader_creates_nothing
test_no_wait = test_journal.test_a_reader_does_not_wait_for_a_writer
test_pruning = test_journal.test_pruning_keeps_each_tables_state
test_runs = test_journal.test_a_run_gets_a_new_deadline_when_it_leaves_the_queue_and_ends_only_once
test_changes = test_alerts.test_fail_fail_fail_pass_fail_is_three_messages
test_one_sender = test_alerts.test_monitors_that_look_at_once_send_one_message
test_outbox = test_alerts.test_a_message_whose_sender_was_killed_is_sent_when_its_claim_runs_out
test_heartbeats = test_deadlines.test_a_daemon_is_missed_only_once_it_has_been_seen
test_queue = test_deadlines.test_a_run_stuck_in_the_queue_is_not_excused_by_the_one_before_it


def test_a_host_with_only_the_journal_judges_but_does_not_clear_what_it_cannot_see(
    shop, receiver, tmp_path
):
    elsewhere = DataDir(tmp_path / "elsewhere")
    shop.run(MONDAY)
    assert assess_trust(shop.project, elsewhere, MONDAY).trusted
    assert not assess_trust(shop.project, elsewhere, MONDAY + 51 * HOUR).trusted
    shutil.rmtree(shop.data.current_release)
    shop.look(MONDAY)
    with Journal.open(elsewhere) as journal:
        notify(shop.project, journal, MONDAY + HOUR)
    assert receiver.kinds == ["broke"]


def test_a_server_that_refuses_is_an_error_without_the_password(data, monkeypatch):
    address = urlsplit(os.environ[JOURNAL_URL]).netloc.rpartition("@")[2]
    monkeypatch.setenv(JOURNAL_URL, f"postgresql://stranger:hunter2@{address}/absent")
    with pytest.raises(JournalError, match="stranger") as caught:
        Journal.open(data)
    assert "hunter2" not in str(caught.value)
