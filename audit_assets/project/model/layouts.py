"""The headings of another system's export, for files that a source's own names cannot read."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ExportLayout:
    name: str
    headings: Mapping[str, tuple[str, ...]]
    """By column. Of several that a file has, the first is read."""
    when: tuple[str, ...] = ()
    """Headings that a file must all have, to be taken for this export."""
