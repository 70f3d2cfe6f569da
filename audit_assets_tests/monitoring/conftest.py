from contextlib import ExitStack

import pytest

from audit_assets.redaction import ALERT_URLS, HEARTBEAT_URL, JOURNAL_URL
from audit_assets.settings import DataDir
from audit_assets.state.journal import Journal
from audit_assets_tests.monitoring.receiver import Receiver
from audit_assets_tests.monitoring.shop import Shop, chain


@pytest.fixture
def data(tmp_path, monkeypatch):
    for name in (ALERT_URLS, HEARTBEAT_URL, JOURNAL_URL, "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)
    return DataDir(tmp_path / "data")


@pytest.fixture
def receiver(data, monkeypatch):
    with Receiver() as server:
        monkeypatch.setenv(ALERT_URLS, server.url)
        yield server


@pytest.fixture
def open_shop(data):
    with ExitStack() as stack:
        yield lambda project: Shop(project, data, stack.enter_context(Journal.open(data)))


@pytest.fixture
def shop(open_shop):
    return open_shop(chain())
