"""Profile the days of a model, and read its past from its state and the tables upstream."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta

from audit_assets.checks.history.acceptances import find_accepted_days, pin_held_days
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.past import WINDOW, AcceptedDay, Arrival, Past
from audit_assets.checks.history.profile import Profile
from audit_assets.checks.history.profiling import profile_days
from audit_assets.checks.history.roles import infer_roles, is_temporal
from audit_assets.errors import BlockedError
from audit_assets.project.model.tables import Model
from audit_assets.project.problems import suggest
from audit_assets.project.validation.consistency import origin_of
from audit_assets.sql.quoting import literal, quote


def profile_model(new: HistoryInput, model: Model) -> tuple[HistoryInput, Past]:
    """Put the profiles of new and changed days in the state, and drop those too old to matter."""
    _refuse_unknown_columns(model, new.state.columns)
    before, days = new.published, dict(new.published.days)
    # A row dated years ahead must not make every real day look old.
    last = max((day for day in days if day <= new.today), default=date.min)
    has_news = not new.is_unchanged or not days
    if has_news and (day_column := model.history.day_column):
        rows = new.relation
        is_retracted = new.state.retractions != before.retractions
        if last > date.min and new.state.mark.epoch == before.mark.epoch and not is_retracted:
            column = f"cast({quote(day_column)} as date)"
            rows = f"(select * from {rows} as dated where {column} >= {literal(last)})"
            days = {day: body for day, body in days.items() if day < last}
        else:
            days = {}
        roles, zone = infer_roles(new.project, model, new.state.columns), new.project.timezone
        found = profile_days(new.engine.rows, rows, day_column, roles, new.now, zone)
        days |= {day: profile.to_json() for day, profile in found.items()}
    newest = max((day for day in days if day <= new.today), default=new.today)
    days = {day: days[day] for day in sorted(days) if day >= newest - timedelta(weeks=WINDOW)}
    arrivals = [
        Arrival(n, day, True, "", Profile.from_json(body), has_news and day >= last)
        for n, (day, body) in enumerate(days.items())
    ]
    ids = {arrival.day: (arrival.batch_id,) for arrival in arrivals}
    inherited, gaps = _find_explained_upstream(new)
    given = (*find_accepted_days(new.ledger, model.key, ()), *inherited)
    past = Past(arrivals, [replace(a, batch_ids=ids.get(a.day, ())) for a in given], gaps)
    return replace(new, state=replace(new.state, days=days)), past


def _find_explained_upstream(new: HistoryInput) -> tuple[list[AcceptedDay], frozenset[date]]:
    """Give the odd days and the gaps that a person has explained, and need not explain again."""
    accepted: list[AcceptedDay] = []
    gaps = set()
    for key in new.project.ancestors(new.table.key):
        batches = pin_held_days(new.ledger, key, new.ledger.batches(key))
        accepted += find_accepted_days(new.ledger, key, batches)
        gaps |= {batch.day for batch in batches if batch.retracted}
    gaps |= {given.day for given in accepted if given.explains_a_gap}
    return [replace(given, new_normal=False) for given in accepted], frozenset(gaps)


def _refuse_unknown_columns(model: Model, columns: Mapping[str, str]) -> None:
    """Refuse a setting that names no fitting column, which the checks would pass over."""
    named = [
        ("day_column", model.history.day_column),
        ("group_by", model.history.group_by),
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
        if setting != "group_by" and not is_temporal(columns[name]):
            raise BlockedError(
                f"{origin}: {setting} names {name}, which is {columns[name]}. Name a date or a "
                "timestamp."
            )
