"""Parses numbers as people write them, and checks that they fit their type."""

import math
import re
from decimal import Context, Decimal

from audit_assets.ingest.values.cells import BadValueError
from audit_assets.project.model.tables import DataType

_CURRENCY = r"(?:R|US|U|A|C|AU|CA|MX)?\$|[€£¥₹]|BRL|USD|EUR|GBP|ARS|MXN|CLP|COP|CAD|CHF|JPY"
_SPACES = str.maketrans({"\xa0": " ", "\u202f": " ", "\u2009": " ", "−": "-", "–": "-", "’": "'"})
_FORMATTED = re.compile(
    rf"(?P<before>[-+( ]*)(?P<prefix>{_CURRENCY})?(?P<between>[-+( ]*)"
    r"(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)(?P<exponent>[eE][-+]?\d{1,3})?"
    rf"(?P<after>[-) ]*)(?P<suffix>{_CURRENCY})?(?P<last>[) ]*)",
    re.ASCII,
)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-")
_SIGNS = {"#": "", "+#": "", "-#": "-", "#-": "-", "(#)": "-"}
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group} '])\d{{3}}(?:\2\d{{3}})*{lakhs})(?:[{mark}](\d+))?",
        re.ASCII,
    )
    for mark, group, lakhs in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}
_LONGEST = 100
"""No type holds more digits, and the patterns are slow on long runs of spaces."""
_EXACT = Context(prec=80)


def read_number(text: str) -> tuple[dict[str, Decimal], str | None]:
    """The value under each decimal mark that makes sense of the text, and its currency sign."""
    if len(text) > _LONGEST:
        return {}, None
    match = _FORMATTED.fullmatch(text if text.isascii() else text.translate(_SPACES))
    if not match:
        zero = _ACCOUNTING_ZERO.fullmatch(text.translate(_SPACES))
        return (dict.fromkeys(_DIGITS, Decimal(0)), zero[1]) if zero else ({}, None)
    before, prefix, between, digits, exponent, after, suffix, last = match.groups("")
    sign = _SIGNS.get(f"{before}{between}#{after}{last}".replace(" ", ""))
    if sign is None or (prefix and suffix):
        return {}, None
    readings = {}
    for mark, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(digits):
            whole, _, fraction = parts.groups("")
            if whole and not whole.isdigit():
                if exponent:
                    continue
                whole = re.sub(r"\D", "", whole)
            readings[mark] = Decimal(f"{sign}{whole or 0}.{fraction}{exponent}")
    return readings, prefix or suffix or None


def fit(number: Decimal, data_type: DataType, *, written: bool = True) -> str:
    """The number as the engine reads it, if the type holds it without rounding."""
    if data_type.name == "double":
        nearest = float(number)
        if not math.isfinite(nearest) or (number and not nearest):
            raise BadValueError("is out of the range of a double")
        return repr(nearest)
    if written and number.as_tuple().exponent > 0:  # type: ignore[operator]
        raise BadValueError("is in scientific notation, which has lost its last digits")
    whole_digits = 19 if data_type.name == "integer" else data_type.precision - data_type.scale
    if (number and number.adjusted() >= whole_digits) or (
        data_type.name == "integer" and not -(2**63) <= number < 2**63
    ):
        raise BadValueError(f"is too large for {describe_type(data_type)}")
    exact = number.quantize(Decimal(1).scaleb(-data_type.scale), context=_EXACT)
    if exact != number:
        raise BadValueError(f"is not {describe_type(data_type)}: it would have to be rounded")
    return f"{exact:f}"


def describe_type(data_type: DataType) -> str:
    return f"an {data_type}" if data_type.name == "integer" else f"a {data_type}"
