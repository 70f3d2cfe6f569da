"""Loads pending files into one typed table, on several threads: all of them exactly, or none."""

import tempfile
from collections.abc import Callable, Sequence, Set
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from audit_assets.engines.duckdb.columns import column_definitions
from audit_assets.errors import FileRefusedError
from audit_assets.ingest.loader.batches import BatchReport, Destination, Loaded, Pending
from audit_assets.ingest.loader.worker import Worker
from audit_assets.project.model.tables import BATCH_COLUMNS, Source
from audit_assets.sql.quoting import quote

_SET_ASIDE_COLUMNS = (
    "_batch_id integer, _file varchar, _line bigint,"
    " column_name varchar, value varchar, problem varchar, record varchar"
)
_BYTES_WORTH_A_WORKER = 2**23
_MOST_WORKERS = 4
_PROGRESS_SECONDS = 5
_SHOWN_FILES = 5


def load(
    con: DuckDBPyConnection,
    source: Source,
    pending: Sequence[Pending],
    *,
    into: str,
    set_aside_into: str,
    timezone: str,
    loaded_at: datetime,
    scratch: Path,
    progress: Callable[[str], None],
    ids: Set[str] = frozenset(),
) -> Loaded:
    """Create `into`, and `set_aside_into` if rows are set aside. A failure leaves neither.

    Workers write through connections of their own, so `con` must have no transaction open and
    the tables cannot be temporary ones. Text columns named in `ids` are not compressed.
    """
    to = Destination(into, set_aside_into, timezone, loaded_at)
    ready = list(pending)
    while True:
        ready = [item for item in ready if not item.file.has_changed()]
        _create_tables(con, source, to, ids)
        try:
            reports = _read_files(con, source, ready, to, scratch, progress)
        except BaseException as error:
            with suppress(duckdb.Error):
                _drop_tables(con, to)
            if not isinstance(error, Exception) or not _any_changed(ready):
                raise
        else:
            if not _any_changed(ready):
                break
            # Files share statements, so one that moved may have put the others' lines out.
            _drop_tables(con, to)
    if source.max_rejected and not any(report.rows_set_aside for report in reports):
        con.execute(f"drop table {set_aside_into}")
    read = {item.batch_id for item in ready}
    return Loaded(reports, tuple(item for item in pending if item.batch_id not in read))


def _any_changed(pending: Sequence[Pending]) -> bool:
    return any(item.file.has_changed() for item in pending)


def _create_tables(con: DuckDBPyConnection, source: Source, to: Destination, ids: Set[str]) -> None:
    types = {c.name: c.data_type.sql if c.data_type else "VARCHAR" for c in source.columns}
    con.execute(f"create table {to.table} ({column_definitions(types | BATCH_COLUMNS, ids)})")
    if source.max_rejected:
        con.execute(f"create table {to.set_aside} ({_SET_ASIDE_COLUMNS})")


def _drop_tables(con: DuckDBPyConnection, to: Destination) -> None:
    con.execute(f"drop table if exists {to.table}; drop table if exists {to.set_aside}")


def _read_files(
    con: DuckDBPyConnection,
    source: Source,
    pending: Sequence[Pending],
    to: Destination,
    scratch: Path,
    progress: Callable[[str], None],
) -> tuple[BatchReport, ...]:
    if not pending:
        return ()
    [(database, threads)] = con.execute(
        "select current_database(), current_setting('threads')"
    ).fetchall()
    worth = sum(item.file.size for item in pending) // _BYTES_WORTH_A_WORKER
    count = max(1, min(int(threads), _MOST_WORKERS, worth, len(pending)))
    shares = iter(_split_files(pending, count))  # each worker takes the next when it is free
    scratch.mkdir(parents=True, exist_ok=True)
    progress(f"{source.key}: reading {len(pending):,} {'files' if pending[1:] else 'file'}")
    with ExitStack() as stack:
        workers = []
        for _ in range(count):
            cursor = stack.enter_context(con.cursor())
            cursor.execute(f"use {quote(database)}; set enable_progress_bar = false")
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))
            workers.append(Worker(cursor, source, to, Path(folder)))
        pool = stack.enter_context(ThreadPoolExecutor(len(workers)))
        running = {pool.submit(worker.run, shares) for worker in workers}
        try:
            while running:
                done, running = wait(running, _PROGRESS_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if running:
                    rows = sum(one.loaded for worker in workers for one in worker.loads)
                    progress(f"{source.key}: {rows:,} rows read")
        except BaseException:
            for worker in workers:
                worker.stop.set()
                worker.con.interrupt()
            raise

    loads = {one.pending.batch_id: one for worker in workers for one in worker.loads}
    refused = {batch_id: text for worker in workers for batch_id, text in worker.refusals.items()}
    if messages := [refused[item.batch_id] for item in pending if item.batch_id in refused]:
        if more := len(messages[_SHOWN_FILES:]):
            messages[_SHOWN_FILES:] = [f"Files refused besides these: {more:,}."]
        raise FileRefusedError("\n".join(messages))
    return tuple(loads[item.batch_id].report() for item in pending)


def _split_files(pending: Sequence[Pending], workers: int) -> list[list[Pending]]:
    """Split the files into shares that get ever smaller, so that the workers end together.

    Numbering lines keeps a statement to one core.
    """
    if workers == 1:
        return [list(pending)]
    left = sum(item.file.size for item in pending)
    shares: list[list[Pending]] = []
    room = 0
    for item in pending:
        if room <= 0:
            shares.append([])
            room = max(left // (2 * workers), _BYTES_WORTH_A_WORKER)
        shares[-1].append(item)
        room -= item.file.size
        left -= item.file.size
    return shares
