import pytest

from audit_assets_tests.release import shop
from audit_assets_tests.workspace import Workspace


@pytest.fixture(scope="package")
def good(tmp_path_factory):
    """Shared, so only to be read."""
    workspace = shop.opened(Workspace(tmp_path_factory.mktemp("good")))
    workspace.edit(
        "models/tables.yml",
        "{name: takings, ",
        "{name: takings, description: One row per sale., "
        "columns: [{name: total, description: With tax.}], ",
    )
    return workspace


@pytest.fixture(scope="package")
def blocked(tmp_path_factory):
    return shop.blocked(Workspace(tmp_path_factory.mktemp("blocked")))
