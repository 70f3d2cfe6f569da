"""Dates and times on Trino, with DuckDB's meaning."""

import re
from collections.abc import Iterator

from sqlglot import exp

from audit_assets.engines.translation.common import PART_OF
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL
from audit_assets.engines.translation.typed import INSTANT, INTEGERS, MOMENTS, type_of
from audit_assets.engines.translation.writer import Corrections, Writer
from audit_assets.engines.trino.dialect.types import convert, instant_of, wall_clock
from audit_assets.sql.quoting import literal

_CALENDAR = ("year", "quarter", "month", "week", "day")
_CLOCK = ("hour", "minute", "second", "millisecond")
_IN_ANY_ZONE = _CLOCK[1:]
"""Units that an instant is cut to in UTC. By the wall clock, a repeated hour would move it."""
_PARTS = {
    **{unit: f"{unit}({{}})" for unit in (*_CALENDAR, "hour", "minute", "second")},
    **dict.fromkeys(("dow", "dayofweek", "weekday"), "(day_of_week({}) % 7)"),
    **dict.fromkeys(("doy", "dayofyear"), "day_of_year({})"),
    "isodow": "day_of_week({})",
    "isoyear": "year_of_week({})",
    "dayname": "date_format(date({}), '%W')",
    "monthname": "date_format(date({}), '%M')",
    "last_day": "last_day_of_month({})",
}
_PART_OF = PART_OF | {exp.Dayname: "dayname", exp.Monthname: "monthname", exp.LastDay: "last_day"}
_FORMATS = {
    **{code: code for code in ("%Y", "%y", "%m", "%d", "%H", "%j", "%a", "%b", "%p", "%%")},
    "%M": "%i", "%S": "%s", "%I": "%h", "%A": "%W", "%B": "%M", "%-d": "%e", "%-m": "%c",
}  # fmt: skip


def _to_timestamp(w: Writer, moment: exp.Expr) -> str:
    if type_of(moment) == "TIME":
        return w.sql(moment)
    return w.to(moment, "TIMESTAMP")


def _read_unit(node: exp.Expr, unit: exp.Expr | None) -> str:
    name = unit.name.lower().removesuffix("s") if isinstance(unit, exp.Var | exp.Literal) else ""
    if name not in (*_CALENDAR, *_CLOCK):
        raise refusal(node, f"Its unit must be one of {', '.join((*_CALENDAR, *_CLOCK))}.")
    return name


def _write_part(w: Writer, node: exp.Expr, name: str, moment: exp.Expr) -> str:
    if name == "epoch" and type_of(moment) == INSTANT:
        return f"to_unixtime({w.sql(moment)})"
    if name == "epoch" and type_of(moment) != "TIME":
        return f"to_unixtime(with_timezone({_to_timestamp(w, moment)}, 'UTC'))"
    if (template := _PARTS.get(name.removesuffix("s"))) is None:
        raise refusal(node)
    return template.format(_to_timestamp(w, moment))


def _write_extract(w: Writer, node: exp.Expr) -> str:
    name, moment = node.expressions or (node.this, node.expression)
    if not isinstance(name, exp.Var | exp.Literal):
        raise refusal(node, "Name the part with a constant.")
    return _write_part(w, node, name.name.lower(), moment)


def _write_date_trunc(w: Writer, node: exp.Expr) -> str:
    unit = _read_unit(node, node.args.get("unit"))
    if unit in _IN_ANY_ZONE and type_of(node.this) == INSTANT:
        return f"date_trunc('{unit}', {w.sql(node.this)})"
    start = f"date_trunc('{unit}', {_to_timestamp(w, node.this)})"
    return convert(start, "TIMESTAMP", type_of(node))


def _write_date_diff(w: Writer, node: exp.Expr) -> str:
    """Count the boundaries crossed, where Trino's date_diff counts whole units that passed."""
    unit, ends = _read_unit(node, node.args.get("unit")), (node.expression, node.this)
    cut = "day" if unit == "week" else unit
    starts = [f"date_trunc('{cut}', {_to_timestamp(w, end)})" for end in ends]
    if INSTANT in map(type_of, ends) and unit in _IN_ANY_ZONE:
        starts = [f"date_trunc('{unit}', {w.to(end, INSTANT)})" for end in ends]
    elif INSTANT in map(type_of, ends):
        starts = [instant_of(start) for start in starts]
        starts = starts if unit in _CLOCK else [wall_clock(start) for start in starts]
    return f"date_diff('{unit}', {', '.join(starts)})"


def _split_interval(w: Writer, interval: exp.Expr) -> Iterator[tuple[str, str]]:
    """Split an interval into units and how many of each."""
    interval = interval.unnest()
    if isinstance(interval, exp.Mul):
        span, times = sorted(interval.iter_expressions(), key=lambda n: type_of(n) != "INTERVAL")
        if type_of(times) not in INTEGERS:
            raise refusal(interval, "Multiply an interval by a whole number.")
        for unit, number in _split_interval(w, span):
            yield unit, f"{number} * {w.to(times, 'BIGINT')}"
    elif isinstance(interval, exp.ToDays):
        yield "day", w.to(interval.this, "BIGINT")
    elif isinstance(interval, exp.Interval) and type_of(interval.this) in INTEGERS:
        yield _read_unit(interval, interval.unit), w.to(interval.this, "BIGINT")
    elif isinstance(interval, exp.Interval | exp.Cast) and isinstance(interval.this, exp.Literal):
        text = f"{interval.this.name} {interval.text('unit')}".strip()
        if not re.fullmatch(r"(-?\d+ *[a-zA-Z]+ *)+", text):
            raise refusal(interval, "Write it as whole numbers of units, such as '90 minutes'.")
        for number, unit in re.findall(r"(-?\d+) *([a-zA-Z]+)", text):
            yield _read_unit(interval, exp.var(unit)), f"({number})"
    else:
        raise refusal(interval, "Count with date_diff(), or epoch(later) - epoch(earlier).")


def write_shift(w: Writer, node: exp.Expr) -> str:
    """Write `+` or `-` on a date or time. A day is a calendar day, however many hours it has."""
    moment, other = node.this, node.expression
    sign = "-" if isinstance(node, exp.Sub) else ""
    if type_of(moment) not in MOMENTS and not sign:
        moment, other = other, moment
    kinds, result = (type_of(moment), type_of(other)), type_of(node)
    if kinds == ("DATE", "DATE"):
        return f"date_diff('day', {w.sql(other)}, {w.sql(moment)})"
    if kinds[0] == "DATE" and kinds[1] in INTEGERS:
        return f"date_add('day', {sign}{w.to(other, 'BIGINT')}, {w.sql(moment)})"
    if kinds[1] != "INTERVAL" or result not in MOMENTS:
        raise refusal(node, "Count with date_diff(), or epoch(later) - epoch(earlier).")
    steps = list(_split_interval(w, other))
    months = {"year": 12, "quarter": 3, "month": 1}
    in_months = " + ".join(f"{months[unit]} * {n}" for unit, n in steps if unit in months)
    calendar = [("month", in_months)] if in_months else []
    calendar += [(unit, n) for unit, n in steps if unit in ("week", "day")]
    text = w.to(moment, "TIMESTAMP" if calendar else result)
    for unit, number in calendar:
        text = f"date_add('{unit}', {sign}({number}), {text})"
    if calendar:
        text = convert(text, "TIMESTAMP", result)
    for unit, number in steps:
        if unit in _CLOCK:
            text = f"date_add('{unit}', {sign}({number}), {text})"
    return text


def write_series(w: Writer, node: exp.GenerateSeries) -> str:
    (unit, number), *more = _split_interval(w, node.args["step"])
    if more or unit in ("year", "quarter", "month") or not re.fullmatch(r"\([1-9]\d*\)", number):
        raise refusal(node, "Step forward by days, weeks or hours, then use date_trunc().")
    first, last = (w.to(node.args[end], "TIMESTAMP") for end in ("start", "end"))
    places = f"sequence(0, date_diff('{unit}', {first}, {last}) / {number})"
    moments = f"transform({places}, _place -> date_add('{unit}', _place * {number}, {first}))"
    sign = "<" if node.args.get("is_end_exclusive") else "<="
    return f"filter({moments}, _moment -> {first} <= _moment and _moment {sign} {last})"


def _write_time_zone(w: Writer, node: exp.Expr) -> str:
    """In DuckDB this turns an instant into a wall clock, and a wall clock into an instant."""
    if isinstance(node, exp.Anonymous) and len(node.expressions) != 2:
        raise refusal(node)
    zone, moment = node.expressions or (node.args["zone"], node.this)
    if zone.is_string and "/" not in zone.name and zone.name != "UTC":
        raise refusal(node, "Name the zone by its place, such as 'America/Sao_Paulo'.")
    if type_of(node) == "TIMESTAMP":
        return wall_clock(w.to(moment, INSTANT), w.sql(zone))
    return instant_of(w.to(moment, "TIMESTAMP"), w.sql(zone))


def _convert_format(node: exp.Expr) -> str:
    written = node.args["format"]
    if not written.is_string or set(re.findall(r"%-?.?", written.name)) - set(_FORMATS):
        raise refusal(node, f"Its format must be a constant made of {' '.join(_FORMATS)}.")
    return literal(re.sub(r"%-?.", lambda code: _FORMATS[code[0]], written.name))


def _write_strftime(w: Writer, node: exp.Expr) -> str:
    """Format whole seconds, since Trino would round 23:59:59.9999 into the next day."""
    whole = f"date_trunc('second', {_to_timestamp(w, node.this)})"
    return f"date_format({whole}, {_convert_format(node)})"


def _write_strptime(w: Writer, node: exp.Expr) -> str:
    if not all(code in node.args["format"].name for code in ("%Y", "%d")):
        raise refusal(node, "Its format must have %Y and %d: the engines fill in other defaults.")
    parsed = f"date_parse({w.sql(node.this)}, {_convert_format(node)})"
    return f"try({parsed})" if node.args.get("safe") else parsed


def _write_epoch(w: Writer, node: exp.Expr) -> str:
    if node.args.get("scale"):
        raise refusal(node, "Use to_timestamp() or epoch(), which count seconds.")
    micros = f"cast(round({w.to(node.this, 'DOUBLE')} * 1e6) as decimal(20, 0))"
    return convert(f"from_unixtime_nanos({micros} * 1000)", NULL, INSTANT)


_NOW = "at_timezone(current_timestamp(6), 'UTC')"
CORRECTIONS: Corrections = {
    **dict.fromkeys(_PART_OF, lambda w, n: _write_part(w, n, _PART_OF[type(n)], n.this)),
    **dict.fromkeys((exp.Extract, "date_part", "datepart"), _write_extract),
    **dict.fromkeys((exp.TimestampTrunc, exp.DateTrunc), _write_date_trunc),
    **dict.fromkeys((exp.AtTimeZone, "timezone"), _write_time_zone),
    **dict.fromkeys((exp.CurrentTimestamp, "now"), _NOW),
    exp.Date: lambda w, node: w.to(node.this, "DATE"),
    exp.DateDiff: _write_date_diff,
    exp.DateAdd: write_shift,
    exp.DateFromParts: "date(concat_ws('-', cast({year} as varchar), cast({month} as varchar), "
    "cast({day} as varchar)) || if({year} + {month} + {day} is not null, ''))",
    exp.TimeToStr: _write_strftime,
    exp.StrToTime: _write_strptime,
    exp.UnixToTime: _write_epoch,
}
