"""Replays one day: first as it was, then with one fault at a time."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from duckdb import DuckDBPyConnection

from audit_assets.drill import remedies, scratch
from audit_assets.drill.deliveries import DayDelivery, Injection
from audit_assets.drill.edits import inject_into_model
from audit_assets.drill.fingerprints import Fingerprint, compare, hash_tables, intersect, outputs_of
from audit_assets.drill.results import Fault, Result, Trial
from audit_assets.drill.sample import Sample
from audit_assets.monitoring import findings, freshness
from audit_assets.outcomes import Outcome, Status, Verdict
from audit_assets.pipeline.models.evaluation import Evaluation
from audit_assets.pipeline.runner import Pipeline, build_in_order, open_run
from audit_assets.project.model.calendars import span
from audit_assets.project.model.tables import Model, Project
from audit_assets.settings import DataDir
from audit_assets.state.journal import Journal

_INSTANT = timedelta(microseconds=1)
_SILENCE = timedelta(days=800)


class Replay:
    def __init__(
        self,
        project: Project,
        sample: Sample,
        folder: Path,
        connection: DuckDBPyConnection,
        now: datetime,
    ) -> None:
        self.project, self.sample, self._folder = project, sample, folder
        self.deliveries = {k: DayDelivery(project, f, connection) for k, f in sample.feeds.items()}
        feeds = sample.feeds.values()
        batches = [batch for feed in feeds for batch in (*feed.earlier, *feed.delivery)]
        # A file without a date belongs to the day on which it is loaded.
        undated = [b.loaded_at for feed in feeds for b in feed.delivery if not b.is_dated]
        self._now = max(undated or [now, *(batch.loaded_at for batch in batches)]) + _INSTANT
        self._before = DataDir(folder / "before")
        self._control = DataDir(folder / "control")
        self._expected: dict[str, Fingerprint] = {}
        self._baseline: dict[str, Outcome] = {}

    def run_control(self) -> Outcome | None:
        """Replay the day without a fault. Gives the first failure, if there is one."""
        scratch.seed(self.project, self._before, self.sample)
        eve = self.sample.day - timedelta(days=1)
        # This may well fail: the day can be the first on which a needed source has a file.
        with scratch.start_run(self.project, self._before, eve, self._now - _INSTANT) as pipeline:
            for key in self.project.tables:
                pipeline.build(key)
        for delivery in self.deliveries.values():
            delivery.land(self._before)
        scratch.copy_folder(self._before, self._control.root)
        with self._open(self._control) as pipeline:
            self._baseline = build_in_order(pipeline, self.project)
            if failures := [o for o in self._baseline.values() if not o.status.is_good]:
                return failures[0]
            self._expected = hash_tables(pipeline.run, outputs_of(self.project))
            models = [Evaluation(pipeline.run, model) for model in self.project.models]
            may_differ = any(model.find_instability() for model in models)
        if may_differ:
            with self._open(self._copy(self._before)) as pipeline:
                build_in_order(pipeline, self.project)
                for key, again in hash_tables(pipeline.run, self._expected).items():
                    self._expected[key] = intersect(self._expected[key], again)
        return None

    def _copy(self, start: DataDir) -> DataDir:
        return scratch.copy_folder(start, self._folder / "trial")

    def _open(
        self, data: DataDir, project: Project | None = None, later: timedelta = timedelta()
    ) -> AbstractContextManager[Pipeline]:
        day, now = self.sample.day + later, self._now + later
        return scratch.start_run(project or self.project, data, day, now)

    def try_source(self, key: str, injection: Injection) -> Trial:
        trial = Trial(
            key, injection.fault, Result.NOT_APPLICABLE, injection.obstacle, injection.column
        )
        if injection.obstacle:
            return trial
        delivery, data = self.deliveries[key], self._copy(self._before)
        for file in (data.landing / delivery.feed.source.name).rglob("*.parquet"):
            file.unlink()
        delivery.land(data, injection)
        # Its own gate comes first, as most faults end there.
        order = [key, *(other for other in self.project.tables if other != key)]
        with self._open(data) as pipeline:
            trial = self._evaluate(trial, pipeline, order)
            outcomes = dict(pipeline.outcomes)
        if trial.result is not Result.MISSED:
            return trial
        if injection.fault is Fault.MISSING:
            with self._open(data, later=delivery.feed.interval) as pipeline:
                delivery.land(data, day=self.sample.day + delivery.feed.interval)
                next_day = pipeline.build(key)
            gaps = [r for r in next_day.results if r.rule == "missing_day"]
            if blocking := [result for result in gaps if result.blocks]:
                detail = f"Only when the next day's file comes: {blocking[0].message}"
                return _mark_caught(trial, key, ("missing_day",), detail)
            outcomes[key] = replace(outcomes[key], results=(*outcomes[key].results, *gaps))
        has_no_rows = injection.fault in (Fault.MISSING, Fault.EMPTY)
        if has_no_rows and self._goes_stale(delivery, outcomes[key]):
            detail = "Only later: it passes error_after before the next day's file comes."
            return _mark_caught(trial, key, (freshness.ARRIVAL,), detail)
        rule = remedies.HISTORY_RULE.get(injection.fault)
        if rule and _is_learning(outcomes[key], rule):
            trial = replace(trial, detail=f"{trial.detail} The check {rule} is still learning.")
        return replace(trial, remedy=trial.remedy or remedies.fit_source(delivery, injection))

    def _goes_stale(self, delivery: DayDelivery, outcome: Outcome) -> bool:
        interval = delivery.feed.interval
        last = replace(outcome, data_at=self._now - interval)
        ages = freshness.check_ages(self.project, delivery.feed.source, last, self._now + interval)
        return any(a.result.rule == freshness.ARRIVAL and a.result.verdict.is_failure for a in ages)

    def try_model(self, model: Model, fault: Fault) -> Trial:
        key = model.key
        trial = Trial(key, fault, Result.NOT_APPLICABLE, "It has no rows.")
        if not self._baseline[key].rows:
            return trial
        with open_run(self.project, self._control) as run:
            project = scratch.with_tables(self.project, inject_into_model(run, model, fault))
        # An edit rebuilds most models in full. These others meet it only with new rows.
        keeps_its_past = (
            model.full_refresh is False or model.materialized in project.materializations
        )
        start = self._before if keeps_its_past else self._control
        order = list(project.tables) if keeps_its_past else [key, *project.descendants(key)]
        with self._open(self._copy(start), project) as pipeline:
            trial = self._evaluate(trial, pipeline, order)
        if trial.result is Result.HARMLESS and fault is Fault.DROPPED_ROWS:
            detail = "None of the rows that it writes that day was hit."
            return replace(trial, result=Result.NOT_APPLICABLE, detail=detail)
        if trial.result is Result.MISSED and not trial.remedy:
            with open_run(self.project, self._control) as run:
                return replace(trial, remedy=remedies.fit_model(run, model, fault))
        return trial

    def try_no_run(self) -> Trial:
        """Find what the sensor and the watchdog would see if the control's run were the last."""
        with Journal.read(self._control) as journal:
            seen = findings.assess(self.project, journal, self._now + _SILENCE)
        alarms = [
            (finding.since, key, finding.rule or "deadline")
            for key in self.project.tables
            for finding in seen.find(key, findings.FindingKind.MISSED, findings.FindingKind.STALE)
            if finding.since and finding.since > self._now
        ]
        detail = "No alert would come, and every table would stay trusted."
        trial = Trial(None, Fault.NO_RUN, Result.MISSED, detail)
        if not alarms:
            return replace(trial, remedy=remedies.suggest_freshness())
        since, key, rule = min(alarms, key=lambda alarm: alarm[0])
        detail = f"The sensor or the watchdog alerts {span(since - self._now)} after the last run."
        return _mark_caught(trial, key, (rule,), detail)

    def _evaluate(self, trial: Trial, pipeline: Pipeline, order: Sequence[str]) -> Trial:
        assert trial.table is not None
        failures = scratch.build(pipeline, self.project, order, trial.table)
        released = {model.key for model in self.project.released}
        held = {k for f in failures for k in (f.table, *self.project.descendants(f.table))}
        reached = {trial.table, *self.project.descendants(trial.table)}
        if failures and (held & released or not reached & released):
            return _mark_stopped(trial, failures[-1])
        wrong = compare({k: v for k, v in self._expected.items() if k not in held}, pipeline.run)
        if failures and not released & set(wrong):
            return _mark_stopped(trial, failures[0])
        if not wrong:
            return replace(trial, result=Result.HARMLESS, detail="Every model is as without it.")
        shown = next((wrong[key] for key in wrong if key in released), next(iter(wrong.values())))
        news = self._new_warnings(pipeline)
        warned = [r.rule for o in news for r in o.results if r.verdict is Verdict.WARNED]
        detail = f"Published: {shown}."
        if warned:
            detail += f" {', '.join(dict.fromkeys(warned))} only warned."
        if failures:
            detail += f" {failures[0].table} failed, but the release does not depend on it."
        return replace(trial, result=Result.MISSED, detail=detail, remedy=remedies.end_waiver(news))

    def _new_warnings(self, pipeline: Pipeline) -> list[Outcome]:
        news = []
        for key, outcome in pipeline.outcomes.items():
            usual = {r.rule for r in self._baseline[key].results if r.verdict.is_warning}
            results = [r for r in outcome.results if r.verdict.is_warning and r.rule not in usual]
            news.append(replace(outcome, results=tuple(r for r in results if r.check != "fresh")))
        return news


def _is_learning(outcome: Outcome, rule: str) -> bool:
    """In a first load, the one result of `volume` speaks for every rule."""
    history = [r for r in outcome.results if r.check == "history" and r.rule != "future"]
    own = [result for result in history if result.rule == rule] or history
    return bool(own) and all(result.verdict is Verdict.LEARNING for result in own)


def _mark_caught(trial: Trial, table: str, rules: tuple[str, ...], detail: str) -> Trial:
    return replace(
        trial, result=Result.CAUGHT, caught_in=table, rules=rules, detail=detail, remedy=None
    )


def _mark_stopped(trial: Trial, failure: Outcome) -> Trial:
    if failure.status is not Status.BLOCKED:
        return replace(trial, result=Result.BROKE, detail=f"{failure.table}: {failure.message}")
    failed = [r for r in failure.results if r.blocks and r.verdict is Verdict.FAILED]
    rules = tuple(dict.fromkeys(result.rule for result in failed)) or ("refused",)
    trial = replace(trial, rule_kind=failed[0].scope.kind) if failed else trial
    return _mark_caught(trial, failure.table, rules, (failed[0] if failed else failure).message)
