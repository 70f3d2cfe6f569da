import pytest

from audit_assets_tests.ingest.extractors import mariadb_server
from audit_assets_tests.ingest.extractors.erp import Erp, declare


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server.running() as server:
        yield server


@pytest.fixture
def empty_erp(request, tmp_path, monkeypatch):
    """SQLite, unless the test is parametrized with another kind."""
    kind = getattr(request, "param", "sqlite")
    url = f"sqlite:///{tmp_path}/erp.db"
    if kind != "sqlite":
        server = request.getfixturevalue("mariadb" if kind == "mariadb" else "postgres_server")
        url = server.new_database()
    monkeypatch.setenv("ERP_URL", url)
    return Erp(url)


@pytest.fixture
def erp(empty_erp, workspace):
    empty_erp.create_orders()
    declare(workspace)
    return empty_erp
