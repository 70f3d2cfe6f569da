"""Counts a file's bad values by column, problem and value, in bounded memory."""

from dataclasses import dataclass, field

from audit_assets.ingest.formats.errors import UnreadableError

_MOST_PROBLEMS = 5
_MOST_VALUES = 1_000


@dataclass
class BadValue:
    text: str
    line: int
    """The first that holds it."""
    position: int | None
    rows: int = 0


@dataclass
class Problem:
    """The values of one column that are wrong in the same way."""

    values: dict[str, BadValue] = field(default_factory=dict)
    rows: int = 0

    @property
    def first(self) -> BadValue:
        return min(self.values.values(), key=lambda value: value.line)


class Faults:
    def __init__(self) -> None:
        self.problems: dict[str | None, dict[str, Problem]] = {}
        """By column, and then by what is wrong. A fault of the whole row has no column."""
        self.unlisted = 0
        """The faults whose column had too many other problems."""
        self.unsettled: dict[str, UnreadableError] = {}
        """The columns whose convention is in doubt, which no `max_rejected` covers."""

    def add(
        self, column: str | None, position: int | None, line: int, text: str, problem: str
    ) -> None:
        problems = self.problems.setdefault(column, {})
        if problem not in problems and len(problems) >= _MOST_PROBLEMS:
            self.unlisted += 1
            return
        group = problems.setdefault(problem, Problem())
        group.rows += 1
        text = text[:200]
        if text not in group.values and len(group.values) >= _MOST_VALUES:
            return
        value = group.values.setdefault(text, BadValue(text, line, position))
        value.rows += 1
        if line < value.line:
            value.line, value.position = line, position
