import os

import pytest

from audit_assets_tests.workspace import Workspace

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def new_target():
    """Makes an empty warehouse and gives its URL. None is DuckDB, in the data folder."""
    return lambda: None


@pytest.fixture
def new_workspace(tmp_path_factory, new_target):
    return lambda: Workspace(tmp_path_factory.mktemp("workspace"), new_target())


@pytest.fixture
def workspace(new_workspace):
    return new_workspace()
