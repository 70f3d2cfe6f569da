"""Cuts the tables that a `by_key` rule reads down to the keys that changed since its last audit.

The keys come from the changes of each table, and not from the model's own idea of what it had to
rebuild. The rows come from the tables themselves, so a rule still compares two independent sides.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from audit_assets.engines.base import Row
from audit_assets.engines.changes import Patch
from audit_assets.pipeline.by_key import stamps
from audit_assets.pipeline.by_key.proof import list_versions_to_audit
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.models import changelog
from audit_assets.project.model.rules import Rule
from audit_assets.project.model.tables import Source, Table
from audit_assets.sql.quoting import quote
from audit_assets.sql.syntax import fold
from audit_assets.state.ledger import TableState, Watermark

LARGEST_SHARE = 0.25
"""Above this share of changed rows, one scan is quicker than looking each key up."""


@dataclass(frozen=True)
class _Keys:
    staged: str
    are_patched: bool
    """Whether the patch names them all, so that the rows it removes are all that they had."""


@dataclass(frozen=True)
class Slicer:
    """Serves the rules of one candidate, which share their keys where they read the same tables."""

    run: RunContext
    candidate: Candidate
    _staged: dict[str, str] = field(default_factory=dict)
    _summaries: dict[str, Row] = field(default_factory=dict)

    def cut(self, rule: Rule) -> list[Mapping[str, str]]:
        """List the versions on which the rule must hold, each as the rows of its tables.

        The list is empty unless every change to those tables is known, and the changes are few.
        """
        run, table, column = self.run, self.candidate.table, rule.by_key
        own, since = table.key, run.state(table.key).consumed
        states = {key: run.state(key) for key in (own, *rule.reads)}
        largest = max(state.rows for state in states.values())
        if column is None or largest < stamps.FEWEST_ROWS:
            return []
        changed = [key for key in rule.reads if states[key].mark != since.get(key)]
        types = {key: _find_type(state, column) for key, state in states.items()}
        keyed = [key for key in states if types[key] and types[key] == types[own]]
        is_known = (
            {own, *changed} <= set(keyed)
            and all(_is_followed(run, key, since.get(key)) for key in changed)
            and all(stamps.is_as_published(run, key) for key in states)
        )
        wanted = list_versions_to_audit(run, self.candidate, rule) if is_known else ()
        if not wanted or (touched := self._list_own_changes()) is None:
            return []
        touched += [changelog.select_touched(run, key, since[key]) for key in changed]
        if not touched or (keys := self._find_keys(touched, column, largest)) is None:
            return []
        now = {key: self._slice(key, keys, column) for key in keyed}
        before = now | {k: changelog.select_earlier(run, k, since[k], now[k]) for k in changed}
        if isinstance(table, Source):
            now[own] = f"({run.engine.matching(self.candidate.relation, keys.staged, (column,))})"
        elif patch := self._patch:
            now[own] = patch.applied_to(now[own])
        return [now if version == "now" else before for version in wanted]

    @property
    def _patch(self) -> Patch | None:
        key = self.candidate.table.key
        patches = (c for c in self.candidate.changes if isinstance(c, Patch) and c.table == key)
        return next(patches, None)

    def _list_own_changes(self) -> list[str] | None:
        """List the rows that the candidate adds and removes, or give None if they are not known."""
        candidate = self.candidate
        if candidate.is_unchanged:
            return []
        if self._patch is None or candidate.new_rows is None or _is_mirror(candidate.table):
            return None
        return [candidate.new_rows, *filter(None, [candidate.old_rows])]

    def _find_keys(self, touched: list[str], column: str, largest: int) -> _Keys | None:
        """Give None if there are too many, or if one is null and so would match no row."""
        name, patch = quote(column), self._patch
        every = " union all ".join(f"select {name} from {rows} as touched" for rows in touched)
        is_patched = "false"
        if patch and patch.keys and [*map(fold, patch.key_columns)] == [fold(column)]:
            is_patched = f"{name} in (select {name} from {patch.keys} as patched)"
        staged = self._stage(
            f"select {name}, count(*) as _rows, {is_patched} as _is_patched "
            f"from ({every}) as touched group by {name}"
        )
        if staged not in self._summaries:
            (self._summaries[staged],) = self.run.engine.rows(
                f"select sum(_rows), count(*) = count({name}), "
                f"bool_and(coalesce(_is_patched, false)) from {staged} as touched"
            )
        rows, has_no_null, are_patched = self._summaries[staged]
        is_usable = has_no_null and (rows or 0) <= largest * LARGEST_SHARE
        return _Keys(staged, bool(are_patched)) if is_usable else None

    def _slice(self, key: str, keys: _Keys, column: str) -> str:
        """Give a published table's rows for these keys."""
        run, candidate = self.run, self.candidate
        is_own = key == candidate.table.key
        if is_own and keys.are_patched and candidate.old_rows:
            return candidate.old_rows
        rows = run.engine.matching(run.relation(key), keys.staged, (column,))
        # A rule may read a table many times. A source's own rows are read through its candidate.
        is_read = run.state(key).rows and not (is_own and isinstance(candidate.table, Source))
        return self._stage(rows) if is_read else f"({rows})"

    def _stage(self, select: str) -> str:
        if select not in self._staged:
            self._staged[select] = self.run.engine.stage(select)
        return self._staged[select]


def _find_type(state: TableState, column: str) -> str | None:
    return {fold(name): kind for name, kind in state.columns.items()}.get(fold(column))


def _is_followed(run: RunContext, key: str, since: Watermark | None) -> bool:
    """Whether the table as it was at that mark can be told from the table as it is."""
    return not _is_mirror(run.project.tables[key]) and changelog.can_follow(run, key, since)


def _is_mirror(table: Table) -> bool:
    """Its new rows hide earlier ones, which may have other keys."""
    return isinstance(table, Source) and bool(table.mirror_key)
