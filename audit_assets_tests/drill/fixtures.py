"""The shop after three normal weeks. It is built once a module, and each test has a copy."""

import pytest

from audit_assets_tests.drill.shop import copy_into, open_shop
from audit_assets_tests.workspace import Workspace


@pytest.fixture(scope="module")
def prepared_shop(tmp_path_factory):
    return open_shop(Workspace(tmp_path_factory.mktemp("prepared")))


@pytest.fixture
def shop(prepared_shop, tmp_path):
    return copy_into(Workspace(tmp_path), prepared_shop)
