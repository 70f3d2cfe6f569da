"""Reads a file by one of its source's `layouts`, if names and aliases leave a required column out.

A file that names and aliases can read is never read by a layout, so adding one changes no file
that loads already.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher, Layout, fold_name
from audit_assets.ingest.formats.suggestions import suggest_layout
from audit_assets.ingest.values.cells import Cell
from audit_assets.project.model.tables import Source

_Choice = tuple[tuple[str, str], ...]
"""Each column that a layout fills, with the file's heading for it."""


def suggest_aliases(source: Source, unread: Iterable[str]) -> list[str]:
    """Point out the headings that a layout knows, but that were left out of a file."""
    known = {
        fold_name(heading): column
        for layout in source.layouts
        if not layout.when
        for column, headings in layout.headings.items()
        for heading in headings
    }
    return [
        f"{name} is not read as {known[fold_name(name)]}. If it should be, add it to the aliases "
        f"of that column of source {source.name}."
        for name in unread
        if fold_name(name) in known
    ]


class LayoutMatcher(HeaderMatcher):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._source, self._plain = source, HeaderMatcher(source)
        self._choose = lru_cache(maxsize=256)(self._choose_layout)
        self._matcher = lru_cache(maxsize=16)(self._make_matcher)

    def find_columns(self, cells: Iterable[Cell]) -> set[int]:
        names = tuple(cell for cell in cells if isinstance(cell, str))
        return self._matcher(self._choose(names)[1]).find_columns(names)

    def require_columns(
        self, names: Sequence[str], line: int | None = None, setting: str | None = None
    ) -> None:
        try:
            self._matcher(self._choose(tuple(names))[1]).require_columns(names, line, setting)
        except UnreadableError as error:
            found = self._plain.find_columns(names)
            spare = [name for name in names if not self._plain.find_columns([name])]
            missing = [c for n, c in enumerate(self._source.columns) if n not in found]
            error.suggestion = suggest_layout(self._source, missing, spare)
            raise

    def describe_layout(self, layout: Layout | None) -> dict[str, str]:
        """Give a batch's conventions: the layout that read these headings, if one did."""
        name = self._choose(layout.names)[0] if layout else ""
        return {"layout": name} if name else {}

    def _layout(self, header: tuple[str, ...]) -> Layout:
        return self._matcher(self._choose(header)[1]).layout(header)

    def _choose_layout(self, names: tuple[str, ...]) -> tuple[str, _Choice]:
        if not self._source.layouts:
            return "", ()
        found = {self._source.columns[n].name for n in self._plain.find_columns(names)}
        wanted = {column.name for column in self._source.columns if not column.optional} - found
        if not wanted:
            return "", ()
        present = {fold_name(name): name for name in names if len(name) < 500}
        spare = {key: name for key, name in present.items() if not self._plain.find_columns([name])}
        for layout in self._source.layouts:
            chosen = {}
            for column, headings in layout.headings.items():
                if column not in found and (
                    has := [k for k in map(fold_name, headings) if k in spare]
                ):
                    chosen[column] = spare[has[0]]
            if wanted <= chosen.keys() and all(fold_name(name) in present for name in layout.when):
                return layout.name, tuple(chosen.items())
        return "", ()

    def _make_matcher(self, choice: _Choice) -> HeaderMatcher:
        if not choice:
            return self._plain
        headings = dict(choice)
        columns = tuple(
            replace(c, aliases=(*c.aliases, headings[c.name])) if c.name in headings else c
            for c in self._source.columns
        )
        return HeaderMatcher(replace(self._source, columns=columns))
