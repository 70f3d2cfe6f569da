"""DuckDB's types in PostgreSQL, and conversions that give what DuckDB's give."""

import re

from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL
from audit_assets.engines.translation.typed import FLOATS, INSTANT, INTEGERS, MOMENTS, is_number

SPELLINGS = {
    "BOOLEAN": "boolean",
    "SMALLINT": "smallint",
    "INTEGER": "integer",
    "BIGINT": "bigint",
    "HUGEINT": "numeric(39,0)",
    "FLOAT": "real",
    "DOUBLE": "double precision",
    "VARCHAR": "text",
    "DATE": "date",
    "TIME": "time without time zone",
    "TIMESTAMP": "timestamp without time zone",
    INSTANT: "timestamp with time zone",
    "INTERVAL": "interval",
    "UUID": "uuid",
}
"""As PostgreSQL's catalog spells them, so that they can be read back."""
_KINDS = {spelling: kind for kind, spelling in SPELLINGS.items()}
_NEAREST = {
    NULL: "INTEGER",
    "TINYINT": "SMALLINT",
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INTEGER",
    "UINTEGER": "BIGINT",
    "UBIGINT": "HUGEINT",
    "UHUGEINT": "HUGEINT",
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP"),
}
_BITS = {"SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}

_DIGITS = "[0-9]+(_[0-9]+)*"
_NUMBER = rf"^\s*[+-]?({_DIGITS}(\.({_DIGITS})?)?|\.{_DIGITS})([eE][+-]?[0-9]{{1,4}})?\s*$"
_MONTH_AND_DAY = "[-/ ](0?[1-9]|1[0-2])[-/ ](0?[1-9]|[12][0-9]|3[01])"
_DAY = f"([0-9]{{4}}){_MONTH_AND_DAY}"
_CLOCK = r"([01]?[0-9]|2[0-3]):[0-5]?[0-9](:[0-5]?[0-9](\.[0-9]*)?)?"
_MOMENT = rf"^\s*{_DAY}([ T]{_CLOCK}(Z| UTC|[+-](0[0-9]|1[0-5])(:?[0-5][0-9])?)?)?\s*$"
_ANY_DAY = "-?[0-9]+" + _MONTH_AND_DAY.replace("/", r"/\\")
_MAY_BE_A_MOMENT = rf"^\s*(-?inf|epoch|{_ANY_DAY}(\s*$|[ T]+[0-9]+:| \(BC))"
_PLAIN_LITERAL = re.compile(
    r"""\('(\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?([+-]\d\d:\d\d)?)?)' collate "C"\)"""
)


def stored_as(kind: str) -> str:
    return "VARCHAR" if kind.startswith("ENUM") else _NEAREST.get(kind, kind)


def spelling(kind: str) -> str:
    if re.fullmatch(r"DECIMAL\(\d+,\d+\)", kind):
        return kind.replace("DECIMAL", "numeric")
    if stored_as(kind) not in SPELLINGS:
        raise refusal(kind, "Keep to text, numbers, booleans, dates and times.")
    return SPELLINGS[stored_as(kind)]


def kind_of(spelled: str) -> str | None:
    """DuckDB's name for a type in PostgreSQL's catalog, if it has the same values."""
    decimal = re.fullmatch(r"numeric\((\d+),(\d+)\)", spelled)
    if decimal and int(decimal[2]) <= int(decimal[1]) <= 38:
        return spelled.replace("numeric", "DECIMAL")
    return _KINDS.get(re.sub(r"\(\d\)", "", spelled))


def in_byte_order(text: str) -> str:
    """Collate text by its bytes, as DuckDB does, whatever the server's language."""
    return f'({text} collate "C")'


def round_half_away(double: str) -> str:
    """Round a half away from zero, where PostgreSQL would round a double's half to even."""
    return f"trunc({double} + sign({double}) * cast(0.49999999999999994 as double precision))"


def fail_with(message: str, value: str, kind: str) -> str:
    """Return an expression that stops the query: a cast that must fail, as SQL has no `raise`.

    `concat` keeps the planner from evaluating it early when the value is a constant.
    """
    wrong = f"cast(concat('{message}: ') || {value} as integer)"
    return f"cast(cast({wrong} as text) as {spelling(kind)})"


def convert(text: str, has: str, wanted: str) -> str:
    target = spelling(wanted)
    if wanted == "VARCHAR":
        return in_byte_order(_as_text(text, has))
    if has == "VARCHAR":
        if wanted in MOMENTS and (plain := _PLAIN_LITERAL.fullmatch(text)):
            return f"cast('{plain[1]}' as {target})"
        if wanted in ("UUID", "INTERVAL", "TIME"):
            return f"cast({_cut_to_micros(text)} as {target})"
        wrong = fail_with(f"Could not convert to {wanted}", text, wanted)
        return f"coalesce({_from_text(text, wanted)}, {wrong})"
    if has == "BOOLEAN":
        return f"cast(cast({text} as integer) as {target})"
    if wanted == "BOOLEAN" and has != NULL:
        return f"({text} <> 0)"
    if has in FLOATS and wanted not in FLOATS:
        unfit = fail_with(f"Could not convert to {wanted}", text, wanted)
        return f"coalesce(cast(nullif({_to_exact(text, wanted)}, 'NaN') as {target}), {unfit})"
    return f"cast({text} as {target})"


def try_convert(text: str, has: str, wanted: str) -> str:
    """Write `try_cast`, which gives null where the conversion would fail."""
    if has in (wanted, NULL) or wanted == "VARCHAR":
        return convert(text, has, wanted) if has != wanted else text
    if has == "VARCHAR":
        return _from_text(text, wanted)
    if {has, wanted} <= MOMENTS:
        return convert(text, has, wanted)
    if all(is_number(kind) or kind == "BOOLEAN" for kind in (has, wanted)):
        if "BOOLEAN" in (has, wanted) or wanted == "DOUBLE":
            return convert(text, has, wanted)
        return _cast_if_fits(_to_exact(text, wanted) if has in FLOATS else text, wanted)
    if all(is_number(kind) or kind in (*MOMENTS, "BOOLEAN") for kind in (has, wanted)):
        return f"cast(null as {spelling(wanted)})"
    raise refusal(f"try_cast from {has} to {wanted}")


def digits_of(kind: str) -> tuple[int, int]:
    precision, scale = re.findall(r"\d+", kind)
    return int(precision), int(scale)


def _to_exact(double: str, wanted: str) -> str:
    """Round a double to a numeric by way of text, since the direct cast keeps 15 digits."""
    double = f"cast({double} as double precision)"
    if wanted in INTEGERS:
        return f"cast(cast(round({double}) as text) as numeric)"
    scale = digits_of(wanted)[1]
    units = round_half_away(f"({double} * 1e{scale})")
    return f"(cast(cast({units} as text) as numeric) * 1e-{scale})"


def _cast_if_fits(number: str, wanted: str) -> str:
    if wanted in _BITS:
        limit = 2 ** (_BITS[wanted] - 1)
        fits = f"round(cast({number} as numeric)) between -{limit} and {limit - 1}"
    elif wanted.startswith("DECIMAL"):
        precision, scale = digits_of(wanted)
        fits = f"abs(round(cast({number} as numeric), {scale})) < 1e{precision - scale}"
    else:
        raise refusal(f"converting to {wanted} with a check", "Use bigint, decimal or double.")
    return f"case when {fits} then cast({number} as {spelling(wanted)}) end"


def _cut_to_micros(text: str) -> str:
    """Cut off what is finer than a microsecond, as DuckDB does. PostgreSQL would round."""
    return rf"regexp_replace({text}, '(:[0-9]+\.[0-9]{{6}})[0-9]+', '\1')"


def _from_text(text: str, wanted: str) -> str:
    """Convert text, to null if DuckDB rejects it. Rare forms that only DuckDB reads fail."""
    target, unknown = spelling(wanted), fail_with("Only DuckDB reads this form", text, wanted)
    text = f"(concat('') || {text})"  # or the planner would try every branch on a constant
    if wanted == "BOOLEAN":
        return (
            f"case when lower({text}) in ('t', 'true', 'y', 'yes', '1') then true "
            f"when lower({text}) in ('f', 'false', 'n', 'no', '0') then false end"
        )
    if wanted in MOMENTS:
        part = f"cast((regexp_match({text}, '{_DAY}'))[%d] as integer)"
        exists = f"extract(day from make_date({part % 1}, {part % 2}, 1) + ({part % 3} - 1))"
        cut = _cut_to_micros(text)
        return (
            f"case when {text} ~ '{_MOMENT}' and {text} !~ '^\\s*0000' then "
            f"case when {exists} = {part % 3} then cast({cut} as {target}) end "
            f"when {text} ~* '{_MAY_BE_A_MOMENT}' then {unknown} end"
        )
    if not is_number(wanted):
        raise refusal(f"try_cast from VARCHAR to {wanted}")
    number = f"cast(replace({text}, '_', '') as numeric)"
    is_exact = wanted in _BITS or wanted.startswith("DECIMAL")
    value = _cast_if_fits(number, wanted) if is_exact else f"cast({number} as {target})"
    if wanted == "DOUBLE":
        endless = f"sign({number}) * cast('Infinity' as {target})"
        value = f"case when abs({number}) > 1.7976931348623157e308 then {endless} else {value} end"
    odd = ""
    if wanted in FLOATS:
        odd = rf"when {text} ~* '^\s*[+-]?(inf|infinity|nan)\s*$' then cast({text} as {target}) "
        odd += rf"when {text} ~* '^\s*[+-]?[0-9._]+e[+-]?[0-9]{{5,}}\s*$' then {unknown}"
    elif wanted in INTEGERS:
        odd = rf"when {text} ~* '^\s*0(x[0-9a-f_]+|b[01_]+)$' then {unknown}"
    return f"case when {text} ~ '{_NUMBER}' then {value} {odd} end"


def _as_text(text: str, has: str) -> str:
    plain = f"cast({text} as text)"
    if has in FLOATS:
        digits = (
            f"case when abs({text}) between 1 and 9999999999999998 "
            f"then cast(cast({plain} as numeric) as text) "
            f"else replace(lower({plain}), 'inity', '') end"
        )
        return rf"regexp_replace({digits}, '^(-?[0-9]+)$', '\1.0')"
    if has.startswith("DECIMAL") and len(set(digits_of(has))) == 1:  # no room for a leading zero
        return f"replace({plain}, '0.', '.')"
    if has == "INTERVAL":
        months = f"replace(replace({plain}, 'mon', 'month'), '+', '')"
        return rf"regexp_replace({months}, '(-1 [a-z]+)s', '\1', 'g')"
    return plain
