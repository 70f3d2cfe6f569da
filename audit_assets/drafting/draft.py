"""A declaration in the making, and the names that it gives to columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from audit_assets.checks.history.columns import drop_accents
from audit_assets.errors import Origin
from audit_assets.ingest.formats.headers import fold_name
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Column, DataType, Source

TEXT = DataType("text")
_LONGEST_NAME = 56


@dataclass
class ColumnDraft:
    name: str
    heading: str
    type: DataType = TEXT
    format: dict[str, Any] = field(default_factory=dict)
    assumed: dict[str, Any] = field(default_factory=dict)
    """What a trial takes for a setting that is left to the user, and so is not written."""
    optional: bool = False
    tests: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)

    @property
    def aliases(self) -> tuple[str, ...]:
        return (self.heading,) if self.heading not in ("", self.name) else ()

    def keep_as_text(self, why: str) -> None:
        self.type, self.format, self.assumed, self.questions = TEXT, {}, {}, [why]


@dataclass
class Draft:
    name: str
    columns: list[ColumnDraft]
    rows: int = 0
    format: dict[str, Any] = field(default_factory=dict)
    feed: dict[str, Any] = field(default_factory=dict)
    event_time: str | None = None
    questions: list[str] = field(default_factory=list)

    def make_source(self, settings: Format) -> Source:
        """Give the source that a trial load reads, with this draft's columns."""
        columns = tuple(
            Column(c.name, c.type, "", c.aliases, c.optional, Format(**c.format, **c.assumed))
            for c in self.columns
        )
        return Source(
            layer="bronze",
            name=self.name,
            origin=Origin(self.name),
            columns=columns,
            format=settings,
        )


def make_name(text: str) -> str:
    """Spell a heading as a plain name. It is empty if the heading has no Latin letter or digit."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", drop_accents(text).replace("%", " pct "))
    name = re.sub(r"[^a-z0-9]+", "_", words.lower())[:_LONGEST_NAME].strip("_")
    return f"n_{name}" if name[:1].isdigit() else name


def name_columns(headings: Sequence[str]) -> list[ColumnDraft]:
    """Name each column that has a heading. Repeated headings are told apart by their turn."""
    counts, seen = Counter(map(fold_name, headings)), Counter[str]()
    columns: list[ColumnDraft] = []
    for place, heading in enumerate(headings, 1):
        if not (folded := fold_name(heading)):
            continue
        name, seen[folded] = make_name(heading) or f"column_{place}", seen[folded] + 1
        if counts[folded] > 1:
            name, heading = f"{name}_{seen[folded]}", f"{heading} ({seen[folded]})"
        # A name matches headings too, so it must not be another column's.
        taken = {*counts, *(fold_name(column.name) for column in columns)}
        while fold_name(name) in taken - ({folded} if counts[folded] == 1 else set()):
            name = f"{name}_{place}"
        columns.append(ColumnDraft(name, heading))
    return columns
