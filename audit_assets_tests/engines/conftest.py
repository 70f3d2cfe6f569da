from dataclasses import replace

import pytest

from audit_assets.engines.opening import open_engine
from audit_assets_tests.engines import awkward


@pytest.fixture(scope="module")
def duck():
    """The awkward tables on DuckDB, whose answers are the right ones."""
    with awkward.reference() as connection:
        yield connection


@pytest.fixture(scope="module")
def engine(new_workspace):
    """The same tables on the engine under test."""
    workspace = new_workspace()
    project = replace(workspace.project, timezone=awkward.TIMEZONE)
    with open_engine(workspace.data, project) as engine:
        awkward.load(engine)
        yield engine
