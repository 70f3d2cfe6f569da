"""Builds the SQL that types a column's usual values in DuckDB.

An expression gives what `ColumnReader.read` would give, or declines. Declined rows go to
`ColumnReader`, so declining is always safe and only costs time.
"""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass

from audit_assets.ingest.values import columns, epochs
from audit_assets.ingest.values.cells import BLANKS
from audit_assets.ingest.values.zones import utc_micros_sql
from audit_assets.project.model.tables import DataType
from audit_assets.sql.quoting import literal, literals

RARE = "\t\xa0\u200b\ufeff+#="
"""Looking for these in every cell is wasted on files that hold none."""
ANYTHING = frozenset(BLANKS + RARE)

_ISO_DAY = r"[12]\d{3}-\d\d-\d\d"
_ISO_TIME = r"[ T](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,6}0*)?)?"
_ISO_OFFSET = r"(?:Z|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)"
_YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)\b(.*)")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


@dataclass(frozen=True)
class ColumnSql:
    """Builds the SQL for one column's expected spelling. Equal ones can share a statement."""

    type: DataType
    zone: str | None
    """None declines every time that has no offset."""
    null_values: tuple[str, ...] | None
    epoch: str | None = None
    truncates: bool = False
    mark: str | None = None
    """The decimal mark, once it is settled."""
    currency: str | None = None
    day_format: str | None = None
    """None for ISO."""
    time_format: str = " %H:%M:%S"
    keeps_text: bool = False

    @classmethod
    def for_column(cls, column: columns.ColumnReader) -> "ColumnSql":
        basics = (column.type, column.zone, column.null_values, column.epoch, column.truncates)
        if column.keeps_text:
            return cls(*basics, keeps_text=True)
        if column.is_numeric:
            return cls(*basics, mark=column.convention, currency=column.currency)
        example = column.example or ""
        written = _YEAR_LAST.match(example)
        if written and column.convention in ("dmy", "mdy"):
            separator, year, clock = written.groups()
            fields = ["%d", "%m"] if column.convention == "dmy" else ["%m", "%d"]
            return cls(
                *basics,
                day_format=separator.join([*fields, "%Y" if len(year) == 4 else "%y"]),
                time_format=_CLOCKS[min(clock.count(":"), 2)],
            )
        return cls(*basics, time_format="T%H:%M:%S") if example[10:11] == "T" else cls(*basics)

    def parsed(self, cell: str, present: Set[str]) -> str:
        """Return SQL that parses a text cell, and gives null if the cell is null or declined."""
        if self.keeps_text:
            return _unless_in(cell, self.null_values) if self.null_values else cell
        if self.type.name == "text":
            nulls = columns.TEXT_NULLS if self.null_values is None else self.null_values
            longest = max(len(null.encode()) for null in ("", *nulls))
            return (
                f"case when strlen({cell}) <= {longest} or {_may_be_padded(cell, present)}"
                f" then {_unless_in(trim_sql(cell, present), ('', *nulls))} else {cell} end"
            )
        cell = _unless_in(cell, self.null_values) if self.null_values else cell
        if self.type.name == "boolean":
            return (
                f"case when {is_among(f'lower({cell})', columns.TRUE)} then true"
                f" when {is_among(f'lower({cell})', columns.FALSE)} then false end"
            )
        if self.type.name in columns.TEMPORAL:
            return self._local_time(self._truncate(cell))
        return self._number(cell)

    def value(self, cell: str, parsed: str) -> str:
        """Return SQL that converts the parsed value to the column's type."""
        if self.type.name not in columns.TEMPORAL:
            return parsed
        # strptime takes a year of fewer digits at its word.
        sane = f"{parsed} between timestamp '1000-01-01' and timestamp '9999-01-01'"
        if self.type.name == "date":
            is_midnight = f"epoch_us({parsed}) % 86400000000 = 0"
            return f"case when {sane} and {is_midnight} then cast({parsed} as date) end"
        cell = _unless_in(cell, self.null_values) if self.null_values else cell
        cell, cases = self._truncate(cell), []
        if self.zone:
            cases.append(f"when {sane} then make_timestamptz({utc_micros_sql(parsed, self.zone)})")
        if self.epoch:
            digits = epochs.DIGITS[self.epoch]
            is_count = _matches(cell, rf"[1-9]\d{{{8 + digits},{9 + digits}}}")
            micros = f"try_cast({cell} as bigint) * {10 ** (6 - digits)}"
            cases.append(f"when {is_count} then make_timestamptz({micros})")
        return (
            f"case {' '.join(cases)} when {_matches(cell, _ISO_DAY + _ISO_TIME + _ISO_OFFSET)}"
            f" then try_cast({cell} as timestamptz) end"
        )

    def is_accepted(self, cell: str, value: str, present: Set[str]) -> str:
        if self.type.name == "text":
            suspect = "" if self.keeps_text else "+#="
            signs = [f"contains({value}, '{sign}')" for sign in suspect if sign in present]
            maybe = " or ".join(signs) or "false"
            odd = _matches(value, f"{columns.DAMAGED_TEXT}|{columns.GUARDED}")
            has_nul = f"contains({value}, chr(0))" if "\0" in present else "false"
            return f"case when {has_nul} then false when {maybe} then not {odd} else true end"
        if self.null_values is None:
            is_null = is_among(f"lower({cell})", columns.TYPED_NULLS)
        else:
            is_null = is_among(cell, ("", *self.null_values))
        return f"case when {value} is not null or {cell} is null then true else {is_null} end"

    def _number(self, cell: str) -> str:
        mark, scale = self.mark or ".", self.type.scale
        if self.type.name == "double":
            digits = r"\d{1,30}(?:[eE][-+]?\d\d?)?" if self.mark else r"(?:\d\d?|\d{4,30})"
        elif self.mark:
            digits = rf"\d{{1,{scale}}}0*" if scale else "0+"
        else:  # Three digits after an unsettled mark might be thousands.
            digits = rf"\d{{1,{min(scale, 2)}}}" if scale else "00?"
        fraction = f"(?:[{mark}]{digits})?"
        pointed = cell if mark == "." else f"replace({cell}, ',', '.')"
        plain = _matches(cell, r"-?\d{1,38}" + fraction)
        cases = f"when {plain} then try_cast({pointed} as {self.type.sql})"
        if self.mark and self.type.name != "double":
            group = "," if mark == "." else "."
            currency = f"(?:{re.escape(self.currency)}[ \xa0]?)?" if self.currency else ""
            amount = rf"(?:\d{{1,38}}|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+){fraction}"
            formatted = rf"(?:-?{currency}|{currency}-){amount}|\({currency}{amount}\)"
            bare = cell
            for old in (group, *([self.currency, " ", "\xa0"] if self.currency else [])):
                bare = f"replace({bare}, {literal(old)}, '')"
            bare = bare if mark == "." else f"replace({bare}, ',', '.')"
            signed = f"if(prefix({cell}, '('), '-' || trim({bare}, '()'), {bare})"
            cases += f" when {_matches(cell, formatted)} then try_cast({signed} as {self.type.sql})"
        return f"case {cases} end"

    def _truncate(self, cell: str) -> str:
        pattern = literal(r"(:\d\d\.\d{6})\d{1,9}($|[-+Z])")
        return f"regexp_replace({cell}, {pattern}, '\\1\\2')" if self.truncates else cell

    def _local_time(self, cell: str) -> str:
        day = self.day_format or "%Y-%m-%d"
        usual = day if self.type.name == "date" else day + self.time_format
        # Every field but %Y is as wide as its code, so the length shows that none is cut short.
        length = len(usual) + 2 * ("%Y" in usual)
        cases = f"when strlen({cell}) = {length} then try_strptime({cell}, {literal(usual)})"
        if self.day_format:
            pattern = re.sub("%[dm]", r"\\d\\d?", day.replace(".", "[.]"))
            pattern = pattern.replace("%Y", r"\d{4}").replace("%y", r"\d\d")
            pattern += r"(?: \d\d?:\d\d(?::\d\d)?(?: [AP]M)?)?"
            formats = literals(day + clock for clock in _CLOCKS)
            cases += f" when {_matches(cell, pattern)} then try_strptime({cell}, [{formats}])"
        iso = _matches(cell, f"{_ISO_DAY}(?:{_ISO_TIME})?")
        return f"case {cases} when {iso} then try_cast({cell} as timestamp) end"


def trim_sql(cell: str, present: Set[str]) -> str:
    """Return SQL that trims a cell only if it may be padded, since `trim` is slow."""
    padded = _may_be_padded(cell, present)
    return f"case when {padded} then trim({cell}, {literal(BLANKS)}) else {cell} end"


def is_among(cell: str, spellings: Iterable[str]) -> str:
    """Return SQL for membership. `in` and `list_contains` become joins, which stop streaming."""
    return f"list_position([{literals(spellings)}], {cell}) is not null"


def _may_be_padded(cell: str, present: Set[str]) -> str:
    ends = " or ".join(f"suffix({cell}, {literal(blank)})" for blank in BLANKS if blank in present)
    return f"{cell} < '!' or {cell} > '~' or {ends}"


def _unless_in(cell: str, spellings: Iterable[str]) -> str:
    return f"case when {is_among(cell, spellings)} then null else {cell} end"


def _matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {literal(pattern)})"
