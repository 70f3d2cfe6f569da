"""Finds where the rows that we hold differ from the origin's, without copying the table.

Both sides hash each key to 32 bits, and total ranges of that hash: rows, hashes, cursors and the
sums in `reconcile`. Ranges whose totals differ are split until few rows are left to fetch. Ranges
of the key itself would not do, since two databases sort text differently.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import reduce

import sqlalchemy as sa

from audit_assets.engines.local import map_errors
from audit_assets.ingest.extractors.database.connection import Snapshot
from audit_assets.ingest.extractors.database.dialects import Sql
from audit_assets.ingest.extractors.pulls import PullRequest
from audit_assets.ingest.formats.scans import read_parquet_sql
from audit_assets.project.model.feeds import FromDatabase
from audit_assets.sql.quoting import literal, literals, quote, quote_all

_HASH_BITS = 32
_FEW_ROWS = 200
_MOST_RANGES = 20_000
"""With more ranges than this, listing their totals costs about as much as reading their rows."""

RangeTotals = dict[int, tuple[Decimal, ...]]


@dataclass(frozen=True)
class Ranges:
    """The keys whose hash, shifted right by `shift` bits, is one of `numbers`."""

    shift: int = _HASH_BITS
    numbers: Sequence[int] = (0,)

    @property
    def is_everything(self) -> bool:
        return self.shift == _HASH_BITS


class Reconciler:
    def __init__(
        self,
        request: PullRequest,
        feed: FromDatabase,
        snapshot: Snapshot,
        columns: Mapping[str, Sql],
        has_offset: bool,
    ) -> None:
        """`columns` are the origin's, by their declared names."""
        self._request, self._feed, self._snapshot = request, feed, snapshot
        source, dialect = request.source, snapshot.dialect
        self._types = types = {c.name: c.data_type for c in source.columns if c.data_type}
        self._sums = [dialect.add_up(columns[n], types[n].scale) for n in feed.reconcile]
        self._checksums: list[tuple[Sql, str]] = []
        """The origin's total of each, and our value for one row."""
        # Only integers and text are written alike by every database.
        hashed = [name for name in feed.key if types[name].name in ("integer", "text")]
        texts = [sa.func.rtrim(sa.cast(columns[n], sa.String), type_=sa.String) for n in hashed]
        self._hash = dialect.hash_text(reduce(lambda a, b: a + "|" + b, texts)) if texts else None
        ours = " || '|' || ".join(f"rtrim(cast({quote(n)} as varchar), ' ')" for n in hashed)
        self._our_hash = "0"
        if self._hash is not None:
            self._our_hash = f"cast('0x' || left(md5({ours}), 8) as bigint)"
            self._checksums.append((dialect.add_up(self._hash, 0), "_hash"))
        if feed.cursor and types[feed.cursor].name == "integer":
            self._checksums.append((dialect.add_up(columns[feed.cursor], 0), quote(feed.cursor)))
        elif feed.cursor:
            self._add_micros(feed.cursor, columns[feed.cursor], has_offset)
        for name in feed.key if feed.cursor else ():
            if types[name].name == "decimal":
                total = dialect.add_up(columns[name], types[name].scale)
                self._checksums.append((total, quote(name)))
            elif types[name].name in ("date", "timestamp") and name != feed.cursor:
                self._add_time_checksum(name, columns[name])
        self._held = ""

    def _add_time_checksum(self, name: str, theirs: Sql) -> None:
        """One value shows whether the column has offsets, and whether it is in ISO form at all."""
        snapshot = self._snapshot
        found = snapshot.fetch(snapshot.select(theirs).where(theirs.is_not(None)).limit(1))
        try:
            has_offset = datetime.fromisoformat(found[0][0] or "").tzinfo is not None
        except (IndexError, ValueError):
            return
        has_offset |= snapshot.dialect.is_utc(snapshot.type_codes[theirs.name])
        self._add_micros(name, theirs, has_offset)

    def _add_micros(self, name: str, theirs: Sql, has_offset: bool) -> None:
        dialect, ours = self._snapshot.dialect, quote(name)
        if not has_offset and self._types[name].name == "timestamp":
            ours = f"timezone({literal(self._request.find_zone(name))}, {ours})"
        if (micros := dialect.count_micros(theirs, has_offset)) is not None:
            self._checksums.append((dialect.add_up(micros, 0), f"epoch_us({ours})"))

    def take_totals(self) -> tuple[Decimal, ...]:
        """Give the origin's count, and then its sums."""
        select = self._snapshot.select(sa.func.count(), *self._sums)
        return _read_totals(self._snapshot.fetch(select)[0])

    def compare(self, held: str) -> tuple[tuple[Decimal, ...], Ranges | None]:
        """Give the origin's count and sums, and the ranges in which the rows `held` differ."""
        feed, engine = self._feed, self._request.engine
        names = dict.fromkeys(filter(None, (*feed.key, feed.cursor, *feed.reconcile)))
        rows = engine.to_local(f"select {quote_all(names)} from {held} as held")
        path = self._request.scratch / "held.parquet"
        with map_errors():
            engine.local.execute(
                f"copy (select *, {self._our_hash} as _hash from {rows}) "
                f"to {literal(str(path))} (format parquet)"
            )
        self._held = read_parquet_sql([path])
        ranges, theirs = Ranges(), self._total_theirs(Ranges(), _HASH_BITS)
        totals = theirs[0][: 1 + len(self._sums)]
        if theirs == self._total_ours(ranges, _HASH_BITS):
            return totals, None
        rows_left = int(totals[0])
        step = min(max(rows_left.bit_length() // 2, 4), 12)
        while self._hash is not None and rows_left > _FEW_ROWS and ranges.shift:
            average = rows_left // len(ranges.numbers)
            room = _MOST_RANGES // len(ranges.numbers)
            if (bits := min(step, ranges.shift, min(average // 2, room).bit_length() - 1)) < 2:
                break
            shift = ranges.shift - bits
            theirs, ours = self._total_theirs(ranges, shift), self._total_ours(ranges, shift)
            numbers = sorted(n for n in {*theirs, *ours} if theirs.get(n) != ours.get(n))
            if not numbers or -1 in numbers:  # A null key is in no range.
                return totals, Ranges()
            ranges = Ranges(shift, numbers)
            rows_left = sum(int(theirs[n][0]) for n in numbers if n in theirs)
        return totals, ranges

    def match_theirs(self, ranges: Ranges) -> Sql:
        if ranges.is_everything:
            return sa.true()
        numbers = [sa.literal_column(str(number), sa.BigInteger) for number in ranges.numbers]
        return self._number_range(ranges.shift).in_(numbers)

    def select_our_keys(self, ranges: Ranges) -> str:
        """Write a local select of the held keys in these ranges."""
        return f"select {quote_all(self._feed.key)} from {self._held} where {_match_ours(ranges)}"

    def _number_range(self, shift: int) -> Sql:
        assert self._hash is not None
        return self._hash.op(">>", return_type=sa.BigInteger)(sa.literal_column(str(shift)))

    def _total_theirs(self, ranges: Ranges, shift: int) -> RangeTotals:
        measures = [sa.func.count(), *self._sums, *(total for total, _ in self._checksums)]
        if shift == _HASH_BITS:
            return {0: _read_totals(self._snapshot.fetch(self._snapshot.select(*measures))[0])}
        select = self._snapshot.select(self._number_range(shift), *measures)
        select = select.where(self.match_theirs(ranges)).group_by(sa.literal_column("1"))
        return {int(n or -1): _read_totals(row) for n, *row in self._snapshot.fetch(select)}

    def _total_ours(self, ranges: Ranges, shift: int) -> RangeTotals:
        values = [*map(quote, self._feed.reconcile), *(ours for _, ours in self._checksums)]
        measures = ", ".join(["count(*)", *(f"sum({value})" for value in values)])
        number = "0" if shift == _HASH_BITS else f"coalesce(_hash >> {shift}, -1)"
        select = (
            f"select {number}, {measures} from {self._held} where {_match_ours(ranges)} "
            "group by all"
        )
        with map_errors():
            rows = self._request.engine.local.sql(select).fetchall()
        return {n: _read_totals(row) for n, *row in rows}


def _match_ours(ranges: Ranges) -> str:
    if ranges.is_everything:
        return "true"
    return f"(_hash >> {ranges.shift}) in ({literals(ranges.numbers)})"


def _read_totals(row: Sequence[str | int | Decimal | None]) -> tuple[Decimal, ...]:
    return tuple(Decimal(value or 0) for value in row)
