"""Reads from a Dagster instance how a user's assets stand: last built, failed, or checked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache

import dagster as dg

from audit_assets.defs import internals
from audit_assets.plain_text import join_lines
from audit_assets.project.model.assets import Deadline, Fault, Watched
from audit_assets.redaction import redact

_Event = dg.DagsterEventType
_RUNS_READ = 20
_EXPLAINED_PER_LOOK = 10
_LONGEST_ERROR = 500


@dataclass(frozen=True)
class WatchedSpec:
    """What the definitions say of an asset."""

    key: dg.AssetKey
    inputs: tuple[str, ...]
    deadline: Deadline | None
    is_external: bool
    partitions: dg.PartitionsDefinition | None
    checks: tuple[str, ...]


def shorten(text: str) -> str:
    """Make a user's error or description safe and short enough for an alert."""
    return join_lines(redact(text.strip()))[:_LONGEST_ERROR]


def _to_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _group_by_time(
    partitions: dg.PartitionsDefinition, keys: Sequence[str]
) -> tuple[dg.TimeWindowPartitionsDefinition, dict[str, list[str]]] | None:
    """Give the partitions' dimension of time, if they have one, and the keys at each time."""
    if isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return partitions, {key: [key] for key in keys}
    if not isinstance(partitions, dg.MultiPartitionsDefinition):
        return None
    for place, dimension in enumerate(partitions.partitions_defs):
        if isinstance(dimension.partitions_def, dg.TimeWindowPartitionsDefinition):
            grouped: dict[str, list[str]] = {}
            for key in keys:
                grouped.setdefault(key.split("|")[place], []).append(key)
            return dimension.partitions_def, grouped
    return None


class Observer:
    """One look at the instance. Each run is read once."""

    def __init__(self, instance: dg.DagsterInstance, now: datetime, settled_at: datetime) -> None:
        self._instance, self._now, self._settled_at = instance, now, settled_at
        self._get_run = cache(instance.get_run_record_by_id)
        ends = {_Event.STEP_FAILURE, _Event.STEP_SUCCESS, _Event.STEP_SKIPPED}
        self._get_step_ends = cache(lambda run_id: instance.all_logs(run_id, of_type=ends))

    def observe(self, spec: WatchedSpec, before: Sequence[Fault], since: datetime) -> Watched:
        """`before` are the faults of the last look, and `since` is when watching began."""
        records = [*self._instance.fetch_materializations(spec.key, limit=1).records]
        if spec.is_external:
            records += self._instance.fetch_observations(spec.key, limit=1).records
        last = max(records, key=lambda record: record.timestamp, default=None)
        watched = Watched(
            spec.inputs, spec.deadline, spec.is_external, last and _to_time(last.timestamp)
        )
        faults = [
            fault
            for check in spec.checks
            for fault in self._find_failed_checks(spec, check, before)
        ]
        if spec.partitions is None:
            faults += filter(None, [self._find_failure(spec.key, "")])
        else:
            keys = spec.partitions.get_partition_keys(self._now, self._instance)
            faults += self._find_failed_partitions(spec.key, spec.partitions, keys, before)
            if timed := _group_by_time(spec.partitions, keys):
                awaited = self._find_awaited(spec.key, *timed, since)
                watched = replace(watched, has_time_partitions=True, awaited=awaited)
        return replace(watched, faults=tuple(faults))

    def _find_awaited(
        self,
        key: dg.AssetKey,
        partitions: dg.TimeWindowPartitionsDefinition,
        keys: Mapping[str, Sequence[str]],
        since: datetime,
    ) -> tuple[str, datetime] | None:
        """Find the first missing partition, from the one that was newest when watching began."""
        built = self._instance.get_materialized_partitions(key)
        first = max(len(partitions.get_partition_keys(since)) - 1, 0)
        for time, names in list(keys.items())[first:]:
            for missing in (name for name in names if name not in built):
                start, end = partitions.time_window_for_partition_key(time)
                return str(missing), (end - partitions.end_offset * (end - start)).astimezone(UTC)
        return None

    def _find_failure(self, key: dg.AssetKey, partition: str) -> Fault | None:
        """Find out whether the last run that ended failed to materialize the asset."""
        which = dg.AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
        built = self._instance.fetch_materializations(which, limit=1).records
        for run_id, step in internals.fetch_planned_steps(self._instance, which, _RUNS_READ):
            record = self._get_run(run_id)
            if built and built[0].run_id == run_id:
                return None
            if record and record.dagster_run.status is dg.DagsterRunStatus.FAILURE:
                fault = self._explain_failure(record, step)
                is_mended = fault and built and _to_time(built[0].timestamp) > fault.since
                return None if is_mended or not fault else replace(fault, partition=partition)
            if record and record.dagster_run.is_success:
                return None
        return None

    def _explain_failure(self, record: dg.RunRecord, step: str) -> Fault | None:
        """Say why a failed run did not finish this step. None if it did finish it."""
        run = record.dagster_run.run_id
        ends = [entry for entry in self._get_step_ends(run) if entry.dagster_event]
        failures = [entry for entry in ends if entry.dagster_event_type is _Event.STEP_FAILURE]
        for entry in failures:
            # The steps of a graph-backed asset begin with the graph's name.
            if str(entry.step_key).partition(".")[0] == step.partition(".")[0]:
                why = shorten(internals.describe_step_error(entry))
                return Fault(
                    "broke", f"It failed in run {run[:8]}: {why}", _to_time(entry.timestamp)
                )
        if any(entry.step_key == step for entry in ends):
            return None
        ended_at = _to_time(record.end_time) if record.end_time else record.update_timestamp
        if failures:
            message = f"Run {run[:8]} did not reach it, because {failures[0].step_key} failed."
            return Fault("held", message, ended_at, advice="Materialize it once that step works.")
        message = f"Run {run[:8]} failed or died before it was materialized. Its log says why."
        return Fault("broke", message, ended_at)

    def _find_failed_partitions(
        self,
        key: dg.AssetKey,
        partitions: dg.PartitionsDefinition,
        keys: Sequence[str],
        before: Sequence[Fault],
    ) -> Iterator[Fault]:
        known = {fault.partition: fault for fault in before if not fault.check}
        statuses = self._instance.get_status_by_partition(key, keys, partitions) or {}
        explained = 0
        for name in reversed(keys):
            status = getattr(statuses.get(name), "name", None)
            if name in known and status != "MATERIALIZED":  # Trying again is not yet a recovery.
                yield known[name]
            elif status == "FAILED":
                explained += 1
                fault = self._find_failure(key, name) if explained <= _EXPLAINED_PER_LOOK else None
                yield fault or Fault("broke", "Its last run failed.", self._now, name)

    def _find_failed_checks(
        self, spec: WatchedSpec, check: str, before: Sequence[Fault]
    ) -> list[Fault]:
        """Keep each partition's last verdict, so that one which passes does not hide another."""
        verdicts: dict[str, Fault | None] = {}
        oldest = (self._settled_at - timedelta(minutes=5)).timestamp()
        key = dg.AssetCheckKey(spec.key, check)
        for attempt in internals.read_check_attempts(self._instance, key):
            if verdicts and attempt.create_timestamp < oldest:
                break
            record, evaluation = self._get_run(attempt.run_id), attempt.evaluation
            if isinstance(evaluation, dg.AssetCheckEvaluation) and attempt.event:
                fault = _report_evaluation(evaluation, _to_time(attempt.event.timestamp))
            elif record and self._has_crashed(spec.key, record.dagster_run):
                message = f"{check} could not run in run {attempt.run_id[:8]}, so has not passed."
                fault = Fault("failed_check", message, record.update_timestamp, check=check)
            else:
                continue
            names = (
                [attempt.partition] if attempt.partition else self._list_partitions(spec, record)
            )
            for name in names or [""]:
                verdicts.setdefault(name, fault and replace(fault, partition=name))
            if not names:  # It is about the whole asset, so it replaces every earlier verdict.
                return [*filter(None, verdicts.values())]
        earlier = {fault.partition: fault for fault in before if fault.check == check}
        return [*filter(None, ({**earlier, **verdicts}).values())]

    def _has_crashed(self, key: dg.AssetKey, run: dg.DagsterRun) -> bool:
        """Tell whether a run failed to evaluate a check although its asset was there."""
        if run.status is not dg.DagsterRunStatus.FAILURE:
            return False
        if key not in internals.fetch_planned_assets(self._instance, run):
            return True
        built = self._instance.all_logs(run.run_id, of_type=_Event.ASSET_MATERIALIZATION)
        return any(e.dagster_event and e.dagster_event.asset_key == key for e in built)

    def _list_partitions(self, spec: WatchedSpec, record: dg.RunRecord | None) -> Sequence[str]:
        tags: Mapping[str, str] = record.dagster_run.tags if record else {}
        if spec.partitions is None:
            return []
        if first := tags.get("dagster/asset_partition_range_start"):
            keys = [*spec.partitions.get_partition_keys(self._now, self._instance)]
            last = tags["dagster/asset_partition_range_end"]
            if first in keys and last in keys:
                return keys[keys.index(first) : keys.index(last) + 1]
        return [*filter(None, [tags.get("dagster/partition")])]


def _report_evaluation(evaluation: dg.AssetCheckEvaluation, at: datetime) -> Fault | None:
    if evaluation.passed:
        return None
    is_warning = evaluation.severity is dg.AssetCheckSeverity.WARN
    name = evaluation.check_name
    return Fault(
        "warned" if is_warning else "failed_check",
        f"The check {name} failed. {shorten(evaluation.description or '')}".strip(),
        at,
        check=name,
        advice="Read its result in Dagster, fix the data or the check, and run the check again.",
    )
