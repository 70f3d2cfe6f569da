"""The audit-assets command. A subcommand is imported only when it is called, to start quickly."""

import importlib
import os
import sys
import traceback
from difflib import get_close_matches
from typing import Any

import click

from audit_assets.cli.options import SHARED_OPTIONS
from audit_assets.cli.start_up import importing
from audit_assets.errors import AuditAssetsError
from audit_assets.redaction import redact

COMMANDS = {
    "demo": "Run the Delivery Audit on synthetic orders.",
    "run": "Load new files, then build, audit and publish.",
    "plan": "Show what a run would do and change; changes nothing.",
    "dev": "Open Dagster's UI, with the schedule and sensors running.",
    "status": "Say whether each table can be trusted.",
    "query": "Read tables with SQL; refuses those that cannot be trusted.",
    "mcp": "Serve tables, status and query to an agent, over stdio.",
    "report": "Write the results and their trust as one HTML file.",
    "batches": "List the files that were loaded.",
    "accept": "Let through an odd day, or a change to published rows.",
    "retract": "Withdraw a loaded batch, and rebuild without it.",
    "releases": "List the kept releases, and what is new in each.",
    "diff": "Show what differs between two releases, and why.",
    "rollback": "Put a kept release back, and hold it there.",
    "watchdog": "Alert on what failed to happen, from outside Dagster.",
    "drill": "Inject faults into a scratch copy, to see which are caught.",
    "backtest": "Show which loaded days the checks on history would have held.",
    "init": "Start a project of your own.",
    "add-source": "Draft a source's declaration from a file or a database table.",
    "validate": "Check the declarations; builds nothing.",
    "test": "Run the unit tests in memory; writes nothing.",
    "explain": "Show a table's config, SQL and checks.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            close = get_close_matches(cmd_name, COMMANDS, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            ctx.fail(f"No such command: {cmd_name}.{hint}")
        name = cmd_name.replace("-", "_")
        with importing():
            found: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except BrokenPipeError:  # the reader, such as head, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except Exception as error:
            ctx.exit(_explain(error, debug=bool(ctx.params.get("debug"))))


def _explain(error: Exception, *, debug: bool) -> int:
    if debug:
        message = "".join(traceback.format_exception(error))
    elif isinstance(error, AuditAssetsError | OSError):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}\nRun again with --debug for the traceback."
    click.echo(redact(message), err=True)
    return error.exit_code if isinstance(error, AuditAssetsError) else 3


@click.group(
    cls=_Commands,
    params=list(SHARED_OPTIONS),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 published; 1 a check blocked; 2 bad usage or declarations; 3 it broke.",
)
@click.version_option(package_name="audit-assets")
@click.pass_context
def main(context: click.Context, /, **shared: object) -> None:
    """Build tables from extracts, and publish only those that pass their audit.

    New here? Try `audit-assets demo`.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
