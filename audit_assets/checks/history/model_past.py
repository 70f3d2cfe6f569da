"""Profile the days of a model, and read its past from its state and the tables upstream."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from audit_assets.checks.history.acceptances import find_accepted_days, pin_held_days
from audit_assets.checks.history.columns import is_temporal
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.past import DETAILED_DAYS, AcceptedDay, Arrival, Past
from audit_assets.checks.history.profile import Profile
from audit_assets.checks.history.profiling import ModelDays
from audit_assets.checks.history.roles import find_declared_categories, infer_roles
from audit_assets.errors import BlockedError
from audit_assets.project.model.tables import Model
from audit_assets.project.problems import suggest
from audit_assets.project.validation.consistency import origin_of
from audit_assets.sql.quoting import literal
from audit_assets.state.ledger import TableState

MOST_DAYS = 3_660
_TODAY = "_profiled_on"


def profile_model(new: HistoryInput, model: Model) -> tuple[HistoryInput, Past]:
    """Put the profile of each day in the state. The past has both versions of a changed day."""
    _refuse_unknown_columns(model, new.state.columns)
    before = {day: Profile.from_json(body) for day, body in new.published.days.items()}
    if model.history.day_column is None:
        return _profile_as_a_whole(new, model, before)
    # A row dated years ahead must not make every real day look old.
    last = max((day for day in before if day <= new.today), default=date.min)
    has_news = not new.is_unchanged or not before
    days = (
        _profile_days(new, model, before, last)
        if has_news or _lacks_details(new, before)
        else before
    )
    changed = _find_changed_days(new, before, days, last) if has_news else {}
    judged = days | {day: _with_fitting_details(before[day], changed[day]) for day in changed}
    arrivals = [
        Arrival(n, day, True, "", judged[day], has_news and day >= last)
        for n, day in enumerate(sorted(judged))
    ]
    ids = {arrival.day: (arrival.batch_id,) for arrival in arrivals}
    inherited, gaps = _find_explained_upstream(new)
    given = (*find_accepted_days(new.ledger, model.key, ()), *inherited)
    past = Past(arrivals, [replace(a, batch_ids=ids.get(a.day, ())) for a in given], gaps)
    stored = new.published.days if days is before else _store(days, new.today)
    return replace(new, state=replace(new.state, days=stored)), replace(past, changed=changed)


def _profile_as_a_whole(
    new: HistoryInput, model: Model, before: Mapping[date, Profile]
) -> tuple[HistoryInput, Past]:
    """Take all rows for today's, as those of a snapshot are."""
    days, has_news = dict(before), not new.is_unchanged or not before
    if has_news:
        dated = f"(select *, {literal(new.today)} as {_TODAY} from {new.relation} as whole)"
        rows = ModelDays(new.engine.rows, dated, _TODAY, "DATE", new.now, new.project.timezone)
        roles = infer_roles(new.project, model, new.state.columns)
        profile = rows.profile(roles).get(new.today, Profile())
        days[new.today] = replace(
            profile, details=rows.detail(model, roles, new.today).get(new.today)
        )
    arrivals = [
        Arrival(n, day, True, "", days[day], has_news and day == new.today)
        for n, day in enumerate(sorted(days))
    ]
    past = Past(arrivals, list(find_accepted_days(new.ledger, model.key, ())))
    return replace(new, state=replace(new.state, days=_store(days, new.today))), past


def read_model_past(state: TableState) -> Past:
    days = enumerate(sorted(state.days.items()))
    return Past([Arrival(n, day, True, "", Profile.from_json(b), False) for n, (day, b) in days])


def _lacks_details(new: HistoryInput, days: Mapping[date, Profile]) -> bool:
    types = infer_roles(new.project, new.table, new.state.columns).watched_types
    details = days[max(days)].details
    return not (details and details.is_taken_for(types, find_declared_categories(new.table)))


def _profile_days(
    new: HistoryInput, model: Model, before: Mapping[date, Profile], last: date
) -> dict[date, Profile]:
    """Profile every day that may have changed."""
    column, types = model.history.day_column, new.state.columns
    assert column is not None
    rows = ModelDays(
        new.engine.rows, new.relation, column, types[column], new.now, new.project.timezone
    )
    since = date.min
    is_appended = new.new_rows and new.state.rows == new.published.rows + new.engine.count(
        new.new_rows
    )
    if before and new.new_rows and is_appended and not _lacks_details(new, before):
        since = min(rows.find_first_day(new.new_rows), last)
    earlier = [(day, profile.details) for day, profile in sorted(before.items()) if profile.details]
    earlier = [(day, details) for day, details in earlier if details.types.items() <= types.items()]
    days = {day: profile for day, profile in before.items() if day < since}
    days |= rows.profile(infer_roles(new.project, model, types, earlier), since)
    recent = _list_detailed_days([day for day in days if day <= last] or days, new.today)
    if first := min(recent, default=None):
        details = rows.detail(model, infer_roles(new.project, model, types), max(first, since))
        days |= {day: replace(days[day], details=found) for day, found in details.items()}
    return days


def _list_detailed_days(days: Collection[date], today: date) -> list[date]:
    ahead = [day for day in days if day > today]
    return [*sorted(day for day in days if day <= today)[-DETAILED_DAYS:], *ahead]


def _store(days: Mapping[date, Profile], today: date) -> dict[date, Any]:
    detailed = set(_list_detailed_days(days, today))
    return {
        day: (days[day] if day in detailed else replace(days[day], details=None)).to_json()
        for day in sorted(days)[-MOST_DAYS:]
    }


def _find_changed_days(
    new: HistoryInput, before: Mapping[date, Profile], days: Mapping[date, Profile], last: date
) -> dict[date, Profile]:
    """Give the present profile of each day that was judged before, and has changed or gone."""
    if new.state.retractions != new.published.retractions or not before:
        return {}  # Past days change for a recorded reason.
    # A model that keeps a window of days loses as many old days as time has moved on.
    moved = max(new.today - (new.published.as_of or new.today), max(days, default=last) - last)
    first = min(days, default=last)
    slid = first if first - min(before) <= moved and first > min(before) else date.min
    return {
        day: profile
        for day in before
        if slid < day < last and (profile := days.get(day, Profile())) != before[day]
    }


def _with_fitting_details(before: Profile, now: Profile) -> Profile:
    """Give a day's former profile, with the present details if its own cannot be compared."""
    if now.details and not (before.details and before.details.types == now.details.types):
        return replace(before, details=now.details)
    return before


def _find_explained_upstream(new: HistoryInput) -> tuple[list[AcceptedDay], frozenset[date]]:
    """Give the odd days and the gaps that a person has explained, and need not explain again."""
    accepted: list[AcceptedDay] = []
    gaps = set()
    for key in new.project.ancestors(new.table.key):
        batches = pin_held_days(new.ledger, key, new.ledger.batches(key))
        accepted += find_accepted_days(new.ledger, key, batches)
        gaps |= {batch.day for batch in batches if batch.retracted}
    gaps |= {given.day for given in accepted if given.explains_a_gap}
    return [replace(given, new_normal=False, is_superseded=False) for given in accepted], frozenset(
        gaps
    )


def _refuse_unknown_columns(model: Model, columns: Mapping[str, str]) -> None:
    """Refuse a setting that names no fitting column, which the checks would pass over."""
    named = [
        ("day_column", model.history.day_column),
        ("group_by", model.history.group_by),
        *(("roles", name) for name in model.history.roles),
        *(("event_time", name) for name in model.event_time or ()),
    ]
    for setting, name in named:
        if name is None:
            continue
        origin = origin_of(model, "event_time" if setting == "event_time" else "history")
        if name not in columns:
            raise BlockedError(
                f"{origin}: {setting} names {name}, which {model.key} does not select."
                f"{suggest(name, columns)}"
            )
        if setting in ("day_column", "event_time") and not is_temporal(columns[name]):
            raise BlockedError(
                f"{origin}: {setting} names {name}, which is {columns[name]}. Name a date or a "
                "timestamp."
            )
