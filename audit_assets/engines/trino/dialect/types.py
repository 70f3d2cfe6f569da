"""DuckDB's types on Trino, and conversions between them that give DuckDB's results.

Trino keeps a zone in each instant and cuts days by that zone, not by the session's. So every
instant is held in UTC, and is moved to the session's zone wherever a wall clock is needed.
"""

import re
from collections.abc import Callable

from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL
from audit_assets.engines.translation.typed import FLOATS, INSTANT, INTEGERS, MOMENTS, is_number

SESSION_ZONE = "current_timezone()"

_HELD_AS = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "UTINYINT", "USMALLINT", NULL), "INTEGER"),
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
    "HUGEINT": "DECIMAL(38,0)",
    "UHUGEINT": "DECIMAL(38,0)",
}
_SPELLINGS = {
    **{kind: kind.lower() for kind in ("BOOLEAN", "INTEGER", "BIGINT", "DOUBLE", "DATE", "UUID")},
    "VARCHAR": "varchar",
    "FLOAT": "real",
    "BLOB": "varbinary",
    "TIME": "time(6)",
    "TIMESTAMP": "timestamp(6)",
    INSTANT: "timestamp(6) with time zone",
}
_LONGEST_REPEATED = 120
_PLAIN_MOMENT = re.compile(r"'\d{4}-\d\d-\d\d( (?!24)\d\d:\d\d:\d\d(\.\d{1,6})?([+-]\d\d:\d\d)?)?'")
_DAYS_END = r"' 24(?=:00(:00(\.0*)?)?(?![\d:.]))'"
_ZONE_SUFFIX = r"(?<=\d\d:\d\d|\d:\d\d)((?::\d\d)?(?:\.\d*)?) *([+-]\d.*|[A-Za-z].*)$"
_ABBREVIATED_ZONE = r":[\d.]+ (?!UTC|GMT)[A-Z]{3}$"


def stored_as(kind: str) -> str:
    if kind.startswith("ENUM("):
        return "VARCHAR"
    return "TIMESTAMP" if kind.startswith("TIMESTAMP_") else "INTEGER" if kind == NULL else kind


def held_as(kind: str) -> str:
    """The type, among those that Iceberg has, that holds a column of this one."""
    if kind.endswith("[]"):
        return f"{held_as(kind[:-2])}[]"
    return _HELD_AS.get(kind, kind)


def spelling(kind: str) -> str:
    held = held_as(kind)
    if held.endswith("[]"):
        return f"array({spelling(held[:-2])})"
    if held.startswith("DECIMAL"):
        return held.lower()
    if held == "INTERVAL":
        raise refusal(
            "an interval as a value",
            "Add it to a date, or count with date_diff() or epoch(later) - epoch(earlier).",
        )
    if held not in _SPELLINGS:
        raise refusal(f"the type {kind}", "Cast it to VARCHAR, or keep its parts in columns.")
    return _SPELLINGS[held]


def scale_of(kind: str) -> int:
    return int(kind.rstrip(")").partition(",")[2] or 0)


def bind_once(value: str, body: Callable[[str], str]) -> str:
    """Apply `body` to a value, naming a long one once, since nested copies would multiply."""
    if len(value) <= _LONGEST_REPEATED:
        return body(value)
    return f"transform(array[{value}], _value -> {body('_value')})[1]"


def wall_clock(instant: str, zone: str = SESSION_ZONE) -> str:
    return f"cast(at_timezone({instant}, {zone}) as timestamp(6))"


def instant_of(clock: str, zone: str = SESSION_ZONE) -> str:
    """Convert a wall clock. Of a repeated hour, take the second as DuckDB does, not the first."""

    def second_if_repeated(first: str) -> str:
        later = f"date_add('hour', 1, {first})"
        return f"if({wall_clock(later, zone)} = {wall_clock(first, zone)}, {later}, {first})"

    return bind_once(f"at_timezone(with_timezone({clock}, {zone}), 'UTC')", second_if_repeated)


def convert(text: str, has: str, wanted: str) -> str:
    if has == wanted:
        return text
    if wanted in ("TINYINT", "SMALLINT"):  # Iceberg lacks these, but Trino can check their range
        return f"cast(cast({convert(text, has, 'INTEGER')} as {wanted.lower()}) as integer)"
    plain = f"cast({text} as {spelling(wanted)})"
    if has == NULL:
        return f"at_timezone({plain}, 'UTC')" if wanted == INSTANT else plain
    if wanted == "VARCHAR":
        return _as_text(text, has)
    if has == "VARCHAR":
        return _from_text(text, wanted)
    if has == INSTANT and wanted in MOMENTS:
        return f"cast({wall_clock(text)} as {spelling(wanted)})"
    if has in MOMENTS and wanted == INSTANT:
        return instant_of(convert(text, has, "TIMESTAMP"))
    if has in FLOATS and wanted in INTEGERS:
        to_even = bind_once(
            text, lambda x: f"if(abs({x} % 1) = 5e-1, 2 * round({x} / 2), round({x}))"
        )
        return f"cast({to_even} as {spelling(wanted)})"
    if has in FLOATS and wanted.startswith("DECIMAL"):
        return f"cast(round({text}, {scale_of(wanted)}) as {spelling(wanted)})"
    if has.endswith("[]") and wanted.endswith("[]"):
        return f"transform({text}, _item -> {convert('_item', has[:-2], wanted[:-2])})"
    if (has, wanted) == ("TIMESTAMP", "TIME"):  # Trino's own cast loses a second before 1970
        return f"cast(split_part(cast({text} as varchar), ' ', 2) as time(6))"
    if {has, wanted} <= MOMENTS:
        return plain
    if all(kind == "BOOLEAN" or is_number(kind) for kind in (has, wanted)):
        return plain
    raise refusal(f"a cast from {has} to {wanted}")


def _as_text(text: str, has: str) -> str:
    plain = f"cast({text} as varchar)"
    if has in FLOATS:
        return f"transform(array[{text}], _value -> {_float_as_text('_value')})[1]"
    if has in ("TIMESTAMP", "TIME"):
        return rf"regexp_replace(cast(cast({text} as {spelling(has)}) as varchar), '\.?0*$')"
    if has == INSTANT:

        def with_offset(instant: str) -> str:
            offset = f"format_datetime(at_timezone({instant}, {SESSION_ZONE}), 'ZZ')"
            clock = _as_text(wall_clock(instant), "TIMESTAMP")
            return f"concat({clock}, regexp_replace({offset}, ':00$'))"

        return bind_once(text, with_offset)
    if has.startswith("DECIMAL") and has == f"DECIMAL({scale_of(has)},{scale_of(has)})":
        return f"replace({plain}, '0.', '.')"
    if is_number(has) or has in ("BOOLEAN", "DATE", "UUID"):
        return plain
    raise refusal(f"a cast from {has} to VARCHAR")


def _float_as_text(x: str) -> str:
    """Trino writes every float with an exponent: 1.5E0."""
    digits = rf"regexp_replace(cast(cast({x} as decimal(38, 20)) as varchar), '(?<=\d)0+$')"
    signed = rf"regexp_replace(lower(format('%s', {x})), 'e(?=\d)', 'e+')"
    scientific = rf"regexp_replace(regexp_replace({signed}, '\.0(?=e)|inity'), '-(?=\d$)', '-0')"
    is_plain = f"abs({x}) >= 1e-4 and abs({x}) < 1e16"
    return f"if({is_plain}, {digits}, if({x} = 0, {signed}, if({x} is not null, {scientific})))"


def _from_text(text: str, wanted: str) -> str:
    if wanted in MOMENTS:
        return _moment_from_text(text, wanted)
    if wanted == "BOOLEAN":
        spelled = f"regexp_replace(regexp_replace(lower({text}), '^y(es)?$', 't'), '^no?$', 'f')"
        return f"cast({spelled} as boolean)"
    if wanted in ("TIME", "UUID"):
        return f"cast(trim({text}) as {spelling(wanted)})"
    if not is_number(wanted):
        raise refusal(f"a cast from VARCHAR to {wanted}")
    # Java reads the digits and spaces of every script.
    plain = rf"regexp_replace({text}, '[^\t-~]', '?')"
    digits = rf"regexp_replace(lower(trim({plain})), '(?<=\d)_(?=\d)')"
    if wanted in FLOATS:
        # Java would take the d of 1d and the f of 1f for the number's type, and reads 0x1p3.
        checked = rf"regexp_replace({digits}, '(?<=[\d.])[df]$|x', '?')"
        named = f"replace(regexp_replace({checked}, 'inf(inity)?', 'Infinity'), 'nan', 'NaN')"
        return f"cast({named} as {spelling(wanted)})"
    if wanted not in INTEGERS:
        return f"cast({digits} as {spelling(wanted)})"

    def whole(x: str) -> str:
        based = "when starts_with({0}, '0{1}') then from_base(substr({0}, 3), {2})"
        bases = f"{based.format(x, 'x', 16)} {based.format(x, 'b', 2)}"
        return f"case {bases} else cast({x} as decimal(38, 0)) end"

    return f"cast({bind_once(digits, whole)} as {spelling(wanted)})"


def _moment_from_text(text: str, wanted: str) -> str:
    zoned = f"at_timezone(cast({{}} as {spelling(INSTANT)}), 'UTC')".format
    if (constant := _PLAIN_MOMENT.fullmatch(text)) and not constant[3]:
        if wanted == "DATE":
            return f"cast({text[:11]}' as date)"
        return convert(f"cast({text} as timestamp(6))", "TIMESTAMP", wanted)
    if constant and wanted == INSTANT:
        return zoned(text)
    day = r"'^(\d+)([-/ ])(\d\d?)\2(\d\d?)(?:T(?=.)| +|$)', '000$1-$3-$4 '"
    surplus = r"'^0+(?=\d{4}-)|(?<=\.\d{6})\d+'"
    tidy = f"trim(regexp_replace(regexp_replace(trim({text}), {day}), {surplus}))"

    def read(x: str, parse: Callable[[str], str]) -> str:
        """Trino has no 24:00."""
        moment = parse(f"regexp_replace({x}, {_DAYS_END}, ' 00')")
        days = f"if(regexp_like({x}, {_DAYS_END}), 1, 0)"
        return moment if wanted == "DATE" else f"date_add('day', {days}, {moment})"

    def clock(x: str) -> str:
        return f"cast(regexp_replace({x}, '{_ZONE_SUFFIX}', '$1') as timestamp(6))"

    def converted(x: str) -> str:
        local = convert(read(x, clock), "TIMESTAMP", wanted)
        has_zone = f"regexp_like({x}, '{_ZONE_SUFFIX}')"
        if wanted != INSTANT:
            return local
        unknown = f"fail('Only DuckDB reads this zone: ' || {x})"
        return (
            f"case when regexp_like({x}, '{_ABBREVIATED_ZONE}') then {unknown} "
            f"when {has_zone} then {read(x, zoned)} else {local} end"
        )

    return bind_once(tidy, converted)
