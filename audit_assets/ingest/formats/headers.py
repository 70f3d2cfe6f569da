"""Matches a file's column names with the declared columns."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.values.cells import BLANKS, Cell, show
from audit_assets.project.model.tables import Source

HEADER_SEARCH_ROWS = 100
_T = TypeVar("_T")


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    """The file's own names, made distinct."""
    positions: tuple[int | None, ...]
    """Where each declared column is, if the file has it."""
    extras: tuple[int, ...]
    unnamed: frozenset[int]

    def bind(self, columns: Sequence[_T]) -> dict[int, _T]:
        """Key one item for each declared column by its position, and drop those of absent ones."""
        return {at: x for at, x in zip(self.positions, columns, strict=True) if at is not None}


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    """A name without its case, accents, spacing and punctuation."""
    letters = unicodedata.normalize("NFKD", name).casefold()
    return "".join(char for char in letters if char.isalnum() or char == "%") or name.strip(BLANKS)


class HeaderMatcher:
    def __init__(self, source: Source) -> None:
        self._columns = source.columns
        self._max_columns = source.format.limits.max_columns
        self._required = {n for n, column in enumerate(source.columns) if not column.optional}
        names = [(column.name, n) for n, column in enumerate(source.columns)]
        aliases = [(alias, n) for n, c in enumerate(source.columns) for alias in c.aliases]
        self._exact = dict(aliases + names)
        self._by_key = {fold_name(name): n for name, n in aliases + names}
        self.keys = self._by_key.keys()
        self.layout = lru_cache(maxsize=256)(self._layout)

    def find_columns(self, cells: Iterable[Cell]) -> set[int]:
        """Return the numbers of the declared columns that these cells name."""
        claims = (self._match(cell) for cell in cells if isinstance(cell, str) and len(cell) < 500)
        return {claim for claim in claims if claim is not None}

    def rank(self, cells: Iterable[Cell]) -> tuple[bool, int]:
        """How good a header this row is: whether it will do, and how many columns it names."""
        found = self.find_columns(cells)
        return bool(found) and found >= self._required, len(found)

    def is_certain(self, rank: tuple[bool, int]) -> bool:
        """Whether a row of this rank is surely the header. A title may match one name, not two."""
        return rank >= (True, min(2, len(self._columns)))

    def require_columns(
        self, names: Sequence[str], line: int | None = None, setting: str | None = None
    ) -> None:
        """Refuse a file with these column names if it lacks a required column."""
        found = {number for name in names if (number := self._match(name)) is not None}
        if found and found >= self._required:
            return
        spare = {fold_name(name): name for name in names if self._match(name) is None}
        wanted = []
        for number in sorted(self._required - found or range(len(self._columns))):
            name = self._columns[number].name
            close = difflib.get_close_matches(fold_name(name), spare, n=1, cutoff=0.7)
            wanted.append(f"{name} (is it {show(spare[close[0]])}?)" if close else name)
        has = ", ".join(show(name, 40) for name in names[:12]) + (", …" if names[12:] else "")
        raise UnreadableError(
            f"no column {', '.join(wanted)} among {has or 'its names'}",
            line=line,
            setting=setting,
            remedy="Fix the header, or give the column `aliases` or `optional: true`",
        )

    def match_header(
        self, cells: Sequence[Cell], line: int | None, setting: str | None = None
    ) -> Layout:
        """The layout of a file whose records all share one header."""
        names = tuple("" if cell is None else str(cell) for cell in cells)
        layout = self.layout(names)
        self.require_columns(names, line, setting)
        return layout

    def _match(self, name: str) -> int | None:
        exact = self._exact.get(name)
        return self._by_key.get(fold_name(name)) if exact is None else exact

    def _layout(self, header: tuple[str, ...]) -> Layout:
        if len(header) > self._max_columns:
            what = f"its count of {len(header):,} columns"
            raise LimitError(what, "max_columns", self._max_columns)
        positions: list[int | None] = [None] * len(self._columns)
        names: dict[str, None] = {}
        extras, unnamed = [], set()
        for at, written in enumerate(header):
            claim = self._match(written)
            if claim is None:
                extras.append(at)
            elif (other := positions[claim]) is not None:
                raise UnreadableError(
                    f"columns {other + 1} ({show(header[other])}) and {at + 1}"
                    f" ({show(written)}) both claim to be {self._columns[claim].name}",
                    remedy="Rename or remove one of them",
                )
            else:
                positions[claim] = at
            name = " ".join(written.replace("\0", " ").strip(BLANKS).split())
            if not name:
                unnamed.add(at)
                name = f"column_{at + 1}"
            while name in names:
                name = f"{name}_{at + 1}"
            names[name] = None
        return Layout(tuple(names), tuple(positions), tuple(extras), frozenset(unnamed))
