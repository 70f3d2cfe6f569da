"""The check that would have caught a missed fault, fitted to the table's own data."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import yaml

from audit_assets.checks.history.roles import is_temporal
from audit_assets.drill.deliveries import Delivery, Spoiling
from audit_assets.drill.results import Fault, Remedy
from audit_assets.outcomes import Outcome, Verdict
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.tables import Model, Source
from audit_assets.sql.quoting import quote, quote_all

HISTORY_RULE = {
    Fault.TRUNCATED: "volume",
    Fault.EMPTY: "volume",
    Fault.MISSING: "missing_day",
    Fault.STALE: "old_rows",
    Fault.SCALED: "scale",
    Fault.NULLED: "null_rate",
    Fault.RENAMED: "null_rate",
}
_NUMBERS = ("DECIMAL", "DOUBLE", "FLOAT", "BIGINT", "INTEGER", "HUGEINT", "SMALLINT")


def _remedy(advice: str, entry: dict[str, Any]) -> Remedy:
    text = yaml.safe_dump(
        entry, sort_keys=False, default_flow_style=None, allow_unicode=True, width=999
    )
    return Remedy(advice, text)


def _test(kind: str, **arguments: Any) -> dict[str, Any]:
    return {"data_tests": [{kind: arguments}]}


def for_time() -> Remedy:
    promise = {"+freshness": {"warn_after": "26h", "error_after": "50h"}}
    return _remedy("Promise a greatest age, in audit_project.yml:", {"sources": promise})


def for_waived(outcomes: Sequence[Outcome]) -> Remedy | None:
    waived = (
        f"{r.rule} on {o.table}" for o in outcomes for r in o.results if r.verdict is Verdict.WAIVED
    )
    return Remedy(f"End the waiver of {name}.") if (name := next(waived, None)) else None


def for_source(delivery: Delivery, spoiling: Spoiling) -> Remedy:
    source, rule = delivery.feed.source, HISTORY_RULE.get(spoiling.fault)
    place = f"source {source.name} ({source.origin.file})"
    if rule and not source.history.enabled:
        return _remedy(
            f"Switch the checks on history on, for {place}:", {"config": {"history": True}}
        )
    if skipped := [name for name in source.history.skip if name in (rule, spoiling.column)]:
        return Remedy(f"Remove {skipped[0]} from history.skip of {place}.")
    if entry := _declared_check(delivery, spoiling):
        return _remedy(f"Add to {place}:", entry)
    if spoiling.fault is Fault.RESENT:
        return Remedy(f"Its rows have no key. Have the export add one, and declare it in {place}.")
    return Remedy(
        f"No declared check can tell this. Drill again once {rule} has more days of data."
    )


def _declared_check(delivery: Delivery, spoiling: Spoiling) -> dict[str, Any] | None:
    match spoiling:
        case Spoiling(Fault.SCALED, str(column)):
            largest = delivery.measure(f"max(abs({quote(column)}))")
            limit = 10 ** math.ceil(math.log10(largest) + 0.5)
            is_signed = delivery.measure(f"min({quote(column)})") < 0
            bounds = {"min_value": -limit} if is_signed else {}
            return _test(
                "accepted_range", column_name=column, **bounds, max_value=limit, allow_null=True
            )
        case Spoiling(Fault.NULLED | Fault.RENAMED, str(column)):
            if (filled := delivery.filled(column)) == 1:
                return _test("not_null", column_name=column)
            limit = f">{100 - round(filled * 50)}%"
            return _test("not_null", column_name=column, error_if=limit, warn_if=limit)
        case Spoiling(Fault.TRUNCATED):
            last_day = "_batch_day = (select max(_batch_day) from {{ this }} as days)"
            rows = f"(select count(*) from {{{{ this }}}} as latest where {last_day})"
            least = max(delivery.rows // 3, len(delivery.feed.delivery) + 1)
            return _test("expression", name="day_is_whole", expression=f"{rows} >= {least}")
        case Spoiling(Fault.EMPTY | Fault.MISSING):
            hours = delivery.feed.interval // timedelta(hours=1)
            ages = {"warn_after": f"{hours + 2}h", "error_after": f"{hours + hours // 2}h"}
            return {"config": {"freshness": ages}}
        case Spoiling(Fault.RESENT) if key := _key_of(delivery):
            return _test("unique", name="sent_once", columns=["_batch_day", *key])
        case Spoiling(Fault.STALE):
            return _recency(delivery)
    return None


def _key_of(delivery: Delivery) -> list[str]:
    filled = [name for name in delivery.columns if delivery.filled(name) == 1]
    keys = (filled[:length] for length in range(1, len(filled) + 1))
    is_unique = "count(distinct ({})) = count(*)"
    return next((key for key in keys if delivery.measure(is_unique.format(quote_all(key)))), [])


def _recency(delivery: Delivery) -> dict[str, Any] | None:
    ages = [
        f"date_diff('day', cast({quote(name)} as date), _batch_day)"
        for name, kind in delivery.columns.items()
        if is_temporal(kind) and delivery.filled(name) > 0.9
    ]
    if not ages:
        key = _key_of(delivery) if delivery.feed.source.extract == "changes" else None
        return _test("unique", name="sent_once_ever", columns=key) if key else None
    usual, age = min(((delivery.measure(f"median({a})"), a) for a in ages), key=lambda p: abs(p[0]))
    slack = min((delivery.feed.delivery[0].day - delivery.feed.old[0].day).days // 2, 3)
    recent = f"{age} <= {math.ceil(usual) + slack}"
    return _test(
        "expression", name="rows_are_recent", expression=recent, error_if=">75%", warn_if=">75%"
    )


def for_model(run: RunContext, model: Model, fault: Fault) -> Remedy:
    """`run` has the tables as the control built them."""
    advice = f"Add to the properties of model {model.name}:"
    if fault is Fault.DROPPED_ROWS and model.keeps_its_past:
        # It does not shrink, and its totals need not be those of its input.
        return Remedy(
            f"{model.key} keeps its own past. Add a SQL check in checks/ that selects the keys of "
            "its input which it lacks, or has as no longer current."
        )
    for key in model.inputs:
        if measure := _shared_total(run, model, key):
            table = run.project.tables[key]
            to = f"source('{table.name}')" if isinstance(table, Source) else key
            return _remedy(advice, _test("reconciles", to=to, measures={"total": measure}))
    if fault is Fault.DROPPED_ROWS:
        return _remedy(advice, {"config": {"never_shrinks": True}})
    columns = list(run.state(model.key).columns)
    return _remedy(
        f"In place of no_grain, give {model.name} a key:", {"config": {"grain": columns}}
    )


def _shared_total(run: RunContext, model: Model, other: str) -> dict[str, str] | None:
    """An aggregate of the model and one of its input that are equal now."""

    def totals(key: str, *more: str) -> list[tuple[str, object]]:
        columns = run.state(key).columns.items()
        sums = [
            f"sum({quote(n)})" for n, kind in columns if kind.startswith(_NUMBERS) and n[0] != "_"
        ]
        measures = [*more, "count(*)", *sums]
        (values,) = run.engine.rows(f"select {', '.join(measures)} from {run.relation(key)} as t")
        return list(zip(measures, values, strict=True))

    has_grain = model.grain and set(model.grain) <= set(run.state(other).columns)
    theirs = totals(other, *([f"count(distinct ({quote_all(model.grain)}))"] if has_grain else []))
    pairs = (
        {"here": here, "there": there}
        for here, value in totals(model.key)
        for there, equal in theirs
        if value and value == equal
    )
    return next(pairs, None)
