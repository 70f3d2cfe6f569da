"""Parses a trino:// URL. No message here repeats it, since it may hold passwords."""

import getpass
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from audit_assets.engines.libpq_url import is_misread
from audit_assets.errors import UsageError

_SHAPE = "trino://USER@HOST:PORT/CATALOG?metastore=postgresql://...&warehouse=file:///..."
_SETTINGS = ("metastore", "warehouse", "schema_prefix")


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    user: str
    password: str | None = field(repr=False)
    catalog: str
    metastore: str = field(repr=False)
    """The PostgreSQL database that holds the Iceberg catalog."""
    warehouse: str
    """Where tables' files go."""
    prefix: str

    def __str__(self) -> str:
        return f"Trino at {self.host}:{self.port}"

    @property
    def drafts(self) -> str:
        """The schema of the tables that no audit has passed."""
        return f"{self.prefix}_unaudited"

    @property
    def same_catalog(self) -> str:
        """What to check when Trino and the metastore disagree on what exists."""
        return (
            f"Check that Trino's catalog {self.catalog} uses the target's metastore, with "
            f"iceberg.jdbc-catalog.catalog-name={self.catalog}."
        )

    def place(self, table: str) -> tuple[str, str]:
        """The schema and name of `layer.name` in the catalog."""
        schema, _, name = table.lower().partition(".")
        return self.prefix + schema, name


def _refusal(reason: str) -> UsageError:
    return UsageError(f"The target's URL {reason}. Its shape is {_SHAPE}")


def parse(url: str) -> Address:
    parts = urlsplit(url)
    settings = dict(parse_qsl(parts.query, keep_blank_values=True))
    catalog, prefix = parts.path.strip("/"), settings.get("schema_prefix", "")
    if parts.scheme not in ("trino", "trino+https"):
        raise _refusal("must start with trino:// or trino+https://")
    is_secure = parts.scheme == "trino+https"
    if not parts.hostname:
        raise _refusal("names no host")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", catalog):
        raise _refusal("needs the name of Trino's Iceberg catalog, in lower case, as its path")
    if set(settings) - set(_SETTINGS):
        raise _refusal(f"takes only {', '.join(_SETTINGS)}; write an & inside a value as %26")
    if not settings.get("metastore", "").startswith(("postgresql://", "postgres://")):
        raise _refusal("needs metastore, the PostgreSQL database of Trino's JDBC catalog")
    if parts.fragment or is_misread(settings["metastore"]):
        raise _refusal(
            "has a metastore that PostgreSQL would misread: set its password in PGPASSWORD, or "
            "percent-encode its signs twice (@ is %2540)"
        )
    if not re.match(r"file:///[^/]|(?!file:)\w+://[^/]", settings.get("warehouse", "")):
        raise _refusal("needs warehouse, a folder that this machine and every Trino node can write")
    if not re.fullmatch(r"([a-z][a-z0-9_]*)?", prefix):
        raise _refusal("has a schema_prefix that is not lower-case letters, digits and underscores")
    if parts.password and not is_secure:
        raise _refusal("has a password, which Trino accepts only over trino+https://")
    return Address(
        "https" if is_secure else "http",
        parts.hostname,
        parts.port or (443 if is_secure else 8080),
        unquote(parts.username or getpass.getuser()),
        unquote(parts.password) if parts.password else None,
        catalog,
        settings["metastore"],
        settings["warehouse"].rstrip("/"),
        prefix,
    )
