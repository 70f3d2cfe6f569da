"""Public test data, which lies beside the checkout and is never committed."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2] / "shared"


def shared(relative_path):
    path = ROOT / relative_path
    if not path.exists():
        if os.environ.get("CI"):
            pytest.fail(f"{path} is missing, and CI may not skip the tests on public data")
        pytest.skip("the public test data is not beside this checkout")
    return path
