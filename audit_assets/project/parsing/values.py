"""Readers of declared values. Each takes a node, and gives a typed value or raises a mistake."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from audit_assets.project.model.rules import Threshold, Waiver
from audit_assets.project.model.tables import DataType
from audit_assets.project.parsing.documents import Node
from audit_assets.project.problems import find_closest, suggest
from audit_assets.sql.time_zones import is_known_zone

T = TypeVar("T")
D = TypeVar("D")
Reader = Callable[[Node], T]

_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
PLAIN_NAME = "a plain name: a letter, then up to 62 letters, digits or underscores"

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_UNITS = {
    spelling: seconds
    for unit, seconds in _SECONDS.items()
    for spelling in (unit[0], unit, f"{unit}s")
} | {"min": 60}
_DURATION_PART = r"([0-9]{1,7}(?:\.[0-9]+)?) *([a-z]+) *"
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["text", "varchar", "string"], "text"),
    **dict.fromkeys(["integer", "int", "bigint"], "integer"),
    **dict.fromkeys(["double", "float", "double precision"], "double"),
    **dict.fromkeys(["boolean", "bool"], "boolean"),
    **dict.fromkeys(["timestamp", "timestamptz", "timestamp with time zone"], "timestamp"),
    "date": "date",
}


class Fields:
    """A mapping with known keys. Its mistakes are noted one by one, so that none hides another."""

    def __init__(self, node: Node, known: Collection[str], what: str | None = None) -> None:
        self.node = node
        self.what = what or node.name
        self.nodes: dict[str, Node] = {}
        self.misspelled: set[str] = set()
        """The keys that the unknown ones probably stand for."""
        self._problems_before = len(node.problems)
        for key, entry in entries(node).items():
            if key in known:
                self.nodes[key] = entry
            else:
                entry.report(f'Unknown key "{key}" in {self.what}.{suggest(key, known)}')
                self.misspelled.add(find_closest(key, known) or key)

    def __contains__(self, key: str) -> bool:
        return key in self.nodes and self.nodes[key].value is not None

    @property
    def is_valid(self) -> bool:
        return len(self.node.problems) == self._problems_before

    def get(self, key: str, read: Reader[T], default: D) -> T | D:
        if key in self.nodes:
            with self.node.problems.collecting(self.nodes[key].origin):
                return read(self.nodes[key])
        return default

    def require(self, key: str, read: Reader[T], stand_in: D) -> T | D:
        """Read a required key. After a mistake, `stand_in` lets loading go on to find others."""
        if key not in self.nodes and key not in self.misspelled:
            self.node.report(f'{self.what} needs "{key}".')
        return self.get(key, read, stand_in)

    def read(self, readers: Mapping[str, Reader[Any]]) -> dict[str, Any]:
        """Read the keys that are present, leaving out those with a mistake."""
        found = {key: self.get(key, read, None) for key, read in readers.items()}
        return {key: value for key, value in found.items() if value is not None}


def entries(node: Node) -> dict[str, Node]:
    if node.value is not None and not isinstance(node.value, dict):
        raise node.is_not("a mapping of keys to values")
    return dict(node.value or {})


def items(node: Node) -> list[Node]:
    if node.value is not None and not isinstance(node.value, list):
        raise node.is_not("a list", ' Start each entry with "- ".')
    return list(node.value or [])


def mapping(node: Node) -> dict[str, Any]:
    return {key: entry.plain() for key, entry in entries(node).items()}


def any_text(node: Node) -> str:
    if isinstance(node.value, dict | list):
        raise node.is_not("text")
    return node.text


def prose(node: Node) -> str:
    return "" if node.value is None else any_text(node).strip()


def description(node: Node) -> str:
    if found := _JINJA.search(re.sub(r"`+[^`]*`+", "", prose(node))):
        raise node.mistake(
            f"Jinja in a description is not read, so {found[0]} would be shown as it is. "
            "Write the text itself here, or put `backticks` around what is meant literally."
        )
    return prose(node)


def text(node: Node) -> str:
    if not prose(node):
        raise node.is_not("text")
    return prose(node)


def reason(node: Node) -> str:
    is_words = isinstance(node.value, str) and any(map(str.isalpha, node.value))
    if not is_words or node.value.strip().lower() in ("true", "false", "yes", "no", "on", "off"):
        raise node.is_not("a reason, in words")
    return text(node)


def identifier(node: Node) -> str:
    if not IDENTIFIER.fullmatch(text(node)):
        raise node.is_not(PLAIN_NAME)
    return text(node)


def names(node: Node) -> tuple[str, ...]:
    """Read one name, or a list of them."""
    listed = node.value if isinstance(node.value, list) else [node]
    if any(isinstance(item.value, bool) for item in listed):
        raise node.is_not("a name or a list of names")
    return tuple(dict.fromkeys(text(item) for item in listed))


def columns(node: Node) -> tuple[str, ...]:
    found = names(node)
    if not found:
        raise node.is_not("a column or a list of columns")
    if any("," in name or "(" in name for name in found):
        raise node.is_not("a column or a list of columns", " Write several as [a, b].")
    return found


def column(node: Node) -> str:
    if not isinstance(node.value, str):
        raise node.is_not("the name of one column")
    return columns(node)[0]


def flag(node: Node) -> bool:
    if not isinstance(node.value, bool):
        raise node.is_not("true or false")
    return node.value


def whole_number(least: int) -> Reader[int]:
    def read(node: Node) -> int:
        if type(node.value) is not int or node.value < least:
            raise node.is_not(f"a whole number, {least} or more")
        return node.value

    return read


def choice(*choices: str) -> Reader[Any]:
    def read(node: Node) -> str:
        if isinstance(node.value, str) and node.value.lower() in choices:
            return node.value.lower()
        advice = suggest(node.text, choices) if find_closest(node.text, choices) else ""
        raise node.is_not(" or ".join(f'"{name}"' for name in choices), advice)

    return read


def duration(node: Node) -> timedelta:
    if isinstance(node.value, dict):
        fields = Fields(node, ("count", "period"))
        count = fields.require("count", whole_number(1), 1)
        seconds: float = count * _SECONDS[fields.require("period", choice(*_SECONDS), "day")]
    else:
        is_shaped = re.fullmatch(f"(?:{_DURATION_PART})+", node.text)
        parts = re.findall(_DURATION_PART, node.text) if is_shaped else []
        if not parts or any(unit not in _UNITS for _, unit in parts):
            raise node.is_not("a number with its unit, such as 30s, 30m, 26h or 2d")
        seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not 0 < seconds <= 36_500 * 86_400:
        raise node.is_not("more than zero and at most 100 years")
    return timedelta(seconds=seconds)


def timezone(node: Node) -> str:
    name = text(node)
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        advice = suggest(name, available_timezones())
        raise node.is_not("a time zone such as America/Sao_Paulo", advice) from None
    if name == "localtime":
        raise node.is_not("a named time zone, so that results do not depend on the machine")
    if not is_known_zone(name):
        raise node.is_not("a time zone that DuckDB knows, such as America/Sao_Paulo")
    return name


def day(node: Node) -> date:
    try:
        return date.fromisoformat(node.text)
    except ValueError:
        raise node.is_not("a day such as 2026-03-01") from None


def threshold(node: Node) -> Threshold:
    written = node.text.replace(" ", "")
    if written in ("!=0", "<>0"):
        return Threshold()
    match = re.fullmatch(r"(>=?)(?:([0-9]+)|([0-9]*\.?[0-9]+)%)", written)
    if not match:
        raise node.is_not('a limit such as ">10", ">=10" or ">1%"')
    found = Threshold(Decimal(match[2] or match[3]), bool(match[3]), match[1] == ">=")
    if found.is_percent and not found.is_reached(100, 100):
        raise node.mistake(f'{node.name} "{node.text}" can never be reached. Lower it.')
    return found


def row_limit(node: Node) -> Threshold:
    """Read a greatest number or share of rows, as the threshold that one more would reach."""
    match = re.fullmatch(r"([0-9]+)|([0-9]*\.?[0-9]+) *%", node.text)
    if not match or (match[2] and Decimal(match[2]) >= 100):
        raise node.is_not('a number of rows, or a share below 100% such as "1%"')
    return Threshold(Decimal(match[1] or match[2]), bool(match[2]))


def waiver(node: Node) -> Waiver:
    fields = Fields(node, ("reason", "owner", "until"), "A waiver")
    return Waiver(
        fields.require("reason", reason, ""),
        fields.require("owner", text, ""),
        fields.require("until", day, date.min),
        node.origin,
    )


def data_type(node: Node) -> DataType:
    written = text(node).lower()
    if written in _TYPES:
        return DataType(_TYPES[written])
    if match := re.fullmatch(r"(?:decimal|numeric) *\( *(\d{1,3}) *(?:, *(\d{1,3}) *)?\)", written):
        precision, scale = int(match[1]), int(match[2] or 0)
        if not 1 <= precision <= 38 or scale > precision:
            raise node.is_not("a decimal of 1 to 38 digits, with no more after the point")
        return DataType("decimal", precision, scale)
    if written.startswith(("decimal", "numeric")):
        raise node.is_not('a decimal with its digits, in quotes: "decimal(12,2)"')
    advice = suggest(written, _TYPES) if find_closest(written, _TYPES) else ""
    raise node.is_not('text, integer, double, "decimal(12,2)", boolean, date or timestamp', advice)
