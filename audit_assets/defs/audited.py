"""Builds `@audited_asset`: an asset whose frame is audited before its IO manager sees it."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import dagster as dg

from audit_assets.checks.catalog import describe, describe_checks
from audit_assets.defs import results
from audit_assets.defs.audit_tags import AuditTag, write_audit_tag
from audit_assets.defs.observation import shorten
from audit_assets.errors import AuditAssetsError, Origin, UsageError
from audit_assets.pipeline.frames.audit import FrameAudit, describe_audited
from audit_assets.pipeline.frames.candidate import ask_for_day_column
from audit_assets.pipeline.runner import utc_now
from audit_assets.project.assets import read_asset_rules
from audit_assets.project.model.assets import to_table_key
from audit_assets.project.model.tables import Model
from audit_assets.project.problems import MistakeError, collect_problems, suggest
from audit_assets.settings import Settings

_OF_DAGSTER = {*inspect.signature(dg.asset).parameters} - {"compute_fn", "kwargs"}
_OF_DAGSTER |= {"compute_kind", "auto_materialize_policy"}


def define_audited_asset(
    function: Callable[..., Any],
    rules: Mapping[str, Any],
    data_dir: str | Path | None,
    arguments: Mapping[str, Any],
) -> dg.AssetsDefinition:
    code = inspect.unwrap(function).__code__
    origin = Origin(Path(code.co_filename).name, code.co_firstlineno)
    with collect_problems(origin):
        _check_definition(function, rules, arguments)
    partitions = arguments.get("partitions_def")
    key = _find_key(function, arguments)
    zone = rules["timezone"] or (partitions.timezone if partitions else "UTC")
    model, zone = read_asset_rules(".".join(key.path), {**rules, "timezone": zone}, origin)
    with collect_problems(origin):
        _check_backfills(model, arguments)
    checks = _describe_checks(model)
    under_way: dict[tuple[str, str], FrameAudit] = {}

    def write(context: dg.AssetExecutionContext, call: Callable[[], Any]) -> Iterator[Any]:
        # Definitions can give the asset another key after it is defined.
        named = replace(model, name=to_table_key(context.asset_key.path).partition(".")[2])
        data, run_id = Settings.resolve(data_dir=data_dir).data, context.run.run_id
        step = run_id, context.op_def.name
        under_way[step] = gate = FrameAudit(named, zone, data, run_id, _list_days(context))
        returned = call()
        is_wrapped = isinstance(returned, dg.Output | dg.MaterializeResult)
        frame = returned.value if is_wrapped else returned
        own_results = returned.check_results if isinstance(returned, dg.MaterializeResult) else ()
        try:
            outcome = gate.audit(frame, utc_now())
        except AuditAssetsError as error:
            raise dg.Failure(str(error), allow_retries=error.retryable) from None
        if not outcome.status.is_good:
            del under_way[step]
            yield from results.build_check_results(outcome, [*checks])
            raise dg.Failure(results.explain_failure(outcome), allow_retries=False)
        is_whole = len(gate.partitions) != 1
        counted = {
            "dagster/row_count" if is_whole else "dagster/partition_row_count": outcome.rows_added
        }
        # Dagster goes on from here only after the IO manager has stored the frame.
        yield dg.Output(
            frame,
            metadata={**counted, **((returned.metadata or {}) if is_wrapped else {})},
            data_version=returned.data_version if is_wrapped else None,
            tags=returned.tags if is_wrapped else None,
        )
        outcome = gate.commit(outcome, utc_now())
        del under_way[step]
        yield from results.build_check_results(outcome, [*checks])
        yield from own_results

    @functools.wraps(function)
    def audited(*inputs: Any, **named_inputs: Any) -> Any:
        try:
            context = dg.AssetExecutionContext.get()
        except dg.DagsterInvariantViolationError:
            raise UsageError(
                f"{function.__name__} is audited, so it needs a run. Test it with dg.materialize, "
                "or move its body into a plain function, and call that."
            ) from None
        return write(context, lambda: function(*inputs, **named_inputs))

    # With checks, Dagster takes the frame's type only as an argument, and not as an annotation.
    audited.__annotations__ = hints = get_type_hints(function, include_extras=True)
    frame_type = _unwrap_type(hints.pop("return", None))
    signature = inspect.signature(function).replace(return_annotation=inspect.Signature.empty)
    audited.__signature__ = signature  # type: ignore[attr-defined]

    @dg.failure_hook(name="audit_assets_record_failure")
    def record_failure(context: dg.HookContext) -> None:
        if gate := under_way.pop((context.run_id, context.op.definition.name), None):
            error = context.op_exception
            why = (
                error.description
                if isinstance(error, dg.Failure)
                else f"{type(error).__name__}: {error}"
            )
            gate.fail(f"It failed in run {context.run_id[:8]}: {shorten(why or '')}", utc_now())

    specs = [
        dg.AssetCheckSpec(name, asset=key, description=text, blocking=name != "fresh")
        for name, text in checks.items()
    ]
    tag = AuditTag(describe_audited(model, zone), (*checks,), str(data_dir or ""))
    added = {
        "check_specs": [*specs, *(arguments.get("check_specs") or ())],
        "hooks": {record_failure, *(arguments.get("hooks") or ())},
        "op_tags": {**(arguments.get("op_tags") or {}), **write_audit_tag(tag)},
    }
    asset: dg.AssetsDefinition = dg.asset(**{"dagster_type": frame_type, **arguments, **added})(
        audited
    )
    return asset


def _check_definition(
    function: Callable[..., Any], rules: Mapping[str, Any], arguments: Mapping[str, Any]
) -> None:
    for name in sorted(arguments.keys() - _OF_DAGSTER):
        known = [*rules, "data_dir", *_OF_DAGSTER]
        raise MistakeError(f'audited_asset has no argument "{name}".{suggest(name, known)}')
    kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(is_kind(function) for is_kind in kinds):
        raise MistakeError(
            f"{function.__name__} yields or is async. An audited asset is a plain function that "
            "returns its frame, or dg.MaterializeResult(value=frame, ...)."
        )
    partitions = arguments.get("partitions_def")
    schedule = getattr(partitions, "schedule_type", None)
    if partitions is not None and getattr(schedule, "name", None) != "DAILY":
        raise MistakeError(
            f"{function.__name__} has partitions that are not daily, and the checks on history "
            "judge days. Use a DailyPartitionsDefinition, or a plain @asset with watch_assets."
        )


def _check_backfills(model: Model, arguments: Mapping[str, Any]) -> None:
    policy = arguments.get("backfill_policy")
    if policy and policy.max_partitions_per_run != 1 and not model.history.day_column:
        raise MistakeError(ask_for_day_column(model))


def _unwrap_type(annotation: Any) -> Any:
    """Give the frame's type, by which an IO manager may choose how to write and load it."""
    if (get_origin(annotation) or annotation) in (dg.Output, dg.MaterializeResult):
        return next(iter(get_args(annotation)), None)
    return annotation


def _find_key(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dg.AssetKey:
    if key := arguments.get("key"):
        return dg.AssetKey.from_coercible(key)
    name = dg.AssetKey(arguments.get("name") or function.__name__)
    return name.with_prefix(arguments.get("key_prefix") or [])


def _describe_checks(model: Model) -> dict[str, str]:
    declared = ["it has the declared columns", *map(describe, model.rules)]
    return describe_checks(model) | {
        "contract": f"Rows mean what was declared: {'; '.join(declared)}."
    }


def _list_days(context: dg.AssetExecutionContext) -> dict[str, date]:
    partitions = context.assets_def.partitions_def
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return {}
    keys = context.partition_keys
    return {key: partitions.time_window_for_partition_key(key).start.date() for key in keys}
