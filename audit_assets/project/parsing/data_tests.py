"""Reads `data_tests`, and the config of SQL checks, into rules."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from audit_assets.project.model import rules
from audit_assets.project.model.rules import Rule, Test
from audit_assets.project.model.tables import Column
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.table_names import TableNames
from audit_assets.project.parsing.values import Fields, Reader
from audit_assets.project.problems import suggest
from audit_assets.sql.quoting import Value

BUILT_IN_CHECKS = ("unique", "non_empty", "fresh", "contract", "history")
OPTIONS: dict[str, Reader[Any]] = {
    "description": values.description,
    "advice": values.text,
    "severity": values.choice("error", "warn"),
    "reason": values.reason,
    "error_if": values.threshold,
    "warn_if": values.threshold,
    "where": values.text,
    "store_failures": values.flag,
    "waiver": values.waiver,
}
_ARGUMENTS = {
    "not_null": (),
    "unique": ("columns", "combination_of_columns"),
    "accepted_values": ("values", "quote", "allow_null"),
    "accepted_range": ("min_value", "max_value", "inclusive", "allow_null"),
    "relationships": ("to", "field", "allow_null"),
    "expression": ("expression", "allow_null"),
    "reconciles": ("to", "measures", "by_key"),
}
_DBT_NAMES = {
    "dbt_utils.accepted_range": "accepted_range",
    "dbt_utils.expression_is_true": "expression",
    "dbt_utils.unique_combination_of_columns": "unique",
    "expression_is_true": "expression",
    "unique_combination_of_columns": "unique",
}
_REFERENCE = re.compile(r"(?:\{\{)?\s*(ref|source)\s*\((.*)\)\s*(?:\}\})?")
_STARTS_WITH_OPERATOR = re.compile(
    r"[<>=!]|(is|in|between|i?like|not\s+(in|between|i?like))\b", re.IGNORECASE
)


def read_rules(tests: Sequence[tuple[Node, Column | None]], tables: TableNames) -> list[Rule]:
    """Read a table's rules. Those that are not given a name get one that no other has."""
    read: list[tuple[Rule, bool]] = []
    for node, column in tests:
        with node.problems.collecting(node.origin):
            if found := _read_rule(node, column, tables):
                read.append(found)
    taken = {rule.name.lower() for rule, is_named in read if is_named}
    named = []
    for rule, is_named in read:
        name, count = rule.name, 1
        while not is_named and name.lower() in taken:
            count += 1
            name = f"{rule.name}_{count}"
        taken.add(name.lower())
        named.append(replace(rule, name=name))
    return named


def read_options(fields: Fields) -> dict[str, Any]:
    """Read the settings that every check takes, as arguments of `Rule`."""
    options = fields.read(OPTIONS)
    error_if, warn_if = options.get("error_if", rules.Threshold()), options.get("warn_if")
    if options.get("severity") == "warn":
        severity = fields.nodes["severity"]
        if "reason" not in fields.nodes and "reason" not in fields.misspelled:
            severity.report('severity: warn lets bad rows be published. Say why, with "reason".')
        if "error_if" in options:
            severity.report("With severity: warn, error_if never applies. Remove one of them.")
    elif warn_if and fields.is_valid:
        comparable = warn_if.is_percent == error_if.is_percent or not error_if.limit
        if comparable and warn_if.limit > error_if.limit:
            fields.nodes["warn_if"].report(
                f'warn_if "{warn_if}" never applies, since error_if "{error_if}" blocks first. '
                "Raise error_if, or add severity: warn with a reason."
            )
    return options


def _read_rule(node: Node, column: Column | None, tables: TableNames) -> tuple[Rule, bool] | None:
    written, body = _split(node)
    kind = _DBT_NAMES.get(written, written)
    if kind not in _ARGUMENTS:
        raise node.mistake(f'Unknown test "{written}".{suggest(written, _ARGUMENTS)}')
    if kind == "expression" and isinstance(body.value, str):
        body = body.with_value({"expression": body})
    known = [*_ARGUMENTS[kind], *OPTIONS, "name", *([] if column else ["column_name"])]
    fields = Fields(_flatten(body), [*known, "config", "arguments"], f"test {written}")
    if name := fields.get("column_name", values.column, None):
        column = Column(name)
    test, subject = _read_test(kind, fields, column, tables)
    options = read_options(fields)
    if by_key := fields.get("by_key", values.column, None):
        options["by_key"] = by_key
        if "where" in options:
            fields.nodes["by_key"].report(
                "by_key cannot be used with where. Give each measure a filter (where ...) instead."
            )
    name = fields.get("name", values.identifier, None)
    if not fields.is_valid:
        return None
    reads = (test.to,) if isinstance(test, rules.Relationship | rules.Reconciles) else ()
    generated = re.sub(r"[^A-Za-z0-9]+", "_", f"{kind} {subject}")[:56].strip("_")
    return Rule(name or generated, test, node.origin, reads=reads, **options), name is not None


def _split(node: Node) -> tuple[str, Node]:
    if isinstance(node.value, str):
        return node.value, node.with_value(None)
    entries = values.entries(node)
    if kind := entries.pop("test_name", None):
        return values.text(kind), node.with_value(entries)
    if len(entries) != 1:
        raise node.mistake(
            "A test is a name, or one name with its arguments indented below it. "
            f"This entry has: {', '.join(entries) or 'nothing'}."
        )
    return next(iter(entries.items()))


def _flatten(body: Node) -> Node:
    """Merge the keys under `arguments` and `config` with those inline, which count the same."""
    flat = values.entries(body)
    for group in ("arguments", "config"):
        for key, entry in values.entries(flat.pop(group, body.with_value(None))).items():
            if key in flat or key in ("arguments", "config"):
                entry.report(f'"{key}" is written twice in this test, or nested too deep.')
            flat[key] = entry
    return body.with_value(flat)


def _read_test(
    kind: str, fields: Fields, column: Column | None, tables: TableNames
) -> tuple[Test, str]:
    """Return the test, and the words that tell it from others of its kind."""
    name = column.name if column else ""
    nullable = kind == "relationships" or bool(column and column.optional)
    allow_null = fields.get("allow_null", values.flag, nullable)
    if kind == "unique":
        key = "combination_of_columns" if "combination_of_columns" in fields else "columns"
        if column and key in fields:
            raise fields.node.mistake("Put a test of several columns under the table's data_tests.")
        columns = (name,) if column else fields.require(key, values.columns, ())
        return rules.Unique(columns), " ".join(columns)
    if kind == "expression":
        text = fields.require("expression", values.text, "")
        if column and _STARTS_WITH_OPERATOR.match(text):  # dbt_utils leaves the column out.
            text = "{{ " + repr(name) + " | quote }} " + text
        return rules.Expression(text, allow_null), name or text
    if kind == "reconciles":
        to = fields.require("to", lambda node: _read_table(node, tables), "")
        return rules.Reconciles(to, fields.require("measures", _read_measures, ())), to
    if column is None:
        raise fields.node.mistake(f"{kind} tests a column. Put it under one, or add column_name.")
    if kind == "relationships":
        to = fields.require("to", lambda node: _read_table(node, tables), "")
        field = fields.require("field", values.column, "")
        return rules.Relationship(name, to, field, allow_null), name
    if kind == "accepted_values":
        return _read_accepted_values(fields, column, allow_null), name
    if kind == "accepted_range":
        return _read_accepted_range(fields, column, allow_null), name
    return rules.NotNull(name), name


def _read_accepted_values(fields: Fields, column: Column, allow_null: bool) -> Test:
    def read(node: Node) -> tuple[Value, ...]:
        listed = values.items(node)
        if not listed:
            raise node.is_not("a list of values")
        if any(item.value is None for item in listed):
            raise node.mistake("To accept null, write allow_null: true, not a null in values.")
        is_text = column.data_type is None and any(isinstance(item.value, str) for item in listed)
        return tuple(
            values.any_text(item) if is_text else _read_value(item, column) for item in listed
        )

    fields.get("quote", values.flag, True)  # dbt's; values here keep their own type.
    return rules.AcceptedValues(column.name, fields.require("values", read, ()), allow_null)


def _read_accepted_range(fields: Fields, column: Column, allow_null: bool) -> Test:
    low: Any = fields.get("min_value", lambda node: _read_value(node, column), None)
    high: Any = fields.get("max_value", lambda node: _read_value(node, column), None)
    if fields.is_valid and low is None and high is None:
        fields.node.report("accepted_range needs min_value, max_value or both.")
    numbers = isinstance(low, int | Decimal) and isinstance(high, int | Decimal)
    if (numbers or type(low) is type(high) is date) and low > high:
        fields.node.report(f"min_value {low} is above max_value {high}. Swap them.")
    inclusive = fields.get("inclusive", values.flag, True)
    return rules.AcceptedRange(column.name, low, high, inclusive, allow_null)


def _read_value(node: Node, column: Column) -> Value:
    text = values.any_text(node)
    kind = column.data_type.name if column.data_type else None
    if node.value is None:
        return None
    if "{{" in text and node.name != "values":
        raise node.is_not("a constant", " For a computed limit, use an expression test.")
    if kind == "text":
        return text
    if kind in ("integer", "double", "decimal") and type(node.value) not in (int, float):
        if not re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?", text):
            raise node.is_not(f"a number, since {column.name} is {column.data_type}")
        return Decimal(text)
    if kind in ("date", "timestamp"):
        try:
            datetime.fromisoformat(text)
        except ValueError:
            raise node.is_not(f"a {kind} such as 2026-03-01") from None
    value: Value = Decimal(text) if isinstance(node.value, float) else node.value
    return value


def _read_table(node: Node, tables: TableNames) -> str:
    text = values.text(node)
    if match := _REFERENCE.fullmatch(text):
        names = [name.strip().strip("'\"") for name in match[2].split(",")]
        return (tables.model_key if match[1] == "ref" else tables.source_key)(*names)
    return tables.table_key(text)


def _read_measures(node: Node) -> tuple[rules.Measure, ...]:
    if not isinstance(node.value, dict) or not node.value:
        raise node.is_not('a mapping such as {rows: "count(*)"}')
    found = []
    for name, entry in node.value.items():
        if isinstance(entry.value, dict):
            sides = Fields(entry, ("here", "there"), f"measure {name}")
            here, there = (sides.require(side, values.text, "") for side in ("here", "there"))
        else:
            here = there = values.text(entry)
        found.append(rules.Measure(name, here, there))
    return tuple(found)
