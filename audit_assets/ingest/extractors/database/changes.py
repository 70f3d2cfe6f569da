"""Tells which fetched rows Bronze lacks, and which of its rows the origin has deleted."""

from collections.abc import Sequence

from audit_assets.engines.local import map_errors
from audit_assets.ingest.extractors.pulls import PullRequest
from audit_assets.ingest.landing.pull_names import lists_deletions, name_pull_file
from audit_assets.ingest.mirror import match_batches, select_present
from audit_assets.sql.quoting import literal, quote, quote_all, relation, same_key

_PLACE = "_batch_id, _file, _line"


class Comparison:
    """Compares typed rows in the warehouse, so that two spellings of a value are no change."""

    def __init__(self, request: PullRequest) -> None:
        self._request, self._engine, source = request, request.engine, request.source
        self._key, self._names = source.mirror_key, [column.name for column in source.columns]
        stored = self._engine.describe(relation(source.key))
        wanted = {c.name: c.data_type.sql for c in source.columns if c.data_type}
        columns = ", ".join(
            quote(name)
            if stored.get(name) == kind
            else f"try_cast({quote(name) if name in stored else 'null'} as {kind}) as {quote(name)}"
            for name, kind in wanted.items()
        )
        self._bronze = f"(select {columns}, {_PLACE} from {relation(source.key)} as bronze)"
        self._present = select_present(self._bronze, self._key, request.batches)
        self._retracted = [b for b in request.batches if b.retracted and not b.reload]
        self._parts: list[str] = []
        self.withheld = 0
        """How many changes were left out because the same ones had been retracted."""

    def add(self, fetched: str) -> None:
        self._parts.append(f"select {quote_all(self._names)}, {_PLACE} from {fetched} as part")

    @property
    def _fetched(self) -> str:
        return f"({' union all '.join(self._parts)})"

    def select_merged(self) -> str:
        """Give the rows as they would be with those fetched so far, and no deletion."""
        kept = f"not {self._has_key(self._fetched, 'present')}"
        return (
            f"(select * from {self._present} as present where {kept} "
            f"union all select * from {self._fetched} as fetched)"
        )

    def stage_changed(self) -> str:
        """Stage the fetched rows that are new or differ. All rows of a repeated key are among
        them, so that the audit sees it."""
        key = quote_all(self._key)
        repeated = f"(select {key} from {self._fetched} as f group by {key} having count(*) > 1)"
        changed = self._engine.stage(
            f"select * from {self._fetched} as fetched where not {self._has_row(self._present)} "
            f"union select * from {self._fetched} as fetched "
            f"where {self._has_key(repeated, 'fetched')}"
        )
        versions = [batch for batch in self._retracted if not lists_deletions(batch.file)]
        withdrawn = f"(select * from {self._bronze} as b where {match_batches(versions, 'b')})"
        return self._withhold(changed, self._has_row(withdrawn)) if versions else changed

    def write_deletions(self, suspects: str | None) -> None:
        """Write a file of the keys that were not fetched, among those of the local select
        `suspects` or else among all."""
        request, engine, keys = self._request, self._engine, self._present
        if suspects:
            table = engine.local_stage()
            with map_errors():
                engine.local.execute(f"create table {table} as {suspects}")
            keys = engine.adopt(table)
        gone = engine.stage(
            f"select distinct {quote_all(self._key)} from {keys} as held "
            f"where not {self._has_key(self._fetched, 'held')}"
        )
        if lists := [batch for batch in self._retracted if lists_deletions(batch.file)]:
            withdrawn = f"(select * from {self._bronze} as b where {match_batches(lists, 'b')})"
            gone = self._withhold(gone, self._has_key(withdrawn, "fetched"))
        if engine.count(gone):
            name = name_pull_file(request.number, request.today, "parquet", lists_deletions=True)
            rows = engine.to_local(f"select * from {gone} as gone")
            with map_errors():
                engine.local.execute(
                    f"copy (from {rows} order by all) to {literal(str(request.folder / name))} "
                    f"(format parquet, kv_metadata {{deleted_in_pull: '{request.number}'}})"
                )

    def _withhold(self, rows: str, was_retracted: str) -> str:
        kept = self._engine.stage(f"select * from {rows} as fetched where not {was_retracted}")
        self.withheld += self._engine.count(rows) - self._engine.count(kept)
        return kept

    def _has_key(self, rows: str, alias: str, also: Sequence[str] = ()) -> str:
        matches = " and ".join([same_key(self._key, "other", alias), *also])
        return f"exists (select 1 from {rows} as other where {matches})"

    def _has_row(self, rows: str) -> str:
        values = (quote(name) for name in self._names if name not in self._key)
        # Trino plans `is not distinct from` as a cross join.
        same = [
            f"coalesce(other.{n} = fetched.{n}, other.{n} is null and fetched.{n} is null)"
            for n in values
        ]
        return self._has_key(rows, "fetched", same)
