import os
import subprocess
import sys
from pathlib import Path

import pytest

from audit_assets_tests.installed.browser import open_browser
from audit_assets_tests.installed.pages import land_a_bad_file

CHECKOUT = Path(__file__).parents[2]


def shipped(package):
    files = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in files if path.is_file()}


class Elsewhere:
    """An environment of its own, and a folder that is empty at first."""

    def __init__(self, root):
        self.bin, self.folder = root / "venv" / "bin", root / "work"
        self.data = self.folder / "data"
        self.folder.mkdir()
        ours = ("AUDIT_ASSETS_", "DAGSTER_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self.environment["DAGSTER_DISABLE_TELEMETRY"] = "1"

    def run(self, program, *arguments, expect=0, cwd=None, **variables):
        """`program` is in the environment, unless its path is absolute."""
        done = subprocess.run(
            [self.bin / program, *arguments],
            cwd=cwd or self.folder,
            env=self.environment | variables,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="package")
def elsewhere(tmp_path_factory):
    """The wheel with only what it declares. INSTALL_ON names another Python to try it on."""
    root = tmp_path_factory.mktemp("elsewhere")
    place = Elsewhere(root)
    place.run(os.environ.get("INSTALL_ON", sys.executable), "-m", "venv", root / "venv")
    place.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", root, CHECKOUT)
    place.source_files = shipped(CHECKOUT / "audit_assets")
    pins = ("--constraint", CHECKOUT / "constraints.txt")
    place.run("pip", "install", "--quiet", "--no-compile", *pins, *root.glob("*.whl"))
    return place


@pytest.fixture(scope="package")
def demo(elsewhere):
    """The demo, then a blocked run, with a report after each."""
    assert "Published" in elsewhere.run("audit-assets", "demo")
    elsewhere.run("audit-assets", "report", "-o", "good.html")
    land_a_bad_file(elsewhere.data)
    elsewhere.run("audit-assets", "run", expect=1)
    elsewhere.run("audit-assets", "report")
    return elsewhere


@pytest.fixture(scope="package")
def browser():
    with open_browser() as opened:
        yield opened
