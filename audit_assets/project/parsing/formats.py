"""Reads the `format` of a source, and of one of its columns."""

import codecs
from dataclasses import fields as dataclass_fields
from typing import Any

from audit_assets.project.model.formats import VALUE_KEYS, Format, Limits
from audit_assets.project.model.json_paths import parse_records
from audit_assets.project.model.tables import DataType
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.values import Fields, Reader
from audit_assets.project.problems import suggest

_TYPES_CONCERNED = {
    "decimal": ("integer", "decimal", "double"),
    "date_order": ("date", "timestamp"),
    "timezone": ("date", "timestamp"),
    "epoch": ("date", "timestamp"),
    "truncate_fractions": ("date", "timestamp"),
}
_LIMITS = {limit.name: values.whole_number(1) for limit in dataclass_fields(Limits)}


def read_format(node: Node) -> Format:
    readers = _list_readers()
    fields = Fields(node, [*readers, *_LIMITS])
    return Format(**fields.read(readers), limits=Limits(**fields.read(_LIMITS)))


def read_column_format(column: Fields, data_type: DataType | None) -> Format | None:
    """Read a column's `format`, and the `null_values` that may stand beside it."""
    readers, nodes = _list_readers(), {}
    for key, node in column.get("format", values.entries, {}).items():
        kinds = _TYPES_CONCERNED.get(key)
        if key not in VALUE_KEYS and (key in readers or key in _LIMITS):
            node.report(f"format.{key} concerns the whole file. Move it to the table's config.")
        elif key not in VALUE_KEYS:
            node.report(f'Unknown key "{key}" in format.{suggest(key, VALUE_KEYS)}')
        elif kinds and data_type and data_type.name not in kinds:
            node.report(
                f"format.{key} would do nothing on a column of type {data_type}. "
                f"Remove it, or make the column {' or '.join(kinds)}."
            )
        else:
            nodes[key] = node
    if beside := column.nodes.get("null_values"):
        if "null_values" in nodes:
            beside.report('"null_values" is written twice, here and under format. Keep one.')
        nodes["null_values"] = beside
    settings = {}
    for key, node in nodes.items():
        with node.problems.collecting(node.origin):
            settings[key] = readers[key](node)
    return Format(**settings) if settings else None


def _list_readers() -> dict[str, Reader[Any]]:
    return {
        "encoding": _read_encoding,
        "delimiter": read_delimiter,
        "decimal": values.choice(".", ","),
        "date_order": values.choice("dmy", "mdy", "ymd"),
        "sheet": values.text,
        "members": values.text,
        "timezone": values.timezone,
        "null_values": _read_null_values,
        "records": _read_records,
        "header": values.flag,
        "quote": values.choice("none"),
        "ends_before": values.text,
        "epoch": values.choice("s", "ms"),
        "truncate_fractions": values.flag,
    }


def _read_encoding(node: Node) -> str:
    name = values.text(node)
    try:
        codecs.lookup(name)
        "".encode(name)  # Refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        raise node.is_not("an encoding such as utf-8, windows-1252 or cp850") from None
    return name


def _read_records(node: Node) -> str:
    if parse_records(path := values.text(node)) is None:
        raise node.is_not("a path of keys, such as data.orders or orders[*].items")
    return path


def read_delimiter(node: Node) -> str:
    written = values.any_text(node)
    found = "\t" if written in ("tab", "\\t") else written
    if len(found) != 1 or found in '"\r\n':
        raise node.is_not('one character in quotes, such as ";", or the word tab')
    return found


def _read_null_values(node: Node) -> tuple[str, ...]:
    return tuple(map(values.any_text, node.value if isinstance(node.value, list) else [node]))
