"""`audit-assets mcp`: serve the tables to an agent."""

from importlib.util import find_spec

import click

from audit_assets.cli.options import command
from audit_assets.errors import UsageError
from audit_assets.settings import Settings


@command("mcp")
@click.option(
    "--max-rows",
    type=click.IntRange(1, 10**9),
    default=500,
    show_default=True,
    metavar="N",
    help="Cut a query's result after this many rows.",
)
@click.option(
    "--max-bytes",
    type=click.IntRange(min=1),
    default=40_000,
    show_default=True,
    metavar="N",
    help="Cut a result at this size, as JSON.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=15,
    show_default=True,
    metavar="SECONDS",
    help="Stop a call after this long.",
)
def mcp(settings: Settings, max_rows: int, max_bytes: int, timeout: int) -> None:
    """Serve the tools tables, status and query over MCP, on stdin and stdout.

    An agent's client starts this command. A table that cannot be trusted is refused.
    """
    if find_spec("mcp") is None:
        raise UsageError(
            "The server needs mcp, which is not installed. "
            "In a checkout of audit-assets, run: pip install '.[mcp]'"
        )
    from audit_assets.agents.messages import Limits
    from audit_assets.agents.server import serve

    serve(settings, Limits(max_rows, max_bytes, timeout))
