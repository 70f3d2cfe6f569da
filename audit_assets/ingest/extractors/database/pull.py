"""Makes one pull from a database: a snapshot of it, or what changed since the cursor."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from hashlib import sha256

import sqlalchemy as sa

from audit_assets.errors import BlockedError, FileRefusedError
from audit_assets.ingest.extractors.database.changes import Comparison
from audit_assets.ingest.extractors.database.connection import Snapshot, open_snapshot
from audit_assets.ingest.extractors.database.reconcile import Reconciler
from audit_assets.ingest.extractors.database.spool import Spool
from audit_assets.ingest.extractors.pulls import Pull, PullRequest, Totals
from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.project.model.feeds import FromDatabase
from audit_assets.project.model.tables import Source
from audit_assets.sql.time_zones import load_zone

Cursor = datetime | int


def pull_database(request: PullRequest, feed: FromDatabase) -> Pull:
    request.progress(f"{request.source.key}: pulling from {request.source.provider}")
    with open_snapshot(request.source, feed, request.project.root) as snapshot:
        pull = _DatabasePull(request, feed, snapshot)
        return pull.pull_changes(feed.cursor) if feed.cursor else pull.pull_whole()


def _match_columns(source: Source, names: Sequence[str]) -> dict[str, str]:
    """Give the origin's name of each declared column that it has. No other column is read."""
    try:
        layout = HeaderMatcher(source).match_header(names, None)
    except UnreadableError as error:
        raise FileRefusedError(f"{source.provider}: {error}.") from None
    return {column.name: names[at] for at, column in layout.bind(source.columns).items()}


class _DatabasePull:
    def __init__(self, request: PullRequest, feed: FromDatabase, snapshot: Snapshot) -> None:
        self._request, self._feed, self._snapshot = request, feed, snapshot
        self._names = _match_columns(request.source, snapshot.names)
        if lacking := [
            n for n in (feed.cursor, *feed.key, *feed.reconcile) if n and n not in self._names
        ]:
            raise FileRefusedError(f"{request.source.provider} has no column {lacking[0]}.")
        self._columns = {name: snapshot.column(theirs) for name, theirs in self._names.items()}
        snapshot.decimals = {
            self._names[c.name]
            for c in request.source.columns
            if c.name in self._names and c.data_type and c.data_type.name == "decimal"
        }
        self._selected = [*self._names.values()]
        self._spool = Spool(request, self._selected)

    def pull_whole(self) -> Pull:
        request = self._request
        totals = Reconciler(request, self._feed, self._snapshot, self._columns, False).take_totals()
        self._spool.add(self._snapshot.stream(self._selected))
        digest = self._spool.compute_digest()
        is_new = digest != request.state.get("digest")
        if is_new:
            self._spool.keep_whole()
        last = max(request.batches, key=lambda batch: batch.order, default=None)
        withheld = last.rows if last and last.retracted and not is_new else 0
        return Pull({"digest": digest}, totals=self._make_totals(totals, withheld))

    def pull_changes(self, cursor: str) -> Pull:
        request, feed, snapshot = self._request, self._feed, self._snapshot
        columns = sorted(self._names.items())
        described = repr((snapshot.place, feed.table, feed.query, cursor, feed.key, columns))
        reads = sha256(described.encode()).hexdigest()[:16]
        has_rows = any(batch.rows and not batch.retracted for batch in request.batches)
        # Another database, or other rows or columns than before, are all read again.
        state = request.state if has_rows and request.state.get("reads") == reads else {}
        last, has_offset = self._find_last(cursor)
        reconciler = Reconciler(request, feed, snapshot, self._columns, has_offset)
        start, window = self._find_start(state, has_offset), None
        if start is not None:
            column = self._columns[cursor]
            window = sa.or_(snapshot.dialect.match_from(column, start), column.is_(None))
        self._spool.add(snapshot.stream(self._selected, window))
        checked_at = state.get("checked_at") and datetime.fromisoformat(state["checked_at"])
        is_due = not (
            feed.full_check_every
            and checked_at
            and timedelta(0) <= request.now - checked_at < feed.full_check_every
        )
        day_column = self._names.get(request.source.dated_by or "")
        totals, withheld = reconciler.take_totals() if window is None else None, 0
        if any(batch.rows for batch in request.batches):
            comparison = Comparison(request)
            comparison.add(self._spool.stage_last())
            if window is None:
                comparison.write_deletions(None)
            elif is_due:
                totals = self._reconcile(reconciler, comparison, window)
            changed = f"select _batch_id, _line from {comparison.stage_changed()} as changed"
            self._spool.write(request.engine.to_local(changed), day_column, self._find_day(last))
            withheld = comparison.withheld
        else:
            self._spool.write(None, day_column, None)
        checked_at = request.now if totals or not checked_at else checked_at
        state = {"reads": reads, "cursor": self._write_cursor(last)}
        if feed.full_check_every:
            state["checked_at"] = checked_at.isoformat()
        return Pull(state, (), self._make_totals(totals, withheld) if totals else None, checked_at)

    def _reconcile(
        self, reconciler: Reconciler, comparison: Comparison, window: sa.ColumnElement[bool]
    ) -> tuple[Decimal, ...]:
        """Fetch what the cursor missed, and list what was deleted. Gives the origin's totals."""
        totals, ranges = reconciler.compare(comparison.select_merged())
        if ranges:
            before, missed = self._spool.rows, sa.and_(reconciler.match_theirs(ranges), ~window)
            self._spool.add(self._snapshot.stream(self._selected, missed))
            self._request.progress(
                f"{self._request.source.key}: it differed from its origin, so "
                f"{self._spool.rows - before:,} of {totals[0]:,} rows were read again"
            )
            comparison.add(self._spool.stage_last())
            comparison.write_deletions(reconciler.select_our_keys(ranges))
        return totals

    def _make_totals(self, totals: Sequence[Decimal], withheld: int) -> Totals:
        sums = dict(zip(self._feed.reconcile, map(str, totals[1:]), strict=True))
        return Totals(self._request.now, int(totals[0]), sums, withheld)

    def _find_last(self, cursor: str) -> tuple[Cursor | None, bool]:
        """Give the greatest cursor, and whether the origin's times have an offset."""
        source, snapshot = self._request.source, self._snapshot
        is_time = source.dated_by == cursor
        greatest = snapshot.dialect.find_last(self._columns[cursor], is_time)
        [[text]] = snapshot.fetch(snapshot.select(greatest))
        is_utc = snapshot.dialect.is_utc(snapshot.type_codes[self._names[cursor]])
        if text is None or text.startswith("0000"):
            return None, is_utc
        try:
            last = datetime.fromisoformat(text + "Z" * is_utc) if is_time else int(text)
        except ValueError:
            wanted = "an ISO time" if is_time else "an integer"
            raise BlockedError(
                f"The cursor {cursor} of {source.provider} reaches {text[:60]!r}, which is not "
                f"{wanted}. Mend that row, or convert the column in a query."
            ) from None
        return last, isinstance(last, datetime) and last.tzinfo is not None

    def _find_start(self, state: Mapping[str, str | int | None], has_offset: bool) -> Cursor | None:
        stored, lookback = state.get("cursor"), self._feed.lookback
        if isinstance(stored, int):
            return stored - (lookback if isinstance(lookback, int) else 0)
        if stored is None or bool((last := datetime.fromisoformat(stored)).tzinfo) != has_offset:
            return None
        return last - (lookback if isinstance(lookback, timedelta) else timedelta())

    def _get_now(self, like: datetime) -> datetime:
        """Give the present as the origin's cursor would write it."""
        zone = self._request.find_zone(self._feed.cursor)
        now = self._request.now.astimezone(load_zone(zone))
        return now if like.tzinfo else now.replace(tzinfo=None)

    def _write_cursor(self, last: Cursor | None) -> str | int | None:
        if not isinstance(last, datetime):
            return last
        # One row from the future must not hide every change until then.
        return min(last, self._get_now(last)).isoformat()

    def _find_day(self, last: Cursor | None) -> date:
        """Give the day for rows whose cursor is null: the last on which any row changed."""
        if not isinstance(last, datetime):
            return self._request.today
        zone = load_zone(self._request.project.timezone)
        return min((last.astimezone(zone) if last.tzinfo else last).date(), self._request.today)
