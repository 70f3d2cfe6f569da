"""Checks on history: give them the ledger's past, and keep what they learn for the next run."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from audit_assets.checks.catalog import learns_parents
from audit_assets.checks.history.judging import judge, unwatched_times
from audit_assets.checks.history.parents import judge_parents
from audit_assets.checks.history.past import WINDOW, AcceptedDay, Arrival, Past
from audit_assets.checks.history.profiles import profile_batches, profile_days
from audit_assets.checks.history.summary import Profile
from audit_assets.checks.probes import orphans
from audit_assets.checks.verdicts import waive
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.models.columns import refuse_unwatched_columns
from audit_assets.pipeline.retracted_rows import RETRACTED_ROWS, check_retracted_rows
from audit_assets.project.model.rules import Relationship
from audit_assets.project.model.tables import Model, Source
from audit_assets.sql.quoting import literal, quote
from audit_assets.state.ledger import Acceptance, Batch, HistoryFailure

NEVER_SHRINKS = "never_shrinks"


def check_history(run: RunContext, candidate: Candidate) -> tuple[Candidate, list[HistoryFailure]]:
    """The candidate with its profiles and results on history, and what `accept` could overrule."""
    table = candidate.table
    results: list[RuleResult] = []
    if isinstance(table, Source) and table.history.enabled:
        candidate = _with_batch_profiles(run, candidate)
        past = source_past(run, table, candidate.batches)
        results += judge(run.project, table, past, today=run.today, now=run.clock())
    elif isinstance(table, Model) and table.history.enabled:
        refuse_unwatched_columns(table, candidate.state.columns)
        candidate, past = _with_day_profiles(run, candidate)
        results += judge(run.project, table, past, today=run.today, now=run.clock())
    if results:
        results += unwatched_times(run.project, table, candidate.state.columns)
    if isinstance(table, Model) and table.never_shrinks:
        results.append(_never_shrinks(run, table, candidate))
    candidate, parents = _with_parents(run, candidate)
    results += parents
    # A waiver is shown on every run: on what it lets through, or else on the first result.
    # It never covers a time in the future, whose harm would outlast it.
    covered = [r for r in results if not (r.blocks and r.rule.startswith("future"))]
    marked = [result for result in covered if result.verdict.is_failure] or covered[:1]
    results = [waive(r, table.history.waiver, run.today) if r in marked else r for r in results]
    if isinstance(table, Model) and (left := check_retracted_rows(run, table)):
        results.append(left)
    held = [
        HistoryFailure(
            result.rule, result.subject, result.message, _judged_on(run, candidate, result)
        )
        for result in results
        if result.blocks and not result.rule.startswith("future")
    ]
    return replace(candidate, results=(*candidate.results, *results)), held


def _is_about_a_publish(rule: str) -> bool:
    """Such a rule judges the step from one version of a table to the next, and not a day."""
    return rule in (NEVER_SHRINKS, RETRACTED_ROWS) or rule.startswith("parents")


def _version(run: RunContext, key: str) -> str:
    mark = run.state(key).mark
    return f"{mark.epoch} {mark.version}"


def _judged_on(run: RunContext, candidate: Candidate, result: RuleResult) -> list[str]:
    """What must still be so for an acceptance of this result to hold."""
    if _is_about_a_publish(result.rule):
        return [_version(run, candidate.table.key)]
    batches = _on_their_days(run, candidate.table.key, candidate.batches)
    return [batch.sha256 for batch in batches if str(batch.day) == result.subject]


def _days_held(run: RunContext, key: str) -> dict[str, date]:
    """By content, the day as which a file was held or accepted."""
    rejection = run.ledger.rejections.get(key)
    accepted = (entry.held for entry in run.ledger.acceptances(key))
    return {
        content: date.fromisoformat(held.subject)
        for held in (*accepted, *(rejection.held if rejection else ()))
        if not _is_about_a_publish(held.rule)
        for content in held.contents
    }


def _on_their_days(run: RunContext, key: str, batches: Sequence[Batch]) -> list[Batch]:
    """A file without a date keeps the day on which it was held, however long it then waits.

    Otherwise the next day's file would carry it in, and midnight would void its acceptance.
    """
    days = _days_held(run, key)
    return [
        replace(batch, day=min(days[batch.sha256], batch.day))
        if batch.sha256 in days and not batch.is_dated and not batch.repeat_of
        else batch
        for batch in batches
    ]


def _unspent(run: RunContext, key: str, rule: str) -> list[Acceptance]:
    """The acceptances given for the table's next version. Publishing it uses them up."""
    accepted = (entry for entry in run.ledger.acceptances(key) if entry.held.rule == rule)
    return [entry for entry in accepted if _version(run, key) in entry.held.contents]


def _with_batch_profiles(run: RunContext, candidate: Candidate) -> Candidate:
    if candidate.loaded is None or not candidate.batches:
        return candidate
    profiles = profile_batches(
        run.engine.rows,
        run.project,
        candidate.table,
        candidate.loaded,
        columns=candidate.state.columns,
        now=run.clock(),
    )
    batches = tuple(
        batch
        if batch.repeat_of
        else replace(batch, profile=profiles.get(batch.id, Profile()).to_json())
        for batch in candidate.batches
    )
    return replace(candidate, batches=batches)


def source_past(run: RunContext, source: Source, new: Sequence[Batch] = ()) -> Past:
    known = _on_their_days(run, source.key, [*run.ledger.batches(source.key), *new])
    standing = {batch.id: batch for batch in known if not batch.retracted}
    first_new = new[0].id if new else float("inf")
    arrivals, seen = [], set()
    for batch in standing.values():
        if (batch.sha256, batch.day) in seen:
            continue  # a copy under the same day is no arrival
        seen.add((batch.sha256, batch.day))
        original = standing[batch.repeat_of or batch.id]
        profile = (
            Profile.from_json(original.profile) if original.profile else Profile(rows=original.rows)
        )
        is_new = batch.id >= first_new
        arrivals.append(
            Arrival(
                batch.id, batch.day, batch.is_dated, batch.file, profile, is_new, batch.repeat_of
            )
        )
    others = [other for other in run.project.sources if other is not source and arrivals]
    days = {other.key: _days_of(run, other) for other in others}
    return Past(
        arrivals,
        _acceptances(run, source.key, list(standing.values())),
        frozenset(batch.day for batch in known if batch.retracted),
        {key: every for key, (every, _) in days.items()},
        {key: first for key, (_, first) in days.items()},
    )


def _days_of(run: RunContext, source: Source) -> tuple[frozenset[date], frozenset[date]]:
    """The days for which a source has a batch or a waiting file, and those of its first load."""
    batches = _on_their_days(run, source.key, run.ledger.batches(source.key))
    loaded = {(batch.file, batch.sha256) for batch in batches}
    files = run.landing(source).files
    news = [file for file in files if (file.name, file.sha256) not in loaded]
    standing = [batch for batch in batches if not batch.retracted]
    # Where files are dated, one without a date is a correction, and no sign that today's are due.
    dated = [*(batch.is_dated for batch in standing), *(file.day is not None for file in news)]
    if sum(dated) * 2 > len(dated):
        news = [file for file in news if file.day]
        standing = [batch for batch in standing if batch.is_dated]
    held = _days_held(run, source.key)
    waiting = frozenset(file.day or held.get(file.sha256, run.today) for file in news)
    first = frozenset(batch.day for batch in standing if batch.loaded_at == standing[0].loaded_at)
    return waiting | {batch.day for batch in standing}, first or waiting


def _acceptances(run: RunContext, key: str, batches: Sequence[Batch] = ()) -> list[AcceptedDay]:
    """Those whose files are still as they were when someone looked at them."""
    acceptances = []
    for accepted in run.ledger.acceptances(key):
        held = accepted.held
        if _is_about_a_publish(held.rule):
            continue
        same = [b for b in batches if str(b.day) == held.subject and b.sha256 in held.contents]
        if {batch.sha256 for batch in same} == set(held.contents):
            ids = tuple(batch.id for batch in same)
            day = date.fromisoformat(held.subject)
            acceptances.append(AcceptedDay(held.rule, day, ids, accepted.new_normal))
    return acceptances


def _with_day_profiles(run: RunContext, candidate: Candidate) -> tuple[Candidate, Past]:
    table, before = candidate.table, run.state(candidate.table.key)
    # A row dated years ahead must not make every real day look old.
    today, days = str(run.today), dict(before.days)
    last = max((day for day in days if day <= today), default="")
    is_judged = not candidate.is_unchanged or not days
    if is_judged:
        rows = candidate.relation
        is_retracted = candidate.state.retractions != before.retractions
        if last and candidate.state.mark.epoch == before.mark.epoch and not is_retracted:
            day = f"cast({quote(table.history.day_column or '')} as date)"
            since = literal(date.fromisoformat(last))
            rows = f"(select * from {rows} as dated where {day} >= {since})"
            days = {day: body for day, body in days.items() if day < last}
        else:
            days = {}
        profiles = profile_days(
            run.engine.rows,
            run.project,
            table,
            rows,
            columns=candidate.state.columns,
            now=run.clock(),
        )
        days |= {str(day): profile.to_json() for day, profile in profiles.items()}
    newest = max((day for day in days if day <= today), default=today)
    oldest = str(date.fromisoformat(newest) - timedelta(weeks=WINDOW))
    days = {day: days[day] for day in sorted(days) if day >= oldest}
    arrivals = [
        Arrival(
            n, date.fromisoformat(day), True, "", Profile.from_json(body), is_judged and day >= last
        )
        for n, (day, body) in enumerate(days.items())
    ]
    ids = {arrival.day: (arrival.batch_id,) for arrival in arrivals}
    inherited, gaps = _explained_upstream(run, table.key)
    given = (*_acceptances(run, table.key), *inherited)
    past = Past(arrivals, [replace(a, batch_ids=ids.get(a.day, ())) for a in given], gaps)
    return replace(candidate, state=replace(candidate.state, days=days)), past


def _explained_upstream(run: RunContext, key: str) -> tuple[list[AcceptedDay], frozenset[date]]:
    """The odd days and the gaps that a person has explained, and need not explain again here."""
    accepted: list[AcceptedDay] = []
    gaps = set()
    for other in run.project.ancestors(key):
        batches = _on_their_days(run, other, run.ledger.batches(other))
        accepted += _acceptances(run, other, [batch for batch in batches if not batch.retracted])
        gaps |= {batch.day for batch in batches if batch.retracted}
    gaps |= {given.day for given in accepted if given.rule in ("missing_day", "companions")}
    return [replace(given, new_normal=False) for given in accepted], frozenset(gaps)


def _never_shrinks(run: RunContext, model: Model, candidate: Candidate) -> RuleResult:
    before, after = run.state(model.key), candidate.state
    subject = f"{before.rows} to {after.rows} rows"
    verdict, message, advice = (
        Verdict.PASSED,
        f"It had {before.rows:,} rows and has {after.rows:,}.",
        "",
    )
    if after.rows < before.rows:
        accepted = [
            entry.decision
            for entry in _unspent(run, model.key, NEVER_SHRINKS)
            if after.rows >= int(entry.held.subject.split()[2])
        ]
        if after.retractions > before.retractions:
            message += " A batch upstream was retracted."
        elif accepted:
            message += f" Accepted by {accepted[-1].by}: {accepted[-1].reason}"
        else:
            verdict = Verdict.FAILED
            change = f"from {before.rows:,} rows to {after.rows:,}"
            message = f"It would shrink {change}, for no recorded reason."
            advice = f"If they should go: audit-assets accept {model.key} --reason ..."
    return RuleResult(
        "history",
        NEVER_SHRINKS,
        verdict,
        message,
        max(before.rows - after.rows, 0) if verdict is Verdict.FAILED else 0,
        advice,
        subject=subject if verdict is Verdict.FAILED else "",
        observed=after.rows,
        low=before.rows,
    )


def _with_parents(run: RunContext, candidate: Candidate) -> tuple[Candidate, list[RuleResult]]:
    table, state = candidate.table, candidate.state
    counts, results = dict(state.parents), []
    day = (state.data_at or run.clock()).astimezone(ZoneInfo(run.project.timezone)).date()
    for rule in learns_parents(table):
        test = rule.test
        assert isinstance(test, Relationship)
        found = total = 0
        is_own = test.to == table.key
        # A rule that is new learns from the rows that are there.
        has_news = not candidate.is_unchanged or rule.name not in counts
        if has_news and (is_own or run.state(test.to).is_connected):
            rows = candidate.new_rows or candidate.relation
            keyed = f"(select * from {rows} as keyed where {quote(test.column)} is not null)"
            parent = candidate.relation if is_own else run.relation(test.to)
            total = run.engine.count(keyed)
            found = total - run.engine.count(f"({orphans(test, keyed, parent)})")
        # After a retraction, parents are missing for a recorded reason.
        is_explained = state.retractions > run.state(table.key).retractions
        earlier = [] if is_explained else [(hits, keys) for hits, keys in counts.get(rule.name, ())]
        # A file that comes after `accept` moves the day, and must not void it.
        accepted = _unspent(run, table.key, f"parents:{test.column}")
        acceptances = [AcceptedDay(entry.held.rule, day) for entry in accepted]
        results.append(judge_parents(table, rule.name, earlier, found, total, day, acceptances))
        if any(entry.new_normal for entry in accepted):
            earlier = []
        if total:
            counts[rule.name] = [list(pair) for pair in (*earlier, (found, total))][-WINDOW:]
    return replace(candidate, state=replace(state, parents=counts)), results
