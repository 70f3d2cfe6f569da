"""Profiles a source's new batches, and keeps the details of those in the baseline up to date."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from audit_assets.checks.history.details import Details
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.past import DETAILED_DAYS
from audit_assets.checks.history.profile import Profile
from audit_assets.checks.history.profiling import detail_batches, profile_batches
from audit_assets.checks.history.roles import Evidence, find_declared_categories, infer_roles
from audit_assets.ingest.landing.pull_names import lists_deletions
from audit_assets.sql.quoting import relation
from audit_assets.state.ledger import Batch


def read_profile(batch: Batch) -> Profile:
    return Profile.from_json(batch.profile) if batch.profile else Profile(rows=batch.rows)


def profile_new_batches(new: HistoryInput) -> tuple[HistoryInput, dict[int, Profile]]:
    """Give the input with the batches to store, and the profiles that this run works with.

    Details are what makes a profile large, so only the last days store theirs. Those that a
    baseline lacks, as after an upgrade or for a late file, are taken from Bronze.
    """
    table, query = new.table, new.engine.rows
    published = [batch for batch in new.ledger.batches(table.key) if not batch.retracted]
    kept, needed = _choose_detailed(published, new.batches, new.reread)
    declared = infer_roles(new.project, table, new.state.columns)
    profiles = {batch.id: read_profile(batch) for batch in published if batch.id in needed}
    recipe = declared.watched_types, find_declared_categories(table)
    lacking = [
        n for n, p in profiles.items() if not (p.details and p.details.is_taken_for(*recipe))
    ]
    # Under changed declarations, only the candidate has the old rows in their new types.
    is_redeclared = new.published.columns != new.state.columns
    bronze = new.relation if is_redeclared else relation(table.key)
    retaken = detail_batches(query, bronze, table, declared, lacking)
    profiles |= {
        number: replace(profiles[number], details=retaken.get(number)) for number in lacking
    }

    if new.loaded is not None and new.batches:
        own = [b for b in new.batches if b.repeat_of is None and not lists_deletions(b.file)]
        ids = [batch.id for batch in own if batch.id in needed]
        details = detail_batches(query, new.loaded, table, declared, ids)
        earlier = {number: p.details for number, p in profiles.items() if p.details}
        evidence = list_evidence(published, earlier), list_evidence(own, details)
        roles = infer_roles(new.project, table, new.state.columns, *evidence)
        taken = profile_batches(query, new.loaded, table, roles, new.now)
        profiles |= {
            batch.id: replace(taken.get(batch.id, Profile()), details=details.get(batch.id))
            for batch in own
        }

    def store(batch: Batch) -> Batch:
        if batch.repeat_of is not None:
            return batch
        profile = profiles.get(batch.id) or read_profile(batch)
        profile = profile if batch.id in kept else replace(profile, details=None)
        return replace(batch, profile=profile.to_json())

    outdated = [
        batch
        for batch in published
        if (batch.id in retaken if batch.id in kept else (batch.profile or {}).get("details"))
    ]
    batches, revised = tuple(map(store, new.batches)), tuple(map(store, outdated))
    return replace(new, batches=batches, revised=revised), profiles


def list_evidence(batches: Iterable[Batch], details: Mapping[int, Details]) -> Evidence:
    ordered = sorted(batches, key=lambda batch: batch.order)
    return [(batch.day, details[batch.id]) for batch in ordered if batch.id in details]


def _choose_detailed(
    published: Sequence[Batch], new: Sequence[Batch], reread: Collection[int]
) -> tuple[set[int], set[int]]:
    """Give the batches that store their details, and those whose details this run needs."""
    every = [batch for batch in (*published, *new) if not lists_deletions(batch.file)]
    days = sorted({batch.day for batch in every})
    last = set(days[-DETAILED_DAYS:])
    wanted = set(last)
    # A first load is not judged, nor is a file that is only read again.
    judged = {batch.day for batch in new if batch.id not in reread} if published or reread else ()
    for index, day in enumerate(days):
        if day in judged:
            wanted.update(days[max(index - DETAILED_DAYS, 0) : index + 1])
    filled = {batch.id for batch in every if batch.rows}
    kept, needed = (
        {batch.repeat_of or batch.id for batch in every if batch.day in chosen} & filled
        for chosen in (last, wanted)
    )
    return kept, needed
