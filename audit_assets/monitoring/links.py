"""Links to Dagster's UI, at the address in the environment.

The watchdog never loads the user's definitions, so the journal keeps the prefix of their keys.
"""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote

import sqlalchemy as sa

from audit_assets.project.model.assets import is_asset_key
from audit_assets.state.journal import Journal

UI_URL = "AUDIT_ASSETS_UI_URL"
_ADDRESS = re.compile(r"(?i)https?://[^\s/@?#]+(/[^\s?#]*)?")
# Apart from the tables of format 1, which neither has it nor minds it.
_METADATA = sa.MetaData()
_PREFIX = sa.Table("journal_prefix", _METADATA, sa.Column("prefix", sa.Text, nullable=False))


def read_address() -> str:
    """Give the UI's address without a final slash, or nothing if no valid one is set."""
    address = os.environ.get(UI_URL, "").strip()
    return address.rstrip("/") if _ADDRESS.fullmatch(address) else ""


def check_address() -> list[str]:
    """List what is wrong with the setting, for `validate`."""
    if os.environ.get(UI_URL, "").strip() and not read_address():
        return [
            f"{UI_URL} is not an address such as http://127.0.0.1:3000, with no password in it, "
            "so alerts have no link."
        ]
    return []


def link_to_asset(path: Iterable[str]) -> str:
    return f"{read_address()}/assets/{'/'.join(quote(part, safe='') for part in path)}?view=checks"


def find_link(journal: Journal, table: str | None, is_own_asset: bool) -> str:
    """Link to the table's checks, or to the runs for what concerns no table."""
    if not read_address():
        return ""
    if table is None:
        return f"{read_address()}/runs"
    if is_own_asset and is_asset_key(table):
        return link_to_asset(table.split(".")[1:])
    return link_to_asset([*filter(None, [_read_prefix(journal)]), *table.split(".", 1)])


def record_prefix(journal: Journal, prefix: str | None) -> None:
    if _read_prefix(journal) == prefix:
        return
    with journal.transaction():
        if not journal.connection.has_table(_PREFIX):
            journal.connection.create_tables(_METADATA)
        journal.connection.execute(_PREFIX.delete())
        if prefix is not None:
            journal.connection.execute(_PREFIX.insert().values(prefix=prefix))


def _read_prefix(journal: Journal) -> str | None:
    with journal.transaction(write=False):
        has_table = journal.connection.has_table(_PREFIX)
        rows = journal.connection.execute(_PREFIX.select()) if has_table else []
    return rows[0].prefix if rows else None
