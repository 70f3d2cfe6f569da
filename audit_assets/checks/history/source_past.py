"""Profile a source's new batches, and read its past from the ledger."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date

from audit_assets.checks.history import acceptances
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.past import Arrival, Past
from audit_assets.checks.history.profile import Profile
from audit_assets.checks.history.source_profiles import profile_new_batches, read_profile
from audit_assets.ingest.landing.pull_names import find_pull_number, lists_deletions
from audit_assets.project.model.tables import Source
from audit_assets.state.ledger import Batch, Ledger


def profile_source(new: HistoryInput) -> tuple[HistoryInput, Past]:
    """Give the new batches their profiles. The past includes them, and other sources' days."""
    new, profiles = profile_new_batches(new)
    past = read_source_past(new.ledger, new.table.key, new.batches, new.reread, profiles)
    every, first = {}, {}
    # Rows that carry their own day come when they happen, and not with another source's file.
    by_file = [source for source in new.project.sources if not source.dated_by]
    for other in by_file if new.table in by_file and past.arrivals else ():
        if other is not new.table:
            every[other.key], first[other.key] = _list_delivery_days(new, other)
    past = replace(past, updated_columns=new.state.updated_columns)
    return new, replace(past, companions=every, first_load_days=first)


def read_source_past(
    ledger: Ledger,
    key: str,
    new: Sequence[Batch] = (),
    reread: Collection[int] = (),
    profiles: Mapping[int, Profile] | None = None,
) -> Past:
    """Read a source's past. `profiles` stand in for those that these batches have stored."""
    known = acceptances.pin_held_days(ledger, key, [*ledger.batches(key), *new])
    live = {b.id: b for b in known if not b.retracted and not lists_deletions(b.file)}
    last_days = {
        find_pull_number(b.file): b.day for b in sorted(live.values(), key=lambda b: b.day)
    }
    arrivals: dict[tuple[str, date], Arrival] = {}
    for b in live.values():
        original = live[b.repeat_of or b.id]
        profile = (profiles or {}).get(original.id) or read_profile(original)
        is_new = bool(new) and b.id >= new[0].id and b.id not in reread
        is_late = bool(pull := find_pull_number(b.file)) and (last_days[pull] - b.day).days > 1
        arrival = Arrival(
            b.id, b.day, b.is_dated, b.file, profile, is_new, b.repeat_of, b.id in reread, is_late
        )
        arrivals.setdefault((b.sha256, b.day), arrival)  # a copy under the same day is no arrival
    retracted = frozenset(batch.day for batch in known if batch.retracted)
    accepted = list(acceptances.find_accepted_days(ledger, key, known))
    updated = ledger.state(key).updated_columns
    return Past(list(arrivals.values()), accepted, retracted, updated_columns=updated)


def _list_delivery_days(new: HistoryInput, source: Source) -> tuple[frozenset[date], ...]:
    """Give the days for which a source has a batch or a waiting file, then its first load's."""
    batches = acceptances.pin_held_days(new.ledger, source.key, new.ledger.batches(source.key))
    loaded = {(batch.file, batch.sha256) for batch in batches}
    files = [f for f in new.scan_landing(source).files if (f.name, f.sha256) not in loaded]
    live = [batch for batch in batches if not batch.retracted]
    # Where files are dated, one without a date is a correction, and no sign that today's are due.
    dated = [*(batch.is_dated for batch in live), *(file.day is not None for file in files)]
    if sum(dated) * 2 > len(dated):
        files = [file for file in files if file.day]
        live = [batch for batch in live if batch.is_dated]
    held = acceptances.read_held_days(new.ledger, source.key)
    waiting = frozenset(file.day or held.get(file.sha256, new.today) for file in files)
    first = frozenset(batch.day for batch in live if batch.loaded_at == live[0].loaded_at)
    return waiting | {batch.day for batch in live}, first or waiting
