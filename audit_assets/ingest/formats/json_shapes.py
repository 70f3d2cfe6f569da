"""Builds the pattern of the JSON records that DuckDB reads exactly as Python does.

DuckDB keeps one of two equal keys, respells numbers (`1.10` becomes `1.1`), does not say which
values were strings, and accepts more than JSON. So it gets only records that match a strict
pattern: keys that Python has already met, in their order, with values that come through unharmed.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher, Layout, fold_name
from audit_assets.ingest.formats.json_values import JsonObject
from audit_assets.ingest.formats.records import Shape
from audit_assets.ingest.formats.scans import WIDEST_FOR_SQL
from audit_assets.ingest.values.cells import Number
from audit_assets.ingest.values.columns import NUMERIC
from audit_assets.project.model.tables import Column, Source

_LONGEST_PATTERN = 30_000
"""About seventy keys. For longer ones RE2 lacks memory, and is no quicker than Python."""
_SPACE = r"[ \t\r\n]*"
_HEX = "[0-9a-fA-F]"
_CHARACTER = rf"00[2-9a-fA-F]{_HEX}|0[1-9a-fA-F]{_HEX}{{2}}|[1-9a-cefA-CEF]{_HEX}{{3}}"
_HALVES = rf"[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_ESCAPE = rf'\\(?:["\\/bfnrt]|u(?:{_CHARACTER}|[dD][0-7]{_HEX}{{2}}|{_HALVES}))'
_STRING = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"'
"""With no half of a character, and no control character that is escaped by its number."""
_INTEGER = r"0|-?[1-9]\d{0,17}"
_SAME_TEXT = (
    rf"{_INTEGER}|-?(?:0|[1-9]\d{{0,6}})\.0|-?[1-9]\d{{0,6}}\.\d{{0,7}}[1-9]"
    r"|-?0\.0{0,3}[1-9](?:\d{0,9}[1-9])?"
)
_SAME_VALUE = rf"{_INTEGER}|-?(?:0|[1-9]\d{{0,8}})\.\d{{1,6}}0{{0,20}}|-?[1-9]\d{{9,12}}\.\d\d?"
"""Both have at most 15 digits around a point, which is what a double keeps."""
_SAME_DOUBLE = rf"{_INTEGER}|-?(?:0|[1-9]\d{{0,17}})\.\d{{1,25}}(?:[eE][-+]?\d\d?)?"
_SCALAR = f"null|true|false|{_STRING}|{_SAME_TEXT}"


def _nest(depth: int) -> str:
    """Return the pattern of a value that has up to so many levels of lists and objects."""
    if not depth:
        return _SCALAR
    item = f"(?:{_nest(depth - 1)}){_SPACE}"
    pair = f"{_STRING}{_SPACE}:{_SPACE}{item}"
    items, pairs = (f"{_SPACE}(?:{part}(?:,{_SPACE}{part})*)?" for part in (item, pair))
    return rf"{_SCALAR}|\[{items}\]|\{{{pairs}\}}"


@dataclass(frozen=True)
class JsonShape(Shape):
    pattern: str
    """For RE2, on the bytes of a record that is known to start with a brace."""


class ShapeFinder:
    """Learns a file's shape from the records that Python reads."""

    def __init__(self, source: Source, matcher: HeaderMatcher) -> None:
        self._source, self._matcher = source, matcher
        self._keys: tuple[str, ...] = ()
        self._last_keys: tuple[str, ...] = ()
        self._has_numbers: dict[str, bool] = {}
        """Whether the last value of each key, other than a null or an empty one, was a number."""
        self._depths: dict[str, int] = {}

    def note(self, record: Sequence[tuple[str, Any]]) -> None:
        """Take in a record that has some declared column."""
        for key, value in record:
            if isinstance(value, list):
                self._depths[key] = max(self._depths.get(key, 0), _measure_depth(value))
            elif value:
                self._has_numbers[key] = isinstance(value, Number)
        if (keys := tuple([key for key, _ in record])) != self._last_keys:
            self._last_keys = keys
            self._keys = keys if self._source.layouts else _merge(self._keys, keys)

    def find_shape(self) -> JsonShape | None:
        if not (layout := self._find_layout()):
            return None
        columns = layout.bind(self._source.columns)
        numbers = frozenset(
            at
            for at, column in columns.items()
            if _get_type(column) in NUMERIC and self._has_numbers.get(self._keys[at])
        )
        # Which of the source's layouts reads a record depends on the keys that the record has.
        may_lack = "" if self._source.layouts else "?"
        members = [
            rf"(?:(?:^\{{|,){_SPACE}(?:{_spell(key)}){_SPACE}:{_SPACE}"
            f"(?:{self._build_value(key, columns.get(at), at in numbers)}){_SPACE}){may_lack}"
            for at, key in enumerate(self._keys)
        ]
        pattern = rf"^{''.join(members)}\}}{_SPACE}$"
        return JsonShape(layout, numbers, pattern) if len(pattern) < _LONGEST_PATTERN else None

    def _find_layout(self) -> Layout | None:
        """Return the keys' layout, if each key means the same whichever others a record has."""
        keys, matcher = self._keys, self._matcher
        if not len(set(map(fold_name, keys))) == len(keys) <= WIDEST_FOR_SQL:
            return None
        if not all(map(str.isprintable, keys)) or not matcher.rank(keys)[0]:
            return None
        try:
            layout = matcher.layout(keys)
        except UnreadableError:
            return None
        has_rivals = any(matcher.find_columns([keys[at]]) for at in layout.extras)
        return layout if layout.names == keys and not has_rivals else None

    def _build_value(self, key: str, column: Column | None, has_numbers: bool) -> str:
        settings = self._source.format.override(column.format if column else None)
        if has_numbers:
            if re.search(r"\d", "".join(settings.null_values or ())):  # They match by spelling.
                return f"null|{_SAME_TEXT}"
            return f'null|""|{_SAME_DOUBLE if _get_type(column) == "double" else _SAME_VALUE}'
        if _get_type(column) in NUMERIC:
            return f"null|{_STRING}"
        return _nest(min(self._depths.get(key, 0), settings.limits.max_json_depth - 1))


def _measure_depth(value: list[Any]) -> int:
    """Return 2 for a list or an object that holds another, and otherwise 1."""
    items = (item for _, item in value) if isinstance(value, JsonObject) else value
    return 1 + any(isinstance(item, list) for item in items)


def _get_type(column: Column | None) -> str:
    return column.data_type.name if column and column.data_type else "text"


def _merge(known: tuple[str, ...], keys: tuple[str, ...]) -> tuple[str, ...]:
    """Put new keys among the known ones. If the order has changed, start again."""
    merged, at = list(known), 0
    for key in keys:
        if key not in merged:
            merged.insert(at, key)
        if (place := merged.index(key)) < at:
            return keys
        at = place + 1
    return tuple(merged)


def _spell(key: str) -> str:
    """Return a pattern for the key's bytes, with its accents escaped or not."""
    spellings = {json.dumps(key, ensure_ascii=escaped).encode() for escaped in (False, True)}
    return "|".join(
        re.sub(rb"\W", lambda byte: b"\\x%02x" % byte[0][0], spelling).decode()
        for spelling in sorted(spellings)
    )
