"""Reads the YAML files that declare sources, and the properties of models and seeds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from audit_assets.errors import Origin
from audit_assets.project.model.tables import Column
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.feeds import is_watched
from audit_assets.project.parsing.formats import read_column_format
from audit_assets.project.parsing.values import Fields

_TESTS = ("data_tests", "tests")
_BESIDE_CONFIG = ("description", "freshness", "loaded_at_field", "meta", "tags")
_TABLE_KEYS = ("name", "config", "columns", *_BESIDE_CONFIG, *_TESTS)
_MODEL_COLUMN_KEYS = ("name", "description", "data_type", "meta", "tags", *_TESTS)
_FILE_COLUMN_KEYS = (*_MODEL_COLUMN_KEYS, "aliases", "optional", "format", "null_values")


@dataclass(frozen=True)
class Properties:
    name: str
    origin: Origin
    group: str | None = None
    """dbt's name for a set of source tables."""
    configs: tuple[dict[str, Node], ...] = ()
    """The group's config, if any, then the table's own."""
    columns: tuple[Column, ...] = ()
    tests: tuple[tuple[Node, Column | None], ...] = ()
    is_valid: bool = True
    """It was read with no mistake, so whatever seems to be missing really is."""


@dataclass
class DeclaredTables:
    sources: list[Properties] = field(default_factory=list)
    models: list[Properties] = field(default_factory=list)
    seeds: list[Properties] = field(default_factory=list)
    unit_tests: list[Node] = field(default_factory=list)

    def read(self, document: Node) -> None:
        known = ("version", "sources", "models", "seeds", "unit_tests")
        fields = Fields(document, known, "a properties file")
        self.unit_tests += fields.get("unit_tests", values.items, [])
        for node in fields.get("sources", values.items, []):
            with node.problems.collecting(node.origin):
                self.sources += _read_sources(node)
        for node in fields.get("models", values.items, []):
            with node.problems.collecting(node.origin):
                self.models += _read_table(node, "model")
        for node in fields.get("seeds", values.items, []):
            with node.problems.collecting(node.origin):
                self.seeds += _read_table(node, "seed")


def _read_sources(node: Node) -> Iterator[Properties]:
    if "tables" not in values.entries(node):
        yield from _read_table(node, "source")
        return
    fields = Fields(node, ("name", "config", "tables", *_BESIDE_CONFIG), "a group of sources")
    group, shared = fields.require("name", values.identifier, None), _read_config(fields)
    shared.pop("description", None)
    for table in fields.get("tables", values.items, []):
        with node.problems.collecting(table.origin):
            yield from _read_table(table, "source", group, (shared,))


def _read_table(
    node: Node, kind: str, group: str | None = None, lower: tuple[dict[str, Node], ...] = ()
) -> Iterator[Properties]:
    named = values.entries(node).get("name")
    fields = Fields(node, _TABLE_KEYS, f"{kind} {named.text}" if named else f"A {kind}")
    name = fields.require("name", values.identifier if kind == "source" else values.text, None)
    configs = (*lower, _read_config(fields))
    is_in_place = is_watched(configs[-1].get("from"))
    columns: dict[str, Column] = {}
    tests: list[tuple[Node, Column | None]] = []
    for entry in fields.get("columns", values.items, []):
        with node.problems.collecting(entry.origin):
            column, column_tests = _read_column(entry, kind, is_in_place)
            if not column.name:
                continue
            if column.name.lower() in columns:
                entry.report(f'Column "{column.name}" is declared twice. Keep one.')
            _check_aliases(entry, column, columns)
            columns[column.name.lower()] = column
            tests += [(test, column) for test in column_tests]
    tests += [(test, None) for test in _read_tests(fields)]
    if kind == "source" and not columns and fields.is_valid:
        node.report(f"Source {name} declares no columns. List them, each with its data_type.")
    if name:
        yield Properties(
            name, node.origin, group, configs, (*columns.values(),), (*tests,), fields.is_valid
        )


def _read_config(fields: Fields) -> dict[str, Node]:
    config = fields.get("config", values.entries, {})
    for key in _BESIDE_CONFIG:
        if node := fields.nodes.get(key):
            if key in config:
                node.report(f'"{key}" is written twice, here and under config. Keep one.')
            config[key] = node
    return config


def _read_tests(fields: Fields) -> list[Node]:
    return [test for key in _TESTS for test in fields.get(key, values.items, [])]


def _read_column(node: Node, kind: str, is_in_place: bool) -> tuple[Column, list[Node]]:
    is_source = kind == "source"
    named = values.entries(node).get("name")
    known = _MODEL_COLUMN_KEYS if kind == "model" else _FILE_COLUMN_KEYS
    fields = Fields(node, known, f"Column {named.text}" if named else "A column")
    has_batch_columns = is_source and not is_in_place
    name = fields.require("name", _read_source_column if has_batch_columns else values.text, "")
    data_type = (fields.require if is_source else fields.get)("data_type", values.data_type, None)
    column = Column(
        name,
        data_type,
        fields.get("description", values.description, ""),
        fields.get("aliases", values.names, ()),
        fields.get("optional", values.flag, False),
        read_column_format(fields, data_type),
    )
    return column, _read_tests(fields)


def _read_source_column(node: Node) -> str:
    if node.text.startswith("_"):
        raise node.mistake(
            f'Column "{node.text}" starts with "_", which is kept for the columns that Bronze '
            "adds. Rename it, and list the file's heading under aliases."
        )
    if not values.IDENTIFIER.fullmatch(values.text(node)):
        raise node.is_not(values.PLAIN_NAME, " List the file's heading under aliases.")
    return values.text(node)


def _check_aliases(node: Node, column: Column, earlier: dict[str, Column]) -> None:
    headings = {heading.lower() for heading in (column.name, *column.aliases)}
    for other in earlier.values():
        shared = headings & {heading.lower() for heading in (other.name, *other.aliases)}
        if shared and other.name.lower() != column.name.lower():
            node.report(
                f'The heading "{min(shared)}" would fill both {other.name} and {column.name}. '
                "Remove one of the aliases."
            )
