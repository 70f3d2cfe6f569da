"""Takes one project through one history, and compares every table with the oracle on the way."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import filterfalse

import yaml

from audit_assets.engines.opening import open_engine
from audit_assets.monitoring.trust import assess_trust
from audit_assets.outcomes import RELEASE, Status
from audit_assets.pipeline.recovery import retract
from audit_assets.state.ledger import Ledger
from audit_assets_tests.differential.histories import Land, Redefine, Retract, Run, Set
from audit_assets_tests.differential.models import SOURCES, STORES
from audit_assets_tests.differential.oracle import STORE_TYPES, TYPES, Answer, Feed, Oracle
from audit_assets_tests.killing import kill_run
from audit_assets_tests.sales import declare_model

_NEVER_STALE = {"warn_after": "900d", "error_after": "999d"}
_PATCHES = ("merged", "appended", "rebuilt affected keys")
_BEHIND = ("It was built before the last change", "Changes to its inputs outside --from")
_UNRELEASED = "The release holds an older version"


@dataclass(frozen=True)
class Failure:
    key: str
    kind: str
    detail: str


class Trial:
    """A model is compared with its plain select over the rows that its inputs really have.

    The sources are compared with the files, so each table is also right from end to end.
    """

    def __init__(self, workspace, models):
        self.workspace, self.models, self.oracle = workspace, dict(models), Oracle()
        self.feeds = {key: Feed(is_snapshot=key == STORES) for key in SOURCES}
        self.values = dict.fromkeys(("floor", "bump", "fx", "file", "scale"), 1)
        self.failures, self.counts = {}, Counter()
        self.last_read = defaultdict(list)
        """The answer when a table was last built. After a kill there is more than one."""
        self.once_held = defaultdict(list)
        self.stored = {}
        self.unseen = set()
        """The tables with a change that `status` cannot know of until they are run."""
        self.holding_retracted = set()

    def play(self, events):
        self.workspace.now = datetime(2026, 3, 10, tzinfo=UTC)
        self._declare()
        handlers = {
            Land: self._land,
            Retract: self._retract,
            Redefine: self._redefine,
            Set: self._set,
            Run: self._run,
        }
        for event in events:
            self.workspace.now += timedelta(hours=2)
            handlers[type(event)](event)
        self.counts["cases"] += len(self.models)
        return self

    def _declare(self):
        history = {"enabled": False, "reason": "The files are tiny."}
        sources = []
        for key in SOURCES:
            config = {"history": history, "extract": "snapshot" if key == STORES else "changes"}
            types = STORE_TYPES if key == STORES else TYPES
            columns = [{"name": name, "data_type": kind} for name, kind in types.items()]
            sources.append({"name": key.split(".")[1], "config": config, "columns": columns})
        self.workspace.write("models/bronze/sources.yml", yaml.safe_dump({"sources": sources}))
        for model in self.models.values():
            declare_model(self.workspace, model.key, model.code, **model.config)
        self._write_values(outside=not self.workspace.target)

    def _write_values(self, outside):
        workspace, values = self.workspace, self.values
        file = workspace.root / "rate.csv"
        settings = {
            "name": "shop",
            "vars": {"floor": values["floor"], "file": str(file)},
            "sources": {"+freshness": _NEVER_STALE},
            "models": {
                "+freshness": _NEVER_STALE,
                "+deadline": {"cron": "0 9 * * *"},
                "+allow_empty": "A filter may leave no row.",
            },
        }
        workspace.write("audit_project.yml", yaml.safe_dump(settings))
        bump = f"{{% macro bump(x) %}} {{{{ x }}}} + {values['bump']} {{% endmacro %}}"
        workspace.write("macros/bump.sql", bump)
        if outside:
            file.write_text(f"rate\n{values['file']}\n")
            with workspace.opened() as run:
                run.engine.rows("create schema if not exists raw")
                run.engine.rows(f"create or replace table raw.fx as select {values['fx']} as rate")
                run.engine.rows(f"create or replace macro raw.scaled(x) as x * {values['scale']}")

    def _land(self, event):
        self.feeds[event.source].landing[event.name] = event.rows
        path = f"{event.source.split('.')[1]}/{event.name}"
        self.workspace.land(path, *_to_lines(event.source, event.rows))
        self.counts["files"] += 1

    def _retract(self, event):
        feed = self.feeds[event.source]
        if not feed.can_retract(event.rows, event.reload):
            return
        text = "".join(f"{line}\n" for line in _to_lines(event.source, event.rows))
        digest = hashlib.sha256(text.encode()).hexdigest()
        with self.workspace.opened() as run:
            batches = run.ledger.batches(event.source)
            first = next(b for b in batches if b.sha256 == digest and not b.retracted)
            retract(run, [str(first.id)], "It was sent by mistake.", reload=event.reload)
        feed.retract(event.rows, event.reload)
        self.holding_retracted |= self._with_descendants({event.source})
        self.counts["reloads" if event.reload else "retractions"] += 1
        self._compare({}, Run())

    def _redefine(self, event):
        model = event.model
        if model.key in self.models:
            self.models[model.key] = model
            declare_model(self.workspace, model.key, model.code, **model.config)
            self.unseen |= self._with_descendants({model.key})
            self.counts["redefinitions"] += 1

    def _set(self, event):
        self.values[event.name] = event.value
        self._write_values(outside=event.name not in ("floor", "bump"))
        word = "raw.scaled" if event.name == "scale" else f"${event.name}"
        users = {key for key, m in self.models.items() if word in m.select.template.lower()}
        self.unseen |= self._with_descendants(users)
        self.counts["changed values"] += 1

    def _with_descendants(self, keys):
        for model in self.models.values():
            if keys & set(model.inputs):
                keys = keys | {model.key}
        return keys

    def _run(self, event):
        if event.kill_at:
            return self._kill(event)
        known = [*self.workspace.project.tables, *[RELEASE] * bool(self.workspace.project.released)]
        only = [key for key in known if key in event.only]
        if event.only and not only:
            return None
        days = dict(zip(("first_day", "last_day"), event.days, strict=False))
        outcomes = self.workspace.run(*only, full_refresh=event.full_refresh, **days)
        for key, feed in self.feeds.items():
            if key in outcomes and outcomes[key].status.is_good:
                feed.load()
        self.counts["partial runs" if only or days else "whole runs"] += 1
        return self._compare(outcomes, event)

    def _kill(self, event):
        before = self._count_batches()
        flags = {"must_die": False, "full_refresh": event.full_refresh}
        steps = kill_run(self.workspace, *event.kill_at, **flags)
        if steps is not None:
            is_late = any(step.endswith(" published/current") for step in steps)
            self.counts[f"kills {'after' if is_late else 'before'} the switch"] += 1
        # A source has loaded all of its new files or none, and the ledger is asked only which.
        for key, count in self._count_batches().items():
            if count != before[key]:
                self.feeds[key].load()
        self._compare({}, event)

    def _count_batches(self):
        with self._open_warehouse() as engine:
            ledger = Ledger(engine)
            return {key: len(ledger.batches(key)) for key in SOURCES}

    def _open_warehouse(self):
        """Read-only, so that clearing up after a kill is left to the next run."""
        return open_engine(self.workspace.data, self.workspace.project, read_only=True)

    def _compare(self, outcomes, run):
        workspace = self.workspace
        # An hour later, a run that was killed no longer counts as under way.
        later = workspace.now + timedelta(hours=1)
        trust = assess_trust(workspace.project, workspace.data, later).tables
        before, self.stored = self.stored, self._read_warehouse()
        tables = self.stored | {key: feed.live_rows for key, feed in self.feeds.items()}
        is_whole = bool(outcomes) and not run.only
        behind = {key for key in trust if any(w.startswith(_BEHIND) for w in trust[key].warnings)}
        for key in SOURCES:
            if key in outcomes and tables[key] and not outcomes[key].status.is_good:
                self._fail(key, "refused", outcomes[key].message)
        for key, model in self.models.items():
            if not all(name in tables for name in model.inputs):
                if trust[key].trusted:
                    self._fail(key, "trusted without its input", "")
                continue
            answer = self.oracle.answer(model, tables, self.values)
            if key in outcomes:
                self._check_outcome(model, outcomes[key], answer, is_whole)
            # A view shows its input's new rows before it is run, and need not pass them on yet.
            parent = self.models.get(model.input)
            if parent and parent.is_view and parent.key in behind | self.unseen:
                self.last_read[key].append(answer)
                self.unseen.add(key)
            else:
                self._note_what_was_read(model, answer, outcomes.get(key), run, before)
            if key in self.stored:
                self.once_held[key].append(Counter(self.stored[key]))
            if trust[key].trusted:
                self._check_rows(model, answer, key in behind or key in self.unseen)
            elif is_whole and self._should_be_trusted(model, outcomes):
                self._fail(key, "not trusted", str(trust[key].reasons))
        self._check_release(trust, outcomes, run)

    def _read_warehouse(self):
        with self._open_warehouse() as engine:
            built = Ledger(engine).states
            return {key: engine.rows(f"select * from {key}") for key in self.models if key in built}

    def _check_outcome(self, model, outcome, answer, is_whole):
        if outcome.status is Status.BROKE:
            self._fail(model.key, "broke", outcome.message)
        elif outcome.status is Status.BLOCKED and not answer.may_be_refused:
            self._fail(model.key, "refused", outcome.message)
        elif outcome.status is Status.HELD and is_whole:
            self._fail(model.key, "held", outcome.message)
        elif outcome.status is Status.BLOCKED:
            self.counts["rightful refusals"] += 1
        elif outcome.status is Status.PUBLISHED and model.is_incremental:
            is_patch = outcome.message.startswith(_PATCHES)
            if is_patch or outcome.message.startswith("recomputed"):
                self.counts["patches" if is_patch else "recomputations"] += 1

    def _note_what_was_read(self, model, answer, outcome, run, before):
        key = model.key
        if run.kill_at:  # It may have been built or not, and the journal may not have been told.
            self.last_read[key].append(answer)
            self.unseen.add(key)
            if key in self.stored and answer.allows(self.stored[key]):
                self.holding_retracted.discard(key)
        elif outcome and outcome.status.is_good:
            self.last_read[key] = [answer]
            is_windowed = run.days and model.is_incremental and "partition_by" in model.config
            if is_windowed and key in before and key not in self.holding_retracted:
                self.last_read[key].append(self._rebuild_days(key, answer, run.days, before[key]))
            else:
                self.unseen.discard(key)
                self.holding_retracted.discard(key)

    def _rebuild_days(self, key, answer, days, before):
        """The days from --from to --to are rebuilt, and the others wait as they were."""

        def is_within(row):
            return row[2] is not None and days[0] <= row[2] <= days[1]

        is_exact = not answer.may_be_refused and not answer.choices
        rebuilt = answer.rows.elements() if is_exact else self.stored[key]
        return Answer(Counter([*filter(is_within, rebuilt), *filterfalse(is_within, before)]))

    def _check_rows(self, model, answer, is_behind):
        rows = self.stored.get(model.key)
        if rows is None:
            self._fail(model.key, "trusted and missing", "")
        elif answer.allows(rows):
            self.counts["tables found equal"] += 1
        elif is_behind and (
            model.is_view or any(a.allows(rows) for a in self.last_read[model.key])
        ):
            self.counts["tables found behind"] += 1  # A view shows some changes before it is run.
        else:
            self._fail(model.key, "wrong rows", _describe_difference(rows, answer))

    def _should_be_trusted(self, model, outcomes):
        needed = [model.key, *[RELEASE] * model.config["release"]]
        return all(key in outcomes and outcomes[key].status.is_good for key in needed)

    def _check_release(self, trust, outcomes, run):
        released = [key for key, model in self.models.items() if model.config["release"]]
        if RELEASE in outcomes and not outcomes[RELEASE].status.is_good and not run.only:
            self._fail(released[0], "not released", outcomes[RELEASE].message)
        trusted = [key for key in released if trust[key].trusted]
        if not trusted:
            return
        selects = " union all ".join(f"select '{key}', * from {key}" for key in trusted)
        release = self.workspace.released(selects)
        is_new = RELEASE in outcomes and outcomes[RELEASE].status.is_good and not run.only
        for key in trusted:
            rows = [row[1:] for row in release if row[0] == key]
            stored = Answer(Counter(self.stored.get(key, ())))
            is_older = any(_UNRELEASED in text for text in trust[key].warnings)
            may_be_older = is_older or key in self.unseen or self.models[key].is_view
            if stored.allows(rows):
                self.counts["released tables found equal"] += 1
            elif is_new or not may_be_older or Counter(rows) not in self.once_held[key]:
                self._fail(key, "wrong release", _describe_difference(rows, stored))

    def _fail(self, key, kind, detail):
        self.failures.setdefault(key, Failure(key, kind, detail))


def _to_lines(source, rows):
    header = STORE_TYPES if source == STORES else TYPES
    return [",".join("" if cell is None else str(cell) for cell in row) for row in (header, *rows)]


def _describe_difference(rows, answer):
    if answer.must_be_refused:
        return "The plain query breaks the grain."
    chosen = set().union(*answer.choices)
    extra = [row for row in (Counter(rows) - answer.rows).elements() if row not in chosen]
    lacking = [*(answer.rows - Counter(rows)).elements()]
    lacking += [choice for choice in answer.choices if not choice & set(rows)]
    return f"It should not have {extra[:5]}, and lacks {lacking[:5]}."
