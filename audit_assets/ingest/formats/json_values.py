"""Decodes JSON without losing repeated keys or digits, and turns its values into cells."""

import json
import re
from typing import Any

from audit_assets.ingest.formats.headers import fold_name
from audit_assets.ingest.values.cells import Cell, ErrorCell, Number

_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonObject(list[tuple[str, Any]]):
    """An object, with any repeated keys."""

    def find(self, name: str) -> list[Any]:
        """List the values of this key, or else of those that match it as a heading would."""
        if exact := [value for key, value in self if key == name]:
            return exact
        folded = fold_name(name)
        return [value for key, value in self if fold_name(key) == folded]


class _Constant(str):
    """NaN or Infinity."""


DECODER = json.JSONDecoder(
    object_pairs_hook=JsonObject, parse_float=Number, parse_int=Number, parse_constant=_Constant
)


def to_cell(value: Any) -> Cell:
    if value is None or isinstance(value, Number | ErrorCell):
        return value
    if isinstance(value, _Constant):
        return ErrorCell(value, "is not a value that JSON allows")
    text = value if isinstance(value, str) else dump(value)
    if _SURROGATE.search(text):
        return ErrorCell(escape_halves(text), "holds half a character")
    return text


def escape_halves(text: str) -> str:
    """Spell out lone surrogates, which JSON allows and UTF-8 cannot store."""
    return text.encode(errors="backslashreplace").decode()


def dump(value: Any) -> str:
    """JSON text in which numbers stay as they were written."""
    if isinstance(value, JsonObject):
        return "{" + ",".join(f"{dump(key)}:{dump(item)}" for key, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dump, value)) + "]"
    return value if isinstance(value, Number | _Constant) else json.dumps(value, ensure_ascii=False)
