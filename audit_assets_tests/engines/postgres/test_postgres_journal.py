"""The journal on PostgreSQL: the tests of alerts, deadlines and trust again, and its own."""

import pytest

from audit_assets.errors import UsageError
from audit_assets.redaction import JOURNAL_URL
from audit_assets.state.journal import Journal
from audit_assets.state.journal_connection import JournalError
from audit_assets_tests.engines.shared_shop import ask
from audit_assets_tests.monitoring import conftest, test_alerts, test_deadlines, test_trust
from audit_assets_tests.state import test_journal

pytestmark = pytest.mark.engines("postgres")

local_data, receiver = conftest.data, conftest.receiver
open_shop, shop = conftest.open_shop, conftest.shop

_ABOUT_FILES = ("newer_format", "damaged_file", "another_journal", "creates_nothing", "deleted")
for _module in (test_alerts, test_deadlines, test_journal, test_trust):
    for _name, _test in vars(_module).items():
        if _name.startswith("test_") and not any(words in _name for words in _ABOUT_FILES):
            globals()[_name] = _test


@pytest.fixture(scope="module")
def database(new_target):
    return new_target()


@pytest.fixture
def url(database):
    ask(database, "drop schema public cascade; create schema public")
    return database


@pytest.fixture
def data(local_data, url, monkeypatch):
    monkeypatch.setenv(JOURNAL_URL, url)
    return local_data


def test_a_reader_creates_no_table(data, url):
    with Journal.read(data) as journal:
        assert journal.latest() == {}
    assert ask(url, "select 1 from pg_tables where schemaname = 'public'") == []


def test_a_newer_format_on_the_server_is_refused(data, url):
    Journal.open(data).close()
    ask(url, "update journal_format set version = 99")
    with pytest.raises(UsageError, match=r"has format 99.*Upgrade"):
        Journal.open(data)


def test_a_refused_login_shows_no_password(data, url, postgres_server, monkeypatch):
    monkeypatch.setenv(JOURNAL_URL, url.replace("@", "wrong@"))
    with pytest.raises(JournalError, match="authentication failed") as raised:
        Journal.open(data)
    assert postgres_server.password not in str(raised.value)


def test_a_password_with_a_bare_at_sign_is_refused_and_not_shown(data, url, monkeypatch):
    monkeypatch.setenv(JOURNAL_URL, url.replace("@", "@hunter2@"))
    with pytest.raises(JournalError, match="%40") as raised:
        Journal.open(data)
    assert "hunter2" not in str(raised.value)
