import gc
import os

import pytest

from audit_assets_tests.engines.postgres_server import running
from audit_assets_tests.workspace import Workspace

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
# Dagster's modules alone are so many objects that frequent garbage collections cost seconds.
gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption(
        "--engine",
        choices=("duckdb", "postgres", "trino"),
        help="Run the contract suite, and the engine's own tests, on this engine.",
    )


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of a test's name: gzip and zip stamp the time, and workers must agree."""
    return argname if isinstance(val, bytes) else None


def _runs_on(item, engine):
    """`engines("trino")` names its servers; bare, it is for Trino if the file's name says so."""
    if own := item.get_closest_marker("engines"):
        return engine in (own.args or ["trino" if "trino" in item.path.name else "postgres"])
    contract = item.get_closest_marker("contract")
    return engine is None or bool(contract and engine in ("duckdb", *(contract.args or [engine])))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name == "scenarios":
            item.add_marker("slow")
    engine = config.getoption("--engine")
    config.hook.pytest_deselected(items=[item for item in items if not _runs_on(item, engine)])
    items[:] = [item for item in items if _runs_on(item, engine)]


@pytest.fixture(scope="session")
def engine_name(pytestconfig):
    return pytestconfig.getoption("--engine") or "duckdb"


@pytest.fixture(scope="session")
def postgres_server():
    with running() as server:
        yield server


@pytest.fixture(scope="session")
def new_target(request, engine_name):
    """Makes an empty warehouse and gives its URL. None is DuckDB, in the data folder."""
    if engine_name == "duckdb":
        yield lambda: None
    elif engine_name == "postgres":
        yield request.getfixturevalue("postgres_server").new_database
    else:
        from audit_assets_tests.engines.trino_cluster import targets

        with targets(request.getfixturevalue("postgres_server")) as factory:
            yield factory


@pytest.fixture(scope="session")
def new_workspace(tmp_path_factory, new_target):
    return lambda: Workspace(tmp_path_factory.mktemp("workspace"), new_target())


@pytest.fixture
def workspace(new_workspace):
    return new_workspace()
