"""The journal on PostgreSQL, as a host without the data folder sees it."""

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
from audit_assets_tests.monitoring.shop import HOUR, MONDAY
from audit_assets_tests.monitoring.test_outbox import check_old_message_is_sent_once

pytestmark = pytest.mark.engines


@pytest.fixture
def data(data, postgres_server, monkeypatch):
    monkeypatch.setenv(JOURNAL_URL, postgres_server.new_database())
    return data


def test_a_host_with_only_the_journal_judges_but_does_not_clear_what_it_cannot_see(
    shop, receiver, tmp_path
):
    elsewhere = DataDir(tmp_path / "elsewhere")
    shop.run(MONDAY)
    assert assess_trust(shop.project, elsewhere, MONDAY).trusted
    assert not assess_trust(shop.project, elsewhere, MONDAY + 51 * HOUR).trusted
    shutil.rmtree(shop.data.current_release)
    shop.notify(MONDAY)
    with Journal.open(elsewhere) as journal:
        notify(shop.project, journal, MONDAY + HOUR)
    assert receiver.kinds == ["broke"]


def test_senders_add_the_table_of_deliveries_once_and_send_an_old_message_once(shop, receiver):
    check_old_message_is_sent_once(shop, receiver)


def test_a_server_that_refuses_is_an_error_without_the_password(data, monkeypatch):
    address = urlsplit(os.environ[JOURNAL_URL]).netloc.rpartition("@")[2]
    monkeypatch.setenv(JOURNAL_URL, f"postgresql://stranger:hunter2@{address}/absent")
    with pytest.raises(JournalError, match="stranger") as caught:
        Journal.open(data)
    assert "hunter2" not in str(caught.value)
