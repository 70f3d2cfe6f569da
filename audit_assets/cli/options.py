"""The options that every command shares."""

import functools
import shlex
import shutil
import sys
from collections.abc import Callable
from typing import Any

import click

from audit_assets.redaction import redact
from audit_assets.settings import Settings

SHARED_OPTIONS = (
    click.Option(["--project"], metavar="DIR", help="Folder with audit_project.yml."),
    click.Option(
        ["--data-dir"],
        metavar="DIR",
        type=click.Path(file_okay=False),
        help="Landing files and state. [default: ./data]",
    ),
    click.Option(["--target"], metavar="NAME|URL", help="Where to build. [default: DuckDB]"),
    click.Option(["--debug"], is_flag=True, help="Show tracebacks and Dagster's log."),
)


def command(name: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of a function that takes `Settings` first and returns its exit code.

    The shared options may stand before or after the command's name. `is_debug()` tells `--debug`.
    """

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def callback(**options: Any) -> None:
            context = click.get_current_context()
            root = context.find_root().params
            for option in SHARED_OPTIONS:
                assert option.name is not None
                root[option.name] = options.pop(option.name) or root.get(option.name)
            context.exit(function(resolve_settings(), **options) or 0)

        made = click.command(name)(callback)
        made.params.extend(SHARED_OPTIONS)
        return made

    return decorate


def resolve_settings() -> Settings:
    root = click.get_current_context().find_root().params
    return Settings.resolve(root["project"], root["data_dir"], root["target"])


def command_line(words: str) -> str:
    """Return a command to paste, with the program, project and data that this one was given."""
    # `make run` starts the program by its path, in an environment that is not active.
    is_by_path = sys.argv[0].endswith("/audit-assets") and not shutil.which("audit-assets")
    root = click.get_current_context().find_root().params
    options = [
        f"{option.opts[0]} {shlex.quote(redact(value))}"
        for option in SHARED_OPTIONS
        if isinstance(value := root.get(str(option.name)), str)
    ]
    return " ".join([shlex.quote(sys.argv[0]) if is_by_path else "audit-assets", words, *options])


def is_debug() -> bool:
    return bool(click.get_current_context().find_root().params.get("debug"))
