"""A script that runs a release's commands on request, so that Dagster is imported only once.

Each line of stdin is a JSON request, and each line of stdout its answer. It uses nothing of the
release but the `audit-assets` entry point, so it serves every release.
"""

import json
import os
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

from click.testing import CliRunner


def serve(checkout):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    scripts = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["scripts"]
    main = resolve_name(scripts["audit-assets"])
    for line in sys.stdin:
        request = json.loads(line)
        environment = dict.fromkeys(os.environ) | request["environment"]
        result = CliRunner(env=environment).invoke(main, request["arguments"])
        ours = [m for name, m in sys.modules.copy().items() if name.split(".")[0] == "audit_assets"]
        answer = {
            "exit_code": result.exit_code,
            "stdout": result.stdout,
            "output": result.output,
            "modules": [module.__file__ for module in ours],
        }
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    serve(Path.cwd())
