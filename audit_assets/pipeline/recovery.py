"""Accept an odd day or a restatement that is real, or retract a batch that was wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from pathlib import Path, PurePath

from audit_assets.checks.history.retracted_rows import find_retracted_inputs
from audit_assets.engines.changes import Change, Drop
from audit_assets.errors import BlockedError, UsageError
from audit_assets.outcomes import RELEASE, RuleKind
from audit_assets.pipeline.candidate import new_epoch
from audit_assets.pipeline.context import RunContext, live_rows
from audit_assets.pipeline.continuity import require_continuity
from audit_assets.pipeline.decisions import make_decision
from audit_assets.pipeline.models import changelog
from audit_assets.pipeline.release import withdraw_unreleased
from audit_assets.pipeline.rollback import mark_retracted_releases, require_retractable
from audit_assets.pipeline.sources.candidate import summarize_batches
from audit_assets.pipeline.sources.redeclaration import find_misreadings, list_archived, name_files
from audit_assets.project.model.tables import Model, Project, Source
from audit_assets.release.writing import withdraw_release
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import relation
from audit_assets.state.journal import Journal
from audit_assets.state.ledger import (
    Acceptance,
    Batch,
    Decision,
    HistoryFailure,
    ProbeResult,
    acceptance_record,
    batch_record,
    rejection_record,
    state_record,
)


@dataclass(frozen=True)
class Retraction:
    batches: tuple[Batch, ...]
    emptied: tuple[str, ...]
    """The needed sources that have no row left. Nothing can be built until they have a file."""
    withdrew_release: bool
    unrebuilt: tuple[str, ...]
    """The models downstream that keep their own past, and so are blocked until a person decides."""
    archived: tuple[Batch, ...] = ()
    """The batches that a reload of their source left as they are, as their files are gone."""
    elsewhere: tuple[Batch, ...] = ()
    """The batches with the same content that stay, in other sources of the project."""


def require_warehouse(project: Project, data: DataDir) -> None:
    """Refuse a folder without a warehouse: it may be mistyped, and opening would create one."""
    if project.target.type == "duckdb" and not data.warehouse.exists():
        if data.current_release.exists():
            raise UsageError(
                f"The warehouse, {data.warehouse}, is gone. Restore its latest backup, or see "
                "what `audit-assets run` advises."
            )
        raise UsageError(f"Nothing has been run in {data.root}. Is --data-dir right?")


def accept(
    run: RunContext, key: str, reason: str, *, day: date | None = None, new_normal: bool = False
) -> list[HistoryFailure]:
    """Overrule what held the table's last candidate and can be accepted, or else what warns."""
    decision = make_decision(run, reason)
    rejection = run.ledger.rejections.get(key)
    warnings = [w for w in run.state(key).history_warnings if day in (None, w.scope.day)]
    if warnings and not (rejection and rejection.held):
        return _accept_warnings(run, key, warnings, decision, new_normal)
    if rejection is None:
        waiting = [table for table, other in run.ledger.rejections.items() if other.held]
        hint = f"Held now: {', '.join(waiting)}." if waiting else "A run must block it first."
        raise UsageError(f"Nothing is held on {key}, so there is nothing to accept. {hint}")
    if not rejection.held and rejection.first_failure.kind is RuleKind.FUTURE:
        raise BlockedError(
            "accept overrules only checks that learn from history, so a time in the future cannot "
            f"be accepted. Correct the file, or set event_time on {key} if the column is a "
            f"promise. It is blocked by {rejection.message}"
        )
    if not rejection.held:
        raise BlockedError(
            "accept overrules only checks that learn from history and restatements, and "
            f"{key} is blocked by something else: {rejection.message}"
        )
    held = [entry for entry in rejection.held if day in (None, entry.scope.day)]
    if not held:
        days = ", ".join(sorted({entry.subject or entry.rule for entry in rejection.held}))
        raise UsageError(f"Nothing is held on {key} for {day}. Held: {days}.")
    # The baseline starts again at the first of the days, so that the others are part of it.
    daily = [entry for entry in held if not entry.scope.kind.is_about_a_publish]
    first = min((entry.scope.day for entry in daily if entry.scope.day), default=None)
    restarts = [entry for entry in held if entry not in daily or entry.scope.day == first]
    records = [
        acceptance_record(key, Acceptance(entry, decision, new_normal and entry in restarts))
        for entry in held
    ]
    run.ledger.commit([], records)
    return held


def _accept_warnings(
    run: RunContext, key: str, warnings: list[HistoryFailure], decision: Decision, new_normal: bool
) -> list[HistoryFailure]:
    state = run.state(key)
    left = tuple(warning for warning in state.history_warnings if warning not in warnings)
    records = [acceptance_record(key, Acceptance(w, decision, new_normal)) for w in warnings]
    run.ledger.commit([], [*records, state_record(key, replace(state, history_warnings=left))])
    with Journal.open(run.data) as journal:
        journal.note_acceptance(key, {w.rule for w in warnings} - {w.rule for w in left})
    return warnings


def find_batches(run: RunContext, wanted: str) -> list[Batch]:
    """Find the batch with that number, or those loaded from that file or archive.

    A source that is no longer declared counts only if no other has such a file.
    """
    batches = run.ledger.batches()

    def list_paths(batch: Batch) -> list[Path]:
        folder, file = run.data.landing / batch.table.partition(".")[2], PurePath(batch.file)
        archives = [parent for parent in file.parents if parent.suffix.lower() == ".zip"]
        return [folder / name for name in (file, *archives)]

    ending, whole = PurePath(wanted).parts or (wanted,), Path(wanted).resolve()
    found = [batch for batch in batches if str(batch.id) == wanted] or [
        batch
        for batch in batches
        if any(path.parts[-len(ending) :] == ending or path == whole for path in list_paths(batch))
    ]
    if not found:
        close = get_close_matches(PurePath(wanted).name, [batch.file for batch in batches], n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UsageError(
            f"No loaded batch is called {wanted}.{hint} `audit-assets batches` lists them. A file "
            "that was blocked is not loaded: remove it from the landing folder instead."
        )
    return [batch for batch in found if batch.table in run.project.tables] or found


def retract(
    run: RunContext, wanted: Sequence[str], reason: str, *, reload: bool = False
) -> Retraction:
    """Withdraw batches. The next build makes everything downstream as if they had never come."""
    decision = make_decision(run, reason)
    by_name = {
        name: s for s in run.project.sources for name in (s.key, s.name) if not name.isdigit()
    }
    named = [_find_one_batch(run, name, reload) for name in wanted if name not in by_name]
    if reload:
        _require_files(run, named)
    rereading: set[int] = set()
    archived: list[Batch] = []
    for whole in {by_name[name].key: by_name[name] for name in wanted if name in by_name}.values():
        ids, left = _choose_source_batches(run, whole, reload)
        rereading, archived = rereading | ids, archived + left
    # A source under its earlier name has the same content, and could be declared again.
    contents = {batch.sha256 for batch in named if batch.rows}
    twins = [b for b in run.ledger.batches() if b.rows and b.sha256 in contents and b not in named]
    chosen = {batch.id for batch in named}
    if reload:
        chosen |= {b.id for b in twins if b.table not in run.project.tables and b.retracted}
    else:
        chosen |= {b.id for b in twins if b.table not in run.project.tables and not b.retracted}
    elsewhere = [b for b in twins if not (reload or b.retracted or b.id in chosen)]
    batches = [
        replace(batch, retracted=decision, reload=reload)
        for batch in run.ledger.batches()
        if batch.id in chosen
        or batch.id in rereading
        or (batch.repeat_of in chosen and not batch.reload and (reload or not batch.retracted))
    ]
    is_held = require_retractable(run, batches)
    records = [batch_record(batch) for batch in batches]
    emptied = []
    for key in dict.fromkeys(batch.table for batch in batches):
        source, before = run.project.tables.get(key), run.state(key)
        if not isinstance(source, Source):
            records.append(
                state_record(
                    key, replace(before, mark=new_epoch(before.mark), findings={}, event_field=None)
                )
            )
            continue
        after = {
            batch.id: batch for batch in (*run.ledger.batches(key), *batches) if batch.table == key
        }
        state = summarize_batches(source, before, list(after.values()))
        if source.mirror_key:
            present = live_rows(source, relation(key), list(after.values()))
            state = replace(state, rows=run.engine.count(present))
        last_load = max(batch.loaded_at for batch in after.values())
        was_last = any(batch.table == key and batch.loaded_at == last_load for batch in batches)
        findings = {
            rule: _reset_probe_result(found, was_last) for rule, found in before.findings.items()
        }
        state = replace(state, mark=new_epoch(before.mark), findings=findings, event_field=None)
        awaited = (b.id for b in batches if b.table == key and b.id in rereading)
        records.append(state_record(key, replace(state, rereading=(*before.rereading, *awaited))))
        if state.is_connected and not state.rows and not source.allow_empty and not reload:
            emptied.append(key)

    # With a needed source empty no build can pass, so what was made of it is taken away here.
    changes: list[Change] = []
    gone = set(emptied)
    orphaned = [run.project.tables[key] for key in run.project.descendants(*emptied)]
    for model in reversed(orphaned):
        if isinstance(model, Model) and not model.keeps_its_past:
            gone.add(model.key)
            changes += [Drop(table) for table in _list_stored_tables(run, model.key)]
            records += [state_record(model.key, None), rejection_record(model.key, None)]
    withdraws = not is_held and any(isinstance(m, Model) and m.release for m in orphaned)
    sources = {batch.table for batch in batches if batch.table in run.project.tables}
    downstream = run.project.descendants(*sources)
    released = [RELEASE for model in run.project.released if model.key in downstream]
    # First, so that nobody trusts the retracted rows if the run that follows never ends.
    with Journal.open(run.data) as journal:
        if withdraws:
            require_continuity(run, journal)
        journal.note_retraction({*sources, *downstream, *released}, run.clock(), gone)
    mark_retracted_releases(run, batches)
    if withdraws:
        withdraw_release(run.data)
    withdraw_unreleased(run, at_any_cost=True)
    run.ledger.commit(changes, records)
    unrebuilt = [
        m.key for m in run.project.models if find_retracted_inputs(run.project, run.ledger, m)
    ]
    return Retraction(
        tuple(batches),
        tuple(emptied),
        withdraws,
        tuple(unrebuilt),
        tuple(archived),
        tuple(elsewhere),
    )


def _choose_source_batches(
    run: RunContext, source: Source, reload: bool
) -> tuple[set[int], list[Batch]]:
    """Give the ids of the batches to read again, and the batches whose files are gone."""
    if not reload:
        raise UsageError(f"{source.key} is a whole source. Add --reload, or name its files.")
    live = [batch for batch in run.ledger.batches(source.key) if not batch.retracted]
    archived = list_archived(run, source, [batch for batch in live if not batch.repeat_of])
    gone = {batch.id for batch in archived}
    if needed := [m.batch for m in find_misreadings(run, source) if m.batch.id in gone]:
        raise UsageError(
            f"Nothing was changed: --reload must read {name_files(needed)} again, and "
            f"landing/{source.name}/ no longer has each as it was loaded. Put each back under its "
            "name, or give up its rows with `audit-assets retract ID --reason '...'`."
        )
    return {batch.id for batch in live if (batch.repeat_of or batch.id) not in gone}, archived


def _reset_probe_result(found: ProbeResult, was_last: bool) -> ProbeResult:
    """Void a result on the whole table. Deliveries that stay are not checked again as one."""
    if not found.only_new:
        return replace(found, fingerprint="")
    return replace(found, failures=0, sample=()) if was_last else found


def _require_files(run: RunContext, batches: Sequence[Batch]) -> None:
    for batch in batches:
        # Content that was retracted may be wanted in another source.
        if not any(
            file.sha256 == batch.sha256 or (source.key, file.name) == (batch.table, batch.file)
            for source in run.project.sources
            if source.key == batch.table or batch.retracted
            for file in run.landing(source).files
        ):
            folder = batch.table.partition(".")[2]
            raise UsageError(
                f"--reload reads {batch.file} anew, and it is no longer in landing/{folder}/. "
                "Put it back, or leave --reload out to withdraw its rows for good."
            )


def _list_stored_tables(run: RunContext, key: str) -> list[str]:
    """List the table, its logs of changes, and the offending rows kept for it."""
    state, rejection = run.state(key), run.ledger.rejections.get(key)
    stored = [found.stored_in for found in state.findings.values() if found.stored_in]
    logs = [changelog.log_table(key, version) for version in state.logged]
    return [key, *logs, *stored, *(rejection.stored if rejection else ())]


def _find_one_batch(run: RunContext, wanted: str, reload: bool) -> Batch:
    found = find_batches(run, wanted)
    eligible = [batch for batch in found if not batch.retracted]
    if reload and not eligible:
        eligible = [batch for batch in found[-1:] if not batch.reload]
    elif not eligible:
        eligible = [b for b in found if b.reload and b.id in run.state(b.table).rereading]
    if not eligible:
        decision = found[-1].retracted
        assert decision is not None
        raise UsageError(f"{wanted} was already retracted by {decision.by}: {decision.reason}")
    if len(eligible) > 1:
        choices = "; ".join(
            f"{batch.id} ({batch.table}, {batch.file}, loaded {batch.loaded_at:%Y-%m-%d %H:%M} UTC)"
            for batch in eligible
        )
        raise UsageError(f"{wanted} names several batches. Give the number of one: {choices}.")
    return eligible[0]
