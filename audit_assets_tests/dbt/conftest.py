"""One shop is published once. Each test gets it back as it was, in the same place."""

import shutil
from types import SimpleNamespace

import pytest

from audit_assets_tests.dbt.shop import DAY_ONE, HEADER, DbtShop, guard
from audit_assets_tests.monitoring.receiver import Receiver
from audit_assets_tests.workspace import Workspace


@pytest.fixture(scope="session")
def first_day(tmp_path_factory):
    root = tmp_path_factory.mktemp("guarded")
    shop = DbtShop(root)
    shop.load_first_customers()
    files = shop.hash_files()
    workspace = guard(shop, root)
    workspace.land("orders/orders_2026-03-01.csv", HEADER, *DAY_ONE)
    # dbt alone would obey these, and test nothing or build no rows.
    unwanted = {"DBT_EXCLUDE_RESOURCE_TYPES": "test", "DBT_EMPTY": "true"}
    done = workspace.command("run", "--json", env=unwanted)
    assert done.returncode == 0, done.stdout + done.stderr
    saved = tmp_path_factory.mktemp("saved") / "root"
    shutil.copytree(root, saved, symlinks=True)
    return SimpleNamespace(shop=shop, saved=saved, files=files, output=done.stdout)


@pytest.fixture
def shop(first_day):
    shutil.rmtree(first_day.shop.root)
    shutil.copytree(first_day.saved, first_day.shop.root, symlinks=True)
    return first_day.shop


@pytest.fixture
def guarded(shop):
    workspace = Workspace(shop.root)
    workspace.project_dir = shop.root / "audit"
    return workspace


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
