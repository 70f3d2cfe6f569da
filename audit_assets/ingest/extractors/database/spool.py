"""Holds fetched rows on disk as text, and writes the chosen ones as landing files."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from audit_assets.engines.local import map_errors
from audit_assets.ingest.extractors.pulls import PullRequest
from audit_assets.ingest.formats.scans import read_parquet_sql
from audit_assets.ingest.landing.files import LandingFile
from audit_assets.ingest.landing.pull_names import name_pull_file
from audit_assets.ingest.loader.batches import Pending
from audit_assets.ingest.loader.loading import load
from audit_assets.ingest.mirror import relax_columns
from audit_assets.sql.quoting import literal, quote, quote_all

DAYS_APART = 70
"""How many days get a file of their own. That is more than a baseline needs, and older rows share
one file."""
_SPLIT_ROWS = 100_000


class Spool:
    """One Parquet file for each fetch. A row is known by its `_part` and its `_line` there."""

    def __init__(self, request: PullRequest, names: Sequence[str]) -> None:
        self._request, self._names = request, names
        self._parts: list[Path] = []
        self.rows = 0

    def add(self, batches: Iterable[pa.RecordBatch]) -> None:
        path = self._request.scratch / f"fetch{len(self._parts) + 1}.parquet"
        schema = pa.schema([(name, pa.string()) for name in self._names])
        with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
            for batch in batches:
                writer.write_batch(batch)
                millions, self.rows = self.rows // 10**6, self.rows + batch.num_rows
                if self.rows // 10**6 > millions:
                    self._request.progress(f"{self._request.source.key}: {self.rows:,} rows pulled")
        self._parts.append(path)

    def stage_last(self) -> str:
        """Type the last fetch as the loader will, into a staged table whose batch is the part."""
        request, engine, path = self._request, self._request.engine, self._parts[-1]
        file = LandingFile(path.parent, path.name, "", path.stat().st_size, None)
        into = engine.local_stage()
        with map_errors():
            load(
                engine.local,
                relax_columns(request.source),
                [Pending(file, len(self._parts), request.today)],
                into=into,
                set_aside_into=engine.local_stage(),
                timezone=request.project.timezone,
                loaded_at=request.now,
                scratch=request.scratch,
                progress=lambda message: None,
            )
        return engine.adopt(into)

    def compute_digest(self) -> str:
        """Give a text that is the same for the same rows, in any order."""
        row = f"md5_number_lower(cast(json_array({quote_all(self._names)}) as varchar))"
        with map_errors():
            rows = read_parquet_sql(self._parts)
            found = self._request.engine.local.sql(f"select sum({row}) from {rows}")
            return f"{self.rows} {found.fetchall()[0][0]}"

    def keep_whole(self) -> None:
        """Make the only fetch the pull's file for today."""
        request = self._request
        self._parts[0].rename(
            request.folder / name_pull_file(request.number, request.today, "parquet")
        )

    def write(self, chosen: str | None, day_column: str | None, default_day: date | None) -> None:
        """Write the rows that the local relation `chosen` lists, or all, in a file for each day.

        A row whose `day_column` gives no day counts for `default_day`, or else for the oldest.
        """
        request, local = self._request, self._request.engine.local
        rows, day = read_parquet_sql(self._parts), literal(request.today)
        if chosen:
            is_chosen = "c._batch_id = file_index + 1 and c._line = file_row_number + 1"
            columns = quote_all(self._names, "spooled")
            rows = (
                f"(select {columns} from {rows} as spooled semi join {chosen} as c on {is_chosen} "
                "order by file_index, file_row_number)"
            )
            kept = request.scratch / "chosen.parquet"
            with map_errors():
                local.execute(f"copy (from {rows}) to {literal(str(kept))} (format parquet)")
            rows = read_parquet_sql([kept])
        with map_errors():
            if day_column:
                day = self._write_day(rows, quote(day_column), default_day)
            dated = local.sql(f"select *, {day} as _pulled_for from {rows}")
            self._split_by_day(dated.to_arrow_reader(_SPLIT_ROWS))

    def _split_by_day(self, batches: pa.RecordBatchReader) -> None:
        """DuckDB's own `partition_by` would hold the whole table if the days are mixed."""
        request, writers = self._request, dict[date, pq.ParquetWriter]()
        # With the pull's number in it, a row that changes back makes no copy of an older file.
        schema = pa.schema([(n, pa.string()) for n in self._names], {"pull": str(request.number)})
        with ExitStack() as stack:
            for batch in batches:
                *values, days = batch.columns
                rows = pa.RecordBatch.from_arrays(values, schema=schema)
                for day in days.unique():
                    if (its := day.as_py()) not in writers:
                        path = request.folder / name_pull_file(request.number, its, "parquet")
                        writers[its] = stack.enter_context(pq.ParquetWriter(path, schema))
                    writers[its].write_batch(rows.filter(pc.equal(days, day)))

    def _write_day(self, rows: str, text: str, default_day: date | None) -> str:
        request = self._request
        zone = request.find_zone(request.source.dated_by)
        today, written = literal(request.today), f"try_cast(left({text}, 10) as date)"
        [(last,)] = request.engine.local.sql(
            f"select max({written}) filter ({written} <= {today}) from {rows}"
        ).fetchall()
        first = (last or request.today) - timedelta(days=DAYS_APART)
        instant = (
            f"case when regexp_matches({text}, ':\\d\\d(\\.\\d+)?(Z|[+-][\\d:]+)$') "
            f"then try_cast({text} as timestamptz) "
            f"else timezone({literal(zone)}, try_cast({text} as timestamp)) end"
        )
        exact = f"case when length({text}) = 10 then {written} else cast({instant} as date) end"
        # Working out the day in the project's zone is slow, and of no use for an old row.
        return (
            f"case when {written} is null then {literal(default_day or first)} "
            f"when {written} < {literal(first)} then {literal(first)} "
            f"else greatest({literal(first)}, least({today}, coalesce({exact}, {written}))) end"
        )
