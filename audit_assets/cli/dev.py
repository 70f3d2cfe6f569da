"""`audit-assets dev`: `dagster dev` on this project and data folder."""

import os
import signal
import socket
import sys
from pathlib import Path

import click
import dotenv

from audit_assets.cli.options import command, is_debug, resolve_settings
from audit_assets.errors import UsageError
from audit_assets.project.loading import load_project
from audit_assets.settings import WORKING_DIR, Settings

_WORKSPACE = """load_from:
  - python_module: {module_name: audit_assets.definitions, location_name: audit_assets}
"""


@command("dev")
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535))
def dev(settings: Settings, port: int) -> None:
    """Serve Dagster's UI on 127.0.0.1, with the schedule and the sensors running."""
    dotenv.load_dotenv(".env")
    settings = resolve_settings()  # The file may name what neither a flag nor the environment does.
    load_project(settings.project_dir, settings.target, refresh_dbt=True)
    _refuse_if_taken(port)
    from audit_assets.defs.instance import prepare_home

    home = prepare_home(settings.data)
    workspace = settings.data.state / "workspace.yaml"
    workspace.parent.mkdir(parents=True, exist_ok=True)
    workspace.write_text(_WORKSPACE, encoding="utf-8")
    environment = {**os.environ, **settings.environment()}
    environment |= {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1"}
    in_file = dotenv.dotenv_values(".env")
    if any(value not in (None, environment.get(name)) for name, value in in_file.items()):
        environment |= _leave_working_folder(settings.data.state)
    # The scheduler then takes zone rules from the tzdata package, and not from an older system.
    environment["PYTHONTZPATH"] = os.environ.get("PYTHONTZPATH", "")
    arguments = ["dev", "-w", str(workspace), "--host", "127.0.0.1", "--port", str(port)]
    if not is_debug():  # each sensor's tick would add two lines, every few seconds
        arguments += ["--log-level", "warning"]
    address = f"http://127.0.0.1:{port}"
    click.echo(f"Dagster will be at {address} in a few seconds. Ctrl-C ends it.", err=True)
    # A shell starts a background job with SIGINT ignored, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, "-m", "dagster", *arguments], environment)


def _leave_working_folder(to: Path) -> dict[str, str]:
    """Change folder, as each of Dagster's processes would load ./.env over its environment.

    Gives the variables with which the project's code finds its modules and returns here.
    """
    here = Path.cwd()
    paths = [here / path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.chdir(to)
    return {WORKING_DIR: str(here), "PYTHONPATH": os.pathsep.join(map(str, [here, *paths]))}


def _refuse_if_taken(port: int) -> None:
    """Dagster would start all the same, and the address would show the other program."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. If that is an earlier "
            "`audit-assets dev`, open or end it; else choose another with --port."
        ) from error
