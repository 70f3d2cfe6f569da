"""Reads a source's `layouts`."""

from audit_assets.project.model.layouts import ExportLayout
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.values import Fields


def read_layouts(node: Node) -> tuple[ExportLayout, ...]:
    layouts = []
    for name, entry in values.entries(node).items():
        fields = Fields(entry, ("headings", "when"), f"layout {name}")
        headings = fields.require("headings", _read_headings, {})
        layouts.append(ExportLayout(name, headings, fields.get("when", values.names, ())))
    return tuple(layouts)


def _read_headings(node: Node) -> dict[str, tuple[str, ...]]:
    if not isinstance(node.value, dict) or not node.value:
        raise node.is_not("a mapping from a column to its heading, such as {sale_id: Ref}")
    headings = {column: values.names(entry) for column, entry in node.value.items()}
    owners: dict[str, str] = {}
    for column, names in headings.items():
        for name in names:
            if (owner := owners.setdefault(name.lower(), column)) != column:
                node.report(f'The heading "{name}" would fill both {owner} and {column}. Keep one.')
    return headings
