"""What a source declares about its files."""

from dataclasses import dataclass, replace
from typing import Any, Literal

VALUE_KEYS = ("decimal", "date_order", "timezone", "null_values", "epoch", "truncate_fractions")
"""The keys of `format` that say how a value is read, which a column may set for itself."""


@dataclass(frozen=True)
class Limits:
    max_line_bytes: int = 8 * 2**20
    max_columns: int = 2_000
    max_json_depth: int = 64
    max_unpacked_bytes: int = 64 * 2**30
    max_workbook_bytes: int = 256 * 2**20
    max_cells: int = 100_000_000


@dataclass(frozen=True)
class Format:
    """What a source says about its files. None leaves it to be settled from each file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    sheet: str | None = None
    timezone: str | None = None
    null_values: tuple[str, ...] | None = None
    records: str | None = None
    """The path to a JSON file's records."""
    header: bool | None = None
    """False: there is none, and columns are in their declared order."""
    quote: str | None = None
    ends_before: str | None = None
    """The text with which the notes after the rows begin."""
    epoch: Literal["s", "ms"] | None = None
    truncate_fractions: bool | None = None
    members: str | None = None
    """A pattern for the names of the files to read in a zip archive."""
    limits: Limits = Limits()
    keeps_text: bool = False
    """Text is neither trimmed nor suspected of a spreadsheet's damage, as it is a database's."""

    def list_value_settings(self) -> dict[str, Any]:
        """Give those of the `VALUE_KEYS` that are set."""
        return {key: value for key in VALUE_KEYS if (value := getattr(self, key)) is not None}

    def override(self, own: "Format | None") -> "Format":
        """Lay a column's own format over this one, key by key."""
        return replace(self, **own.list_value_settings()) if own else self
