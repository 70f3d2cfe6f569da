"""The released commits, and how a test runs one of them or the working tree."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from audit_assets.cli import main

RELEASES = {1: "f5ac7b3014da245c4c552d36461a38b5f0e27b56"}
"""By format version, the released commit that writes it. The tests run for every line."""

HERE = Path(__file__).parent


class Program:
    """The `audit-assets` command of one version, in one environment."""

    def __init__(self, invoke, environment):
        self._invoke, self._environment = invoke, environment

    def __call__(self, *arguments, exits=0):
        result = self._invoke(self._environment(), list(map(str, arguments)))
        assert result.exit_code == exits, f"audit-assets {arguments}:\n{result.output}"
        return result

    def exit_code(self, *arguments):
        return self._invoke(self._environment(), list(map(str, arguments))).exit_code

    def json(self, *arguments, exits=0):
        return json.loads(self(*arguments, "--json", exits=exits).stdout)

    def query(self, select):
        return json.loads(self("query", select, "--format", "json").stdout)


def invoke_working_tree(environment, arguments):
    return CliRunner(env=dict.fromkeys(os.environ) | environment).invoke(main, arguments)


def extract(commit, folder):
    """Write the commit's package into the folder, from git history."""
    command = ["git", "-C", HERE.parents[1], "archive", commit, "audit_assets", "pyproject.toml"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"This needs git and the released commit {commit}. Try: git fetch --unshallow")
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


@contextmanager
def running(checkout):
    """Start the release in that folder. Gives a function of an environment and arguments."""
    first_on_path = {"PYTHONPATH": str(checkout)}
    with subprocess.Popen(
        [sys.executable, "-P", HERE / "released_commands.py"],
        cwd=checkout,
        env=os.environ | first_on_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def invoke(environment, arguments):
            request = {"arguments": arguments, "environment": environment | first_on_path}
            print(json.dumps(request), file=process.stdin, flush=True)
            line = process.stdout.readline()
            assert line, f"The release's process ended during {arguments}."
            result = SimpleNamespace(**json.loads(line))
            assert result.modules
            assert [file for file in result.modules if checkout not in Path(file).parents] == []
            return result

        yield invoke
