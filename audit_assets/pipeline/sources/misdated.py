"""Finds the batches that a wrong clock stamped in the future, so that they count for no date."""

from dataclasses import replace
from datetime import date

from audit_assets.errors import BlockedError
from audit_assets.monitoring.freshness import report_future_load
from audit_assets.outcomes import RuleResult
from audit_assets.pipeline.candidate import new_epoch
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.calendars import DAY
from audit_assets.project.model.tables import Source
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.clock import find_horizon
from audit_assets.state.ledger import Batch, batch_record, state_record


def mark_misdated(run: RunContext, source: Source) -> list[Batch]:
    """Mark such batches in the ledger, and give the newly marked ones.

    The mark outlasts the stamp, which would otherwise make the table fresh when its time came. But
    if the loads of several days are in the future, it may be this run's clock that is wrong, and
    they are marked only until their time comes.
    """
    known, horizon = run.ledger.batches(source.key), find_horizon(run.clock())
    found = [batch for batch in known if batch.loaded_at > horizon and not batch.misdated]
    stamps = [batch.loaded_at for batch in found]
    is_sure = bool(found) and max(stamps) - min(stamps) <= DAY
    marked = [
        replace(batch, misdated="surely", day=_correct_day(run, batch, known))
        if is_sure
        else replace(batch, misdated="perhaps")
        for batch in found
    ]
    cleared = [b for b in known if b.misdated == "perhaps" and b.loaded_at <= horizon]
    records = [*map(batch_record, [*marked, *(replace(b, misdated="") for b in cleared)])]
    if [batch.day for batch in marked] != [batch.day for batch in found]:
        # Consumers see another `_batch_day`, and perhaps another snapshot.
        state = run.state(source.key)
        findings = {
            rule: result if result.only_new else replace(result, fingerprint="")
            for rule, result in state.findings.items()
        }
        state = replace(state, mark=new_epoch(state.mark), findings=findings, event_field=None)
        records.append(state_record(source.key, state))
    run.ledger.commit([], records)
    return marked


def _correct_day(run: RunContext, batch: Batch, known: list[Batch]) -> date:
    """Give an undated file the day after the load before it, but none later than the next load."""
    if batch.is_dated:
        return batch.day
    zone, horizon = load_zone(run.project.timezone), find_horizon(run.clock())
    days = {
        b.id: b.loaded_at.astimezone(zone).date()
        for b in known
        if b.loaded_at <= horizon and not b.misdated
    }
    following = [day + DAY for number, day in days.items() if number < batch.id][-1:]
    later = [day for number, day in days.items() if number > batch.id]
    return min(batch.day, run.today, *following, *later)


def require_later_day(run: RunContext, source: Source, new: list[Batch]) -> None:
    """Block an undated snapshot that an earlier one would outrank, because a clock was wrong."""
    undated = [batch for batch in new if not batch.is_dated and batch.day == run.today]
    if source.extract != "snapshot" or not undated:
        return
    live = (batch for batch in run.ledger.batches(source.key) if not batch.retracted)
    if ahead := [batch for batch in live if not batch.is_dated and batch.day > run.today]:
        numbers = " ".join(str(batch.id) for batch in ahead)
        raise BlockedError(
            f"{undated[0].file} would be the snapshot of {run.today}, and so lose to "
            f"{ahead[-1].file}, which was loaded before it as that of {ahead[-1].day}. If this "
            "machine's clock is wrong, set it and run again. If it was wrong then, withdraw those "
            f"loads: `audit-assets retract {numbers} --reason 'The clock was wrong'`."
        )


def check_load_times(
    run: RunContext, marked: list[Batch], batches: list[Batch]
) -> tuple[RuleResult, ...]:
    """Warn in the run that marks a batch, and then until a later one brings rows."""
    last = [batch for batch in batches if batch.rows and not batch.retracted][-1:]
    found = marked or [batch for batch in last if batch.misdated]
    return (report_future_load(run.project, found[-1].loaded_at),) if found else ()
