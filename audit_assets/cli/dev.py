"""`audit-assets dev`: `dagster dev` on this project and data folder."""

import os
import signal
import socket
import sys

import click

from audit_assets.cli.options import command, is_debug
from audit_assets.errors import UsageError
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings

_WORKSPACE = """load_from:
  - python_module: {module_name: audit_assets.definitions, location_name: audit_assets}
"""


@command("dev")
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535))
def dev(settings: Settings, port: int) -> None:
    """Serve Dagster's UI on 127.0.0.1, with the schedule and the sensors running."""
    project = load_project(settings.project_dir, settings.target)
    _refuse_if_taken(port)
    from audit_assets.defs.instance import prepare_home

    home = prepare_home(settings.data, project)
    workspace = settings.data.state / "workspace.yaml"
    workspace.parent.mkdir(parents=True, exist_ok=True)
    workspace.write_text(_WORKSPACE, encoding="utf-8")
    environment = {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1"}
    arguments = ["dev", "-w", str(workspace), "--host", "127.0.0.1", "--port", str(port)]
    if not is_debug():  # each sensor's tick would add two lines, every few seconds
        arguments += ["--log-level", "warning"]
    address = f"http://127.0.0.1:{port}"
    click.echo(f"Dagster will be at {address} in a few seconds. Ctrl-C ends it.", err=True)
    # A shell starts a background job with SIGINT ignored, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(
        sys.executable,
        [sys.executable, "-m", "dagster", *arguments],
        {**os.environ, **settings.environment(), **environment},
    )


def _refuse_if_taken(port: int) -> None:
    """Dagster would start all the same, and the address would show the other program."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. If that is an earlier "
            "`audit-assets dev`, open or end it; else choose another with --port."
        ) from error
