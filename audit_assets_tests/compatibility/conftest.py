import pytest

from audit_assets_tests.compatibility.releases import (
    RELEASES,
    Program,
    extract,
    invoke_working_tree,
    running,
)
from audit_assets_tests.monitoring.receiver import Receiver


@pytest.fixture(scope="module", params=RELEASES, ids=lambda version: f"format {version}")
def invoke_release(request, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("release")
    extract(RELEASES[request.param], checkout)
    with running(checkout) as invoke:
        yield invoke


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def environment(request, workspace, receiver, engine_name, monkeypatch):
    """Gives a command's variables. Beside a database server, the journal is in PostgreSQL."""
    variables = {"AUDIT_ASSETS_ALERT_URLS": receiver.url}
    if engine_name != "duckdb":
        server = request.getfixturevalue("postgres_server")
        variables["AUDIT_ASSETS_JOURNAL_URL"] = server.new_database()
    for name, value in variables.items():  # for the Python API, which runs in this process
        monkeypatch.setenv(name, value)
    return lambda: workspace.environment(**variables)


@pytest.fixture
def released(invoke_release, environment):
    return Program(invoke_release, environment)


@pytest.fixture
def current(environment):
    return Program(invoke_working_tree, environment)
