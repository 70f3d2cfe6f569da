"""Corrections to PostgreSQL's functions of dates and times."""

import re
from collections.abc import Container

from sqlglot import exp

from audit_assets.engines.postgres.dialect.text import require_constant
from audit_assets.engines.postgres.dialect.types import fail_with
from audit_assets.engines.translation.common import PART_OF
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.typed import INSTANT, MOMENTS, type_of
from audit_assets.engines.translation.writer import Correction, Corrections, Writer
from audit_assets.sql.quoting import literal

_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_UNITS = (*_MONTHS, "week", "day", *_SECONDS)
_PARTS = {unit: unit for unit in (*_UNITS, "dow", "isodow", "doy", "isoyear", "epoch")} | {
    "dayofweek": "dow",
    "dayofweekiso": "isodow",
    "dayofmonth": "day",
    "dayofyear": "doy",
    "weekofyear": "week",
}
_FORMATS = {
    "%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD", "%H": "HH24", "%I": "HH12", "%M": "MI",
    "%S": "SS", "%f": "US", "%p": "AM", "%j": "DDD", "%a": "Dy", "%A": "FMDay", "%b": "Mon",
    "%B": "FMMonth", "%G": "IYYY", "%V": "IW", "%u": "ID", "%-d": "FMDD", "%-m": "FMMM",
}  # fmt: skip
_FIELDS = {"%Y": 1900, "%m": 1, "%d": 1, "%H": 0, "%M": 0, "%S": 0}
_ROLLS_OVER = {"%H": 24, "%S": 60}


def _read_unit(node: exp.Expr, unit: exp.Expr | None, known: Container[str] = _UNITS) -> str:
    name = unit.name.lower().removesuffix("s") if isinstance(unit, exp.Var | exp.Literal) else ""
    if isinstance(unit, exp.WeekStart):
        name = "week"
    if name not in known:
        raise refusal(node, f"Use one of these units: {', '.join(_UNITS)}.")
    return name


def _to_timestamp(w: Writer, value: exp.Expr, node: exp.Expr) -> str:
    """Convert to a timestamp in the project's zone. PostgreSQL would make a date an instant."""
    if type_of(value) not in MOMENTS and not value.is_string:
        raise refusal(node, "Give it a date or a timestamp.")
    return w.to(value, "TIMESTAMP")


def _write_part(w: Writer, node: exp.Expr, part: str, value: exp.Expr) -> str:
    kind = type_of(value)
    if part == "epoch":
        return f"date_part('epoch', {w.sql(value)})"
    is_own = kind in ("TIME", "INTERVAL") and part in ("day", *_SECONDS)
    moment = w.sql(value) if is_own else _to_timestamp(w, value, node)
    return f"trunc(date_part('{part}', {moment}))"


def _write_extract(w: Writer, node: exp.Expr) -> str:
    unit, value = node.expressions or (node.this, node.expression)
    return _write_part(w, node, _PARTS[_read_unit(node, unit, _PARTS)], value)


def _write_date_trunc(w: Writer, node: exp.Expr) -> str:
    unit = _read_unit(node, node.args["unit"])
    if type_of(node) == INSTANT:
        return _start_of(unit, w.sql(node.this))
    return f"date_trunc('{unit}', {_to_timestamp(w, node.this, node)})"


def _start_of(unit: str, instant: str) -> str:
    if unit == "hour":  # of an hour that the clocks showed twice, DuckDB takes the second
        return f"cast(date_trunc('hour', cast({instant} as timestamp)) as timestamptz)"
    return f"date_trunc('{unit}', {instant})"


def _write_date_diff(w: Writer, node: exp.DateDiff) -> str:
    """Write `date_diff`, which counts the boundaries crossed, except for weeks."""
    unit, ends = _read_unit(node, node.args.get("unit")), (node.this, node.expression)
    is_instant = INSTANT in map(type_of, ends)
    if unit in ("day", "week"):
        days = " - ".join(w.to(end, "DATE") for end in ends)
        if is_instant:
            # DuckDB is a day short when it counts on from a day that the clocks began at 01:00.
            last, first = (f"cast(date_trunc('day', {w.to(e, INSTANT)}) as time)" for e in ends)
            days = f"{days} - cast({days} > 0 and {first} > {last} as integer)"
        return days if unit == "day" else f"({days}) / 7"

    def number(end: exp.Expr) -> str:
        if unit in _SECONDS:
            if is_instant:
                start = _start_of(unit, w.to(end, INSTANT))
            else:
                start = f"date_trunc('{unit}', {_to_timestamp(w, end, node)})"
            return f"extract(epoch from {start}) / {_SECONDS[unit]}"
        moment = _to_timestamp(w, end, node)
        months = f"extract(year from {moment}) * 12 + extract(month from {moment}) - 1"
        return f"floor(({months}) / {_MONTHS[unit]})"

    return f"trunc({' - '.join(map(number, ends))})"


def _write_date_sub(w: Writer, node: exp.Anonymous) -> str:
    unit, start, end = node.expressions
    is_instant = INSTANT in (type_of(start), type_of(end))
    lengths = _SECONDS if is_instant else _SECONDS | {"day": 86_400, "week": 604_800}
    if (name := _read_unit(node, unit)) not in lengths:
        raise refusal(node, "Use date_diff, or hours, minutes or seconds.")
    kind = INSTANT if is_instant else "TIMESTAMP"
    return f"div(extract(epoch from {w.to(end, kind)} - {w.to(start, kind)}), {lengths[name]})"


def write_difference(w: Writer, node: exp.Binary) -> str:
    """Subtract one date or time from another, in the finer of their types."""
    sides = (node.this, node.expression)
    kind = next(each for each in (INSTANT, "TIMESTAMP", "DATE") if each in map(type_of, sides))
    end, start = (w.to(side, kind) for side in sides)
    return _subtract_instants(end, start) if kind == INSTANT else f"{end} - {start}"


def _subtract_instants(end: str, start: str) -> str:
    """Count whole calendar days, whatever the clocks did, then the time left, as DuckDB does."""

    def forwards(late: str, early: str) -> str:
        on_the_clock = f"cast({late} as timestamp) - cast({early} as timestamp)"
        days = f"date_trunc('day', {on_the_clock})"
        return f"({days} + extract(epoch from {late} - ({early} + {days})) * interval '1 second')"

    return f"case when {end} < {start} then -{forwards(start, end)} else {forwards(end, start)} end"


def _write_interval(w: Writer, node: exp.Interval) -> str:
    if not node.args.get("unit"):
        return f"cast({w.sql(node.this)} as interval)"
    unit = _read_unit(node, node.args["unit"])
    one = "3 month" if unit == "quarter" else f"1 {unit}"
    if node.this.is_string:
        if not re.fullmatch(r"-?\d+", node.name):
            raise refusal(node, "Use a whole number of a smaller unit.")
        return f"({node.name} * interval '{one}')"
    count = w.to(node.this, "DOUBLE")
    return f"({count if unit == 'second' else f'trunc({count})'} * interval '{one}')"


def _write_strftime(w: Writer, node: exp.TimeToStr) -> str:
    written = []
    for token in re.findall(r"%-?.|[^%]+", require_constant(node.args["format"], node)):
        if token.startswith("%") and token not in _FORMATS:
            raise refusal(node, f"Its format may have {' '.join(_FORMATS)}.")
        written.append(_FORMATS.get(token) or '"' + re.sub(r'(["\\])', r"\\\1", token) + '"')
    pattern = literal('""'.join(written))
    return f"to_char({_to_timestamp(w, node.this, node)}, {pattern})"


def _write_strptime(w: Writer, node: exp.StrToTime) -> str:
    """Pick the fields out with a pattern, since to_timestamp() accepts nearly anything."""
    tokens = re.findall(r"%.|[^%]", require_constant(node.args["format"], node))
    fields = [token for token in tokens if token.startswith("%")]
    if set(fields) - set(_FIELDS) or node.args.get("safe"):
        raise refusal(node, f"Use strptime, with {' '.join(_FIELDS)}.")
    shapes = dict.fromkeys(_FIELDS, "([0-9]{1,2})") | {"%Y": "([0-9]{1,4})", " ": r"\s+"}
    shape = literal(rf"^\s*{''.join(shapes.get(t) or re.escape(t) for t in tokens)}\s*$")
    text = w.sql(node.this)

    def value(field: str) -> str:
        if field not in fields:
            return str(_FIELDS[field])
        found = f"cast((regexp_match({text}, {shape}))[{fields.index(field) + 1}] as integer)"
        return f"nullif({found}, {_ROLLS_OVER[field]})" if field in _ROLLS_OVER else found

    values = ", ".join(map(value, _FIELDS))
    wrong = fail_with("Could not parse by the format", text, "TIMESTAMP")
    return f"coalesce(make_timestamp({values}), {wrong})"


def _write_time_zone(w: Writer, node: exp.AtTimeZone) -> str:
    zone = require_constant(node.args["zone"], node)
    # PostgreSQL reads offsets with the opposite sign, and abbreviations as fixed offsets.
    if zone != "UTC" and "/" not in zone:
        raise refusal(node, "Name the zone, as in America/Sao_Paulo.")
    if type_of(node.this) not in ("TIMESTAMP", INSTANT):
        raise refusal(node, "Cast the value to timestamp first.")
    return f"({w.sql(node.this)} at time zone {literal(zone)})"


def _write_epoch(w: Writer, node: exp.UnixToTime) -> str:
    if not node.args.get("scale"):
        return f"to_timestamp({w.to(node.this, 'DOUBLE')})"
    per_second = 10 ** int(node.args["scale"].name)
    if type_of(node.this) in MOMENTS:
        return f"round(extract(epoch from {w.sql(node.this)}) * {per_second})"
    value = w.sql(node.this)
    rest = f"{value} % {per_second} * interval '{1_000_000 // per_second} microsecond'"
    return f"(timestamp 'epoch' + {value} / {per_second} * interval '1 second' + {rest})"


def _to_char(pattern: str) -> Correction:
    return lambda w, node: f"to_char({_to_timestamp(w, node.this, node)}, '{pattern}')"


CORRECTIONS: Corrections = {
    **dict.fromkeys(PART_OF, lambda w, n: _write_part(w, n, PART_OF[type(n)], n.this)),
    **dict.fromkeys((exp.Extract, "date_part", "datepart"), _write_extract),
    **dict.fromkeys((exp.DateTrunc, exp.TimestampTrunc), _write_date_trunc),
    exp.DateDiff: _write_date_diff,
    "date_sub": _write_date_sub,
    exp.Interval: _write_interval,
    exp.ToDays: "({this} * interval '1 day')",
    exp.TimeToStr: _write_strftime,
    exp.StrToTime: _write_strptime,
    exp.AtTimeZone: _write_time_zone,
    exp.UnixToTime: _write_epoch,
    exp.Dayname: _to_char("FMDay"),
    exp.Monthname: _to_char("FMMonth"),
    exp.LastDay: lambda w, node: (
        f"date_trunc('month', {_to_timestamp(w, node.this, node)}) + interval '1 month -1 day'"
    ),
    exp.DateFromParts: (
        "make_date(cast({year} as integer), cast({month} as integer), cast({day} as integer))"
    ),
    **dict.fromkeys((exp.CurrentTimestamp, "now"), "current_timestamp"),
}
