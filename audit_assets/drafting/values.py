"""Gives a column the type and the format that its values show. What they leave open is asked."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from duckdb import DuckDBPyConnection

from audit_assets.checks.history.columns import Hint
from audit_assets.drafting.draft import ColumnDraft
from audit_assets.ingest.values.cells import BadValueError, show, strip_cell
from audit_assets.ingest.values.columns import FALSE, TRUE, TYPED_NULLS
from audit_assets.ingest.values.dates import ORDERS, read_moment
from audit_assets.ingest.values.numbers import read_number
from audit_assets.project.model.tables import DataType
from audit_assets.sql.quoting import quote

_OF_EACH_SHAPE = 400
_MOST_VALUES = 8_000
_MOST_PLACEHOLDERS = 3
_MONEY = re.compile(
    r"(?:^|_)(freight|frete|shipping|discount|desconto|fee|taxa|tax|taxes|imposto|revenue|receita"
    r"|sales|profit|lucro|subtotal|balance|saldo|refund|reembolso|comissao|commission|vl|vlr)(?:_|$)"
)
_CODE = re.compile(
    r"(?:^|_)(postal|postcode|zip|cep|telefone|celular|number|numero)(?:_|$)|^order$"
)
_TIME = re.compile(r"(?:^|_)(date|data|dt|time|timestamp|ts|day|dia)(?:_|$)|_(at|on|em)$")
_NOT_KEPT = re.compile(r"0[0-9]+|\+[0-9 ]{8,}|[0-9]{16,}")
"""Digits that are no quantity: a leading zero, a telephone's plus, or too many of them."""
_EPOCHS = {10: "s", 13: "ms"}
_EXACT_PLACES = 6
_CHOICES = {"decimal": '"," or "."', "date_order": "dmy, mdy or ymd"}


def list_values(con: DuckDBPyConnection, rows: str, column: str) -> list[str]:
    """List some values of every shape. Values that differ only in their digits have one shape."""
    shape = "regexp_replace(v, '[0-9]', '9', 'g'), starts_with(v, '0'), contains(v, '00:00')"
    found = con.execute(
        f"select v from (select unnest(min_by(v, hash(v), {_OF_EACH_SHAPE})) as v, count(*) as n "
        f"from (select distinct trim({quote(column)}) as v from {rows}) where v <> '' "
        f"group by {shape}) order by n, v limit {_MOST_VALUES}"
    )
    return [text for (value,) in found.fetchall() if (text := strip_cell(value))]


def is_money(name: str) -> bool:
    return Hint.AMOUNT.is_in(name) or bool(_MONEY.search(name))


def is_identifier(name: str) -> bool:
    is_code = Hint.ID.is_in(name) or Hint.CODE.is_in(name) or Hint.LABEL.is_in(name)
    is_count = name.startswith(("number_of", "numero_de"))
    return is_code or bool(_CODE.search(name) and not is_count)


def infer_types(
    columns: Sequence[ColumnDraft],
    values: Mapping[str, Sequence[str]],
    given: Mapping[str, Any],
    *,
    has_typed_numbers: bool,
) -> None:
    """Type a file's columns. What one leaves open, the others settle if they all agree."""
    for column in columns:
        column.assumed = {key: given[key] for key in _CHOICES if key in given}
        infer_type(column, values[column.name], has_typed_numbers=has_typed_numbers)
    for key, choices in _CHOICES.items():
        settled = {column.format[key] for column in columns if key in column.format}
        for column in columns:
            if key in given or key not in column.assumed:
                continue
            if len(settled) == 1:
                column.questions, column.assumed = [], {key: min(settled)}
                infer_type(column, values[column.name], has_typed_numbers=has_typed_numbers)
                column.format, column.assumed = column.format | column.assumed, {}
            else:
                column.questions.append(
                    "Its values can be read in more than one way, so this file is refused until "
                    f"you set format.{key} to {choices}. Which is it?"
                )


def infer_type(column: ColumnDraft, values: Sequence[str], *, has_typed_numbers: bool) -> None:
    """`has_typed_numbers` is for a format that writes its own numbers, with a point."""
    filled = [value for value in values if value.lower() not in TYPED_NULLS]
    if not filled:
        column.questions.append("It has no values here. What is its type?")
        return
    if _is_boolean(filled):
        column.type = DataType("boolean")
        return
    if _infer_epoch(column, filled):
        return
    may_be_digits = bool(_TIME.search(column.name))
    moments = {v: found for v in filled if (found := _read_days(v, may_be_digits))}
    numbers = {v: found for v in filled if (found := read_number(v)[0])}
    typed = moments if len(moments) >= len(numbers) or (may_be_digits and moments) else numbers
    if typed is numbers and (is_identifier(column.name) or any(map(_NOT_KEPT.fullmatch, typed))):
        return
    odd = [value for value in filled if value not in typed]
    if len(odd) >= len(typed):
        return
    if len(odd) > _MOST_PLACEHOLDERS or any(re.search("[1-9]", value) for value in odd):
        kind = "dates" if typed is moments else "numbers"
        column.keep_as_text(f"Most values are {kind}, and {show(odd[0])} is not. Is it text?")
        return
    if odd:
        column.format["null_values"] = tuple(sorted(set(values) - set(typed)))
        column.questions.append(f"Is it right to take {', '.join(map(show, odd))} for null?")
    if typed is moments:
        _infer_time(column, moments)
    else:
        _infer_number(column, numbers, has_typed_numbers)


def _is_boolean(values: Sequence[str]) -> bool:
    """One letter alone, or a digit, may as well be a code."""
    words = {value.lower() for value in values} - {"0", "1", "0.0", "1.0"}
    has_both = bool(words.intersection(TRUE) and words.intersection(FALSE))
    is_plain = has_both or words <= {"true", "false"}
    return bool(words) and is_plain and len(values) <= 6 and words <= {*TRUE, *FALSE}


def _infer_epoch(column: ColumnDraft, values: Sequence[str]) -> bool:
    lengths = {len(value) if re.fullmatch(r"[12][0-9]+", value) else 0 for value in values}
    unit = _EPOCHS.get(lengths.pop()) if len(lengths) == 1 else None
    is_time = _TIME.search(column.name) or Hint.HAPPENED.is_in(column.name)
    if not unit or not is_time or is_identifier(column.name):
        return False
    column.type, column.format["epoch"] = DataType("timestamp"), unit
    column.questions.append(f"Does it count {unit} since 1970?")
    return True


def _read_days(text: str, may_be_digits: bool) -> Mapping[str, object]:
    """Give the day under each order. A number or a code such as 1.2.10 is one only if so named."""
    if not may_be_digits and re.fullmatch(r"[0-9]+|[0-9]{1,2}(\.[0-9]{1,2}){2}", text):
        return {}
    with suppress(BadValueError, ValueError, OverflowError):
        days = read_moment(text, truncates=True).days
        return {order: day for order, day in days.items() if order in ORDERS}
    return {}


def _settle(
    column: ColumnDraft,
    key: str,
    options: Sequence[str],
    readings: Mapping[str, Mapping[str, object]],
) -> str | None:
    """Give a convention under which every value is read, and note it if it matters."""
    options = [column.assumed[key]] if key in column.assumed else options
    possible = [one for one in options if all(one in found for found in readings.values())]
    if not possible:
        column.keep_as_text("Its values are not all written the same way. Is it text?")
        return None
    if any(len({found[one] for one in possible}) > 1 for found in readings.values()):
        column.assumed[key] = possible[0]
    elif len(possible) == 1 and key not in column.assumed:
        column.format[key] = possible[0]
    return possible[0]


def _infer_time(column: ColumnDraft, days: Mapping[str, Mapping[str, object]]) -> None:
    if _settle(column, "date_order", ORDERS, days) is None:
        return
    has_clock = any(":" in text or read_moment(text, truncates=True)[1] for text in days)
    column.type = DataType("timestamp" if has_clock else "date")
    if any(re.search(r":\d\d[.,]\d{6}0*[1-9]", text) for text in days):
        column.format["truncate_fractions"] = True
        column.questions.append("Its times are finer than a microsecond. May the rest be dropped?")


def _infer_number(
    column: ColumnDraft, numbers: Mapping[str, Mapping[str, Decimal]], has_typed_numbers: bool
) -> None:
    is_own = has_typed_numbers and all("." in found for found in numbers.values())
    if (mark := "." if is_own else _settle(column, "decimal", ".,", numbers)) is None:
        return
    read = [found[mark] for found in numbers.values()]
    places = max(-min(int(number.as_tuple().exponent), 0) for number in read)
    digits = max(number.adjusted() + 1 for number in read)
    has_currency = any(read_number(text)[1] for text in numbers)
    is_in_cents = places == 2 and all(number.as_tuple().exponent == -2 for number in read)
    if (is_money(column.name) or has_currency or is_in_cents) and digits + places <= 38:
        places = max(places, 2)
        column.type = DataType("decimal", 18 if digits + places <= 15 else 38, places)
        if places > _EXACT_PLACES:
            column.questions.append(f"It has up to {places} decimal places. Is it money?")
    elif places or digits > 18 or any("e" in text.lower() for text in numbers):
        column.type = DataType("double")
    else:
        column.type = DataType("integer")
