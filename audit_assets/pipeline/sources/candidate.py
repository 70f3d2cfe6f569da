"""Builds a Bronze table's candidate: its published rows, and those of every new file."""

from dataclasses import replace

from audit_assets.checks.audit import name_failures_table
from audit_assets.engines.changes import Change, Patch, Replace
from audit_assets.engines.duckdb.columns import id_names
from audit_assets.engines.local import map_errors
from audit_assets.errors import BlockedError, BrokeError
from audit_assets.ingest.formats.layouts import suggest_aliases
from audit_assets.ingest.landing.files import Scan
from audit_assets.ingest.loader.batches import Pending
from audit_assets.ingest.loader.loading import load
from audit_assets.ingest.mirror import relax_columns
from audit_assets.outcomes import READABLE, RuleResult, Verdict
from audit_assets.pipeline.candidate import Candidate, new_epoch
from audit_assets.pipeline.context import RunContext, latest_snapshot, live_rows
from audit_assets.pipeline.sources.arrivals import NewFile, drop_retracted, find_new_files
from audit_assets.pipeline.sources.file_warnings import warn_of_files
from audit_assets.pipeline.sources.mirror import apply_mirror, require_same_mirror
from audit_assets.pipeline.sources.misdated import (
    check_load_times,
    mark_misdated,
    require_later_day,
)
from audit_assets.pipeline.sources.readings import make_reading
from audit_assets.pipeline.sources.redeclaration import (
    name_files,
    require_same_meaning,
    write_reload,
)
from audit_assets.project.model.tables import BATCH_COLUMNS, Source
from audit_assets.sql.quoting import literal, quote, relation
from audit_assets.state.ledger import Batch, TableState

NO_FILES = Scan((), ())
_NOTICES_SHOWN = 10


def build_source_candidate(run: RunContext, source: Source, pulled: Scan = NO_FILES) -> Candidate:
    """`pulled` are files that are not in landing yet. Each hides any of the same name there."""
    misdated = mark_misdated(run, source)
    key, before = source.key, run.state(source.key)
    known = run.ledger.batches(key)
    exists = run.engine.kind(key) is not None
    if known and not exists:
        raise BrokeError(
            f"{key} is gone from the warehouse, but the ledger lists its batches. Restore a "
            "backup, or start a new warehouse and load the landing files again."
        )
    require_same_mirror(source, before, known)
    scan = run.landing(source)
    scan = replace(scan, unread=(*scan.unread, *pulled.unread))
    files = {file.name: file for file in (*scan.files, *pulled.files)}
    landed, left_out = drop_retracted(source, [*files.values()], run.ledger.batches())
    rereading = set(before.rereading)
    awaited = [batch for batch in known if batch.reload and batch.id in rereading]
    news = find_new_files(
        source,
        landed,
        known,
        first_id=run.ledger.next_batch_id(),
        now=run.clock(),
        today=run.today,
        reading=make_reading(run.project, source).id,
        rereading=awaited,
    )
    batches = [arrival.batch for arrival in news]
    if not known:
        _require_whole_rename(run, batches)
    require_later_day(run, source, [arrival.batch for arrival in news if not arrival.is_reread])
    checked_under = require_same_meaning(run, source, batches)
    columns = {c.name: c.data_type.sql for c in source.columns if c.data_type} | BATCH_COLUMNS
    is_redeclared = exists and before.columns != columns
    bronze, staged, notices = relation(key), None, [*left_out, *scan.notices, *pulled.notices]
    changes: list[Change] = []
    if not exists or is_redeclared or any(batch.repeat_of is None for batch in batches):
        staged, batches, changes, waiting = _load_files(run, source, news, is_first=not exists)
        notices += waiting
        patch = Patch(key, staged, tuple(columns))
        if is_redeclared:
            bronze = _convert_bronze(run, source, columns, staged)
            changes.append(Replace(key, bronze))
        elif exists:
            bronze = patch.applied_to(bronze)
            changes.append(patch)
        else:
            bronze = staged
            changes.append(Replace(key, staged))
    kept = {batch.id for batch in batches}
    _require_reread(source, awaited, batches)
    if len(batches) < len(news):  # the file that waits may be the next snapshot
        checked_under = require_same_meaning(run, source, batches)
    notices += [arrival.notice for arrival in news if arrival.notice and arrival.batch.id in kept]
    notices += _report_encodings(source, batches)
    notices += _report_new_columns(source, known, batches)
    if len(notices) > _NOTICES_SHOWN:
        notices[_NOTICES_SHOWN:] = [f"{len(notices) - _NOTICES_SHOWN} more notices like these."]

    state = _next_state(source, before, known, batches, restart=not exists or is_redeclared)
    is_same_epoch = state.mark.epoch == before.mark.epoch
    added = sum(batch.rows for batch in batches)
    count = f"{len(batches):,} new file{'' if len(batches) == 1 else 's'}"
    candidate = Candidate(
        source,
        replace(state, columns=columns, checked_under=checked_under, rereading=()),
        live_rows(source, bronze, known + batches),
        f"{count}, {added:,} rows" if batches else "no new file",
        tuple(changes),
        new_rows=staged if is_same_epoch and source.extract == "changes" else None,
        is_unchanged=state.mark == before.mark,
        batches=tuple(batches),
        results=(
            _check_readability(source, batches),
            *warn_of_files(scan, batches),
            *check_load_times(run, misdated, known + batches),
        ),
        notices=tuple(notices),
        loaded=staged,
        reread=frozenset(arrival.batch.id for arrival in news if arrival.is_reread),
    )
    return apply_mirror(run, source, candidate, bronze)


def _require_whole_rename(run: RunContext, first: list[Batch]) -> None:
    """Block a first load that has some files of a source no longer declared, and lacks others."""
    every, declared = run.ledger.batches(), run.project.tables
    left = [b for b in every if b.rows and not b.retracted and b.table not in declared]
    contents = {batch.sha256 for batch in first}
    earlier = {
        batch.table
        for batch in left
        if batch.sha256 in contents and run.state(batch.table).materialized == "changes"
    }
    if not earlier or run.invocation.start_anew:
        return
    found = {batch.sha256 for batch in every if batch.table in declared}
    found |= {file.sha256 for other in run.project.sources for file in run.landing(other).files}
    if lost := [batch for batch in left if batch.table in earlier and batch.sha256 not in found]:
        raise BlockedError(
            f"This source has files that {lost[0].table} loaded, but not {name_files(lost)}. A "
            "renamed source starts empty, so their rows would be lost. Put those files in its "
            "landing folder, undo the rename, or give up the rows: `audit-assets run --start-anew`."
        )


def _require_reread(source: Source, awaited: list[Batch], new: list[Batch]) -> None:
    """Block if a file left the landing folder after the reload that withdrew its rows."""
    names, contents = {batch.file for batch in new}, {batch.sha256 for batch in new}
    if gone := [b for b in awaited if b.rows and b.file not in names and b.sha256 not in contents]:
        raise BlockedError(
            f"A reload waits for {name_files(gone)}, which it cannot read in "
            f"landing/{source.name}/. Put each back, or give up its rows with "
            "`audit-assets retract ID --reason '...'`."
        )


def _load_files(
    run: RunContext, source: Source, news: list[NewFile], *, is_first: bool
) -> tuple[str, list[Batch], list[Change], list[str]]:
    """Stage the new files' rows. Return them, their batches, rows set aside and notices."""
    engine, set_aside = run.engine, name_failures_table(source.key, "set_aside")
    has_set_aside = engine.kind(set_aside) is not None
    into = engine.local_stage(becomes=source.key if is_first else None)
    aside_into = engine.local_stage(becomes=None if has_set_aside else set_aside)
    with map_errors():
        loaded = load(
            engine.local,
            relax_columns(source),
            [Pending(a.file, a.batch.id, a.batch.day) for a in news if a.batch.repeat_of is None],
            into=into,
            set_aside_into=aside_into,
            timezone=run.project.timezone,
            loaded_at=next((a.batch.loaded_at for a in news if not a.is_reread), run.clock()),
            scratch=run.data.state / "scratch",
            progress=run.progress,
            ids=id_names(run.project),
        )
        if reread := [arrival.batch for arrival in news if arrival.is_reread]:
            times = ", ".join(f"({batch.id}, {literal(batch.loaded_at)})" for batch in reread)
            engine.local.execute(
                f"update {into} set _loaded_at = came._moment "
                f"from (values {times}) as came(_number, _moment) where _batch_id = came._number"
            )
    reports = {report.batch_id: report for report in loaded.batches}
    waiting = {pending.batch_id for pending in loaded.waiting}
    batches = []
    for batch in (arrival.batch for arrival in news):
        if batch.id in waiting or batch.repeat_of in waiting:
            continue
        if report := reports.get(batch.id):
            batch = replace(
                batch,
                rows=report.rows_loaded,
                rows_set_aside=report.rows_set_aside,
                skipped=dict(report.skipped),
                conventions=dict(report.conventions),
                extra_columns=report.extra_columns,
            )
        batches.append(batch)
    changes: list[Change] = []
    if any(batch.rows_set_aside for batch in batches):
        aside = engine.adopt(aside_into)
        names = tuple(engine.describe(aside))
        changes.append(
            Patch(set_aside, aside, names) if has_set_aside else Replace(set_aside, aside)
        )
    notices = [
        f"{pending.file.name} changed while it was read, and waits for the next run."
        for pending in loaded.waiting
    ]
    return engine.adopt(into), batches, changes, notices


def _convert_bronze(run: RunContext, source: Source, columns: dict[str, str], staged: str) -> str:
    """Stage all of Bronze under changed declarations. No column goes, and no value changes."""
    bronze = relation(source.key)
    stored = run.engine.describe(bronze)
    live = live_rows(source, bronze, run.ledger.batches(source.key))
    old, new = [], []
    for name, wanted in (stored | columns).items():
        column, has = quote(name), stored.get(name)
        nothing = f"cast(null as {wanted}) as {column}"
        new.append(column if name in columns else nothing)
        if has is None or has == wanted:
            old.append(column if has else nothing)
            continue
        converted = f"try_cast({column} as {wanted})"
        lost = run.engine.rows(
            f"select cast({column} as varchar), _file, _line from {live} as loaded "
            f"where try_cast({converted} as {has}) is distinct from {column} limit 1"
        )
        if lost:
            value, file, line = lost[0]
            raise BlockedError(
                f"{source.origin}: column {name} was loaded as {has} and is now declared {wanted}, "
                f"which cannot hold {literal(value)} from {file} line {line}. Restore the type, or "
                f"read the old files again: `{write_reload(source)}`."
            )
        old.append(f"{converted} as {column}")
    return run.engine.stage(
        f"select {', '.join(old)} from {bronze} as stored "
        f"union all select {', '.join(new)} from {staged} as fresh",
        becomes=source.key,
    )


def _next_state(
    source: Source, before: TableState, known: list[Batch], new: list[Batch], *, restart: bool
) -> TableState:
    state = summarize_batches(source, before, known + new)
    is_new_snapshot = source.extract == "snapshot" and (
        latest_snapshot(known + new) != latest_snapshot(known)
    )
    is_reconnected = state.is_connected != before.is_connected
    mark = before.mark
    restart = restart or before.mirror_key != source.mirror_key
    if restart or is_new_snapshot or is_reconnected or before.materialized != source.extract:
        mark = new_epoch(mark)
    elif any(batch.rows for batch in new):
        mark = replace(mark, version=mark.version + 1)
    last_batch = max([mark.last_batch, *(batch.id for batch in new if batch.rows)])
    return replace(state, mark=replace(mark, last_batch=last_batch), materialized=source.extract)


def summarize_batches(source: Source, before: TableState, batches: list[Batch]) -> TableState:
    """Compute the state of a source that has exactly these batches."""
    live = [batch for batch in batches if not batch.retracted]
    rows = {batch.id: batch.rows for batch in live}
    arrived = [batch for batch in live if batch.rows]
    if source.extract == "snapshot":
        # A table that did not change since yesterday still has today's snapshot.
        days = {(batch.sha256, batch.day) for batch in arrived}
        arrived += [b for b in live if rows.get(b.repeat_of or 0) and (b.sha256, b.day) not in days]
    is_snapshot = source.extract == "snapshot"
    return replace(
        before,
        rows=rows.get(latest_snapshot(live), 0) if is_snapshot else sum(rows.values()),
        is_connected=bool(live) or not source.optional,
        data_at=max((batch.loaded_at for batch in arrived if not batch.misdated), default=None),
    )


def _report_encodings(source: Source, batches: list[Batch]) -> list[str]:
    """Give one notice for each encoding that is no UTF, since such bytes do not prove theirs."""
    files: dict[str, list[str]] = {}
    for batch in batches:
        if not (encoding := batch.conventions.get("encoding", "utf-8")).startswith("utf"):
            files.setdefault(encoding, []).append(batch.file)
    return [
        f"{first}{f' and {len(more):,} more were' if more else ' was'} read as {encoding}. If "
        f"accents look wrong, set format.encoding on source {source.name}, and run "
        "`audit-assets retract FILE --reload`."
        for encoding, (first, *more) in files.items()
    ]


def _report_new_columns(source: Source, known: list[Batch], new: list[Batch]) -> list[str]:
    seen = {name for batch in known for name in batch.extra_columns}
    notices = []
    for batch in new:
        if unseen := [name for name in batch.extra_columns if name not in seen]:
            seen.update(unseen)
            names = ", ".join(unseen)
            notices.append(f"{batch.file} has undeclared columns, kept in _extra: {names}.")
            notices += suggest_aliases(source, unseen)
    return notices


def _check_readability(source: Source, batches: list[Batch]) -> RuleResult:
    spoiled = [batch for batch in batches if batch.rows_set_aside]
    if not spoiled:
        return RuleResult("contract", READABLE, Verdict.PASSED, "Every new file was read exactly.")
    rows = sum(batch.rows_set_aside for batch in spoiled)
    files = ", ".join(batch.file for batch in spoiled[:3]) + (", ..." if spoiled[3:] else "")
    return RuleResult(
        "contract",
        READABLE,
        Verdict.WARNED,
        f"{rows:,} bad row{'' if rows == 1 else 's'} set aside, within max_rejected: {files}",
        failures=rows,
        advice="Send them again, corrected, in a later file.",
        stored_in=name_failures_table(source.key, "set_aside"),
    )
