"""Matches a file's column names with the declared columns."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.values.cells import BLANKS, Cell, show
from audit_assets.project.model.json_paths import PARENT
from audit_assets.project.model.tables import Source

HEADER_SEARCH_ROWS = 100
NO_HEADER = "header: false"
_NUMBERED = re.compile(r"(.*\S) \(([1-9][0-9]?)\)")
"""An alias such as `Estado (2)`, for the second of the headings that read Estado."""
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
    """A name without its case, accents, spacing and punctuation. `../id` does not become `id`."""
    if name.startswith(PARENT):
        return name
    letters = unicodedata.normalize("NFKD", name).casefold()
    return "".join(char for char in letters if char.isalnum() or char == "%") or name.strip(BLANKS)


def may_pick_extra(alias: str, extra: str) -> bool:
    """Whether this alias could single out a heading that is now kept in `_extra` by that name."""
    numbered = _NUMBERED.fullmatch(alias)
    repeated = re.fullmatch(r"(.*)_[0-9]+", extra)
    is_turn = numbered and repeated and fold_name(numbered[1]) == fold_name(repeated[1])
    return bool(is_turn) or alias == extra


class HeaderMatcher:
    def __init__(self, source: Source) -> None:
        self._columns = source.columns
        self._max_columns = source.format.limits.max_columns
        self._required = {n for n, column in enumerate(source.columns) if not column.optional}
        names = [(column.name, n) for n, column in enumerate(source.columns)]
        aliases = [(alias, n) for n, c in enumerate(source.columns) for alias in c.aliases]
        self._exact = dict(aliases + names)
        self._by_key = {fold_name(name): n for name, n in aliases + names}
        self._aliases = set(aliases)
        self._alias_keys = {(fold_name(alias), n) for alias, n in aliases}
        self._numbered = {
            (fold_name(found[1]), int(found[2])): n
            for alias, n in aliases
            if (found := _NUMBERED.fullmatch(alias))
        }
        self.keys = self._by_key.keys()
        self.layout = lru_cache(maxsize=256)(self._layout)

    def find_columns(self, cells: Iterable[Cell]) -> set[int]:
        """Return the numbers of the declared columns that these cells name."""
        names = [cell for cell in cells if isinstance(cell, str) and len(cell) < 500]
        return {claim for claim in self._match_all(names) if claim is not None}

    def rank(self, cells: Iterable[Cell]) -> tuple[bool, int]:
        """How good a header this row is: whether it will do, and how many columns it names."""
        found = self.find_columns(cells)
        return bool(found) and found >= self._required, len(found)

    def is_certain(self, rank: tuple[bool, int]) -> bool:
        """Whether a row of this rank is surely the header. A title may match one name, not two."""
        return rank >= (True, min(2, len(self._columns)))

    def is_header(self, cells: Iterable[Cell]) -> bool:
        return self.is_certain(self.rank(cells))

    def require_columns(
        self, names: Sequence[str], line: int | None = None, setting: str | None = None
    ) -> None:
        """Refuse a file with these column names if it lacks a required column."""
        found = {number for number in self._match_all(names) if number is not None}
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

    def list_widths(self) -> range:
        """The widths that a file with no header may have: optional columns may end it or not."""
        return range(max(self._required, default=0) + 1, len(self._columns) + 1)

    def match_order(self, width: int, line: int | None = None) -> Layout:
        """The layout of a file with no header, whose columns are in their declared order."""
        if width not in self.list_widths():
            raise UnreadableError(
                f"it has {width} {'column' if width == 1 else 'columns'} where"
                f" {len(self._columns)} are declared",
                line=line,
                remedy="With no header, declare every column of the file, in its order",
            )
        names = tuple(column.name for column in self._columns[:width])
        positions = tuple(at if at < width else None for at in range(len(self._columns)))
        return Layout(names, positions, (), frozenset())

    def _match_all(self, names: Sequence[str]) -> list[int | None]:
        numbered = self._match_numbered(names)
        return [numbered.get(at, self._match(name)) for at, name in enumerate(names)]

    def _match_numbered(self, names: Sequence[str]) -> dict[int, int]:
        """Find the repeated headings that an alias names by their turn."""
        if not self._numbered:
            return {}
        keys = list(map(fold_name, names))
        counts, seen, found = Counter(keys), Counter[str](), {}
        for at, key in enumerate(keys):
            seen[key] += 1
            if counts[key] > 1 and (key, seen[key]) in self._numbered:
                found[at] = self._numbered[key, seen[key]]
        return found

    def _choose_heading(self, header: Sequence[str], rivals: list[int], column: int) -> int:
        """Return the one of several headings for a column that an alias singles out, or refuse."""
        name, numbered = self._columns[column].name, self._match_numbered(header)
        by_turn = [at for at in rivals if at in numbered]
        exact = by_turn or [at for at in rivals if (header[at], column) in self._aliases]
        if len(exact) == 1:
            key = fold_name(header[exact[0]])
            others = [header[at] for at in rivals if fold_name(header[at]) != key]
            # Between two names that were both declared, an accident of case must not decide.
            if not any(o == name or (fold_name(o), column) in self._alias_keys for o in others):
                return exact[0]
        first, second = (header[at] for at in rivals[:2])
        if fold_name(first) != fold_name(second):
            remedy = f"Give {name} only the one that it means among its name and `aliases`"
        elif first == second or exact:
            turns = " or ".join(show(f"{first.strip(BLANKS)} ({turn})") for turn in (1, 2))
            remedy = f"To say which it is, add {turns} to the `aliases` of {name}"
        else:
            remedy = f"To say which it is, add its exact heading to the `aliases` of {name}"
        raise UnreadableError(
            f"columns {rivals[0] + 1} ({show(first)}) and {rivals[1] + 1} ({show(second)}) both"
            f" claim to be {name}",
            remedy=remedy,
        )

    def _match(self, name: str) -> int | None:
        exact = self._exact.get(name)
        return self._by_key.get(fold_name(name)) if exact is None else exact

    def _layout(self, header: tuple[str, ...]) -> Layout:
        if len(header) > self._max_columns:
            what = f"its count of {len(header):,} columns"
            raise LimitError(what, "max_columns", self._max_columns)
        claims: dict[int | None, list[int]] = {}
        for at, claim in enumerate(self._match_all(header)):
            claims.setdefault(claim, []).append(at)
        positions: list[int | None] = [None] * len(self._columns)
        for column, rivals in claims.items():
            if column is not None:
                is_alone = len(rivals) == 1
                positions[column] = (
                    rivals[0] if is_alone else self._choose_heading(header, rivals, column)
                )
        extras = sorted(set(range(len(header))).difference(positions))
        names: dict[str, None] = {}
        unnamed = set()
        for at, written in enumerate(header):
            name = " ".join(written.replace("\0", " ").strip(BLANKS).split())
            if not name:
                unnamed.add(at)
                name = f"column_{at + 1}"
            while name in names:
                name = f"{name}_{at + 1}"
            names[name] = None
        return Layout(tuple(names), tuple(positions), tuple(extras), frozenset(unnamed))
