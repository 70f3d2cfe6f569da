"""Reads `unit_tests:`, checks each against its model's declarations, and attaches it to it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from audit_assets.project.model.tables import Model, Project, Seed
from audit_assets.project.model.unit_tests import Fixture, Overrides, UnitTest
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.fixtures import FIXTURE_KEYS, read_fixture
from audit_assets.project.parsing.values import Fields
from audit_assets.project.problems import MistakeError, suggest
from audit_assets.project.templating.scope import ProjectInfo

_KEYS = ("name", "model", "description", "config", "given", "expect", "overrides")
_NAME = r"""\s*(?:'[^']*'|"[^"]*")\s*"""
_TABLE = re.compile(rf"(ref|source)\s*\(({_NAME}(?:,{_NAME})?)\)")
_CHANGES = re.compile(r"changes\s*\(\s*(.*?)\s*\)")
_INCREMENTAL = "overrides: {macros: {is_incremental: true}}"


def attach_unit_tests(project: Project, nodes: Iterable[Node]) -> Project:
    tables, info = dict(project.tables), ProjectInfo.of(project)
    for node in nodes:
        with node.problems.collecting(node.origin):
            named = values.entries(node).get("name")
            fields = Fields(node, _KEYS, f"unit test {named.text}" if named else "A unit test")
            key = fields.require("model", lambda name: info.model_key(values.text(name)), None)
            if key is None:
                continue
            model = tables[key]
            if isinstance(model, Seed) or not isinstance(model, Model):
                raise node.mistake(f"{key} is a seed, so it has no code to test. Name a model.")
            test = _TestReader(project, info, model).read(fields)
            if first := next((t for t in model.unit_tests if t.name == test.name), None):
                message = f'{key} has another unit test named "{test.name}", at {first.origin}.'
                raise node.mistake(f"{message} Rename one.")
            tables[key] = replace(model, unit_tests=(*model.unit_tests, test))
    return replace(project, tables=tables)


@dataclass(frozen=True)
class _TestReader:
    project: Project
    info: ProjectInfo
    model: Model

    def read(self, fields: Fields) -> UnitTest:
        overrides = fields.get("overrides", self._read_overrides, Overrides())
        given: dict[tuple[str, bool], Fixture | None] = {}
        for node in fields.get("given", values.items, []):
            with node.problems.collecting(node.origin):
                self._add_input(node, given)
        test = UnitTest(
            name=fields.require("name", values.text, ""),
            origin=fields.node.origin,
            description=fields.get("description", values.description, ""),
            tags=fields.get("config", _read_tags, ()),
            given={key: rows for (key, is_new), rows in given.items() if rows and not is_new},
            changes={key: rows for (key, is_new), rows in given.items() if rows and is_new},
            expect=fields.require("expect", self._read_expected, Fixture(fields.node.origin)),
            overrides=overrides,
        )
        if fields.is_valid:
            self._check_inputs(test, fields.node)
        return test

    def _add_input(self, node: Node, given: dict[tuple[str, bool], Fixture | None]) -> None:
        fields = Fields(node, ("input", *FIXTURE_KEYS), "An entry of given")
        if (found := fields.require("input", self._read_input, None)) is None:
            return
        if found in given:
            raise node.mistake(f"{fields.nodes['input'].text} is given twice. Keep one.")
        is_seed = isinstance(self.project.tables[found[0]], Seed) and not found[1]
        keeps_its_rows = is_seed and fields.nodes.keys() == {"input"}
        given[found] = None if keeps_its_rows else read_fixture(fields, self.project.root)

    def _read_input(self, node: Node) -> tuple[str, bool]:
        """Give the input's key, and whether the rows are its changes."""
        model, text = self.model, values.text(node)
        if text == "this":
            return model.key, False
        changes = _CHANGES.fullmatch(text)
        if not (call := _TABLE.fullmatch(changes[1] if changes else text)):
            raise node.is_not("ref('name'), source('name'), this, or changes() of a ref or source")
        names = [name.strip()[1:-1] for name in re.findall(_NAME, call[2])]
        key = (self.info.model_key if call[1] == "ref" else self.info.source_key)(*names)
        if key not in model.inputs:
            reads = ", ".join(model.inputs) or "no table"
            raise node.mistake(f"{model.key} does not read {key}. It reads {reads}.")
        if changes and key not in model.tracked:
            raise node.mistake(f"{model.key} reads neither changes() nor touched() of {key}.")
        return key, bool(changes)

    def _check_inputs(self, test: UnitTest, node: Node) -> None:
        model = self.model
        for key in model.inputs:
            table = self.project.tables[key]
            if key not in (*test.given, *test.changes) and not isinstance(table, Seed):
                call = "source" if table.layer == "bronze" else "ref"
                node.report(
                    f"{model.key} reads {key}, which unit test {test.name} does not give. Add "
                    f"under given: - {{input: {call}('{table.name}'), rows: []}}"
                )
        if (model.key in test.given or test.changes) and not test.overrides.is_incremental:
            what = "changes()" if test.changes else "this"
            node.report(f"A full build would not read {what} as given. Add {_INCREMENTAL}.")

    def _read_expected(self, node: Node) -> Fixture:
        found = read_fixture(Fields(node, FIXTURE_KEYS), self.project.root)
        if found.rows and not found.columns:
            raise node.mistake("The expected rows name no column, so no value would be compared.")
        return found

    def _read_overrides(self, node: Node) -> Overrides:
        fields = Fields(node, ("as_of", "vars", "env_vars", "macros", "config"))
        code = "\n".join([self.model.code, *self.project.macros.values()])
        quoted = set(re.findall(r"""(?=["']([^"'\n]+)["'])""", code))

        def read(key: str, known: Collection[str], problem: str) -> dict[str, Node]:
            entries = fields.get(key, values.entries, {})
            for name, entry in entries.items():
                if name not in known and not (key.endswith("vars") and name in quoted):
                    entry.report(f'{problem} "{name}", to override.{suggest(name, known)}')
            return entries

        def to_values(entries: dict[str, Node]) -> dict[str, Any]:
            return {name: entry.plain() for name, entry in entries.items()}

        dispatched = filter(self.info.dispatch, (m.partition("__")[2] for m in self.info.macros))
        macros = read(
            "macros", ["is_incremental", *self.info.macros, *dispatched], "There is no macro"
        )
        is_incremental = macros.pop("is_incremental", None)
        env_vars = read("env_vars", (), f"{self.model.key} reads no environment variable")
        return Overrides(
            fields.get("as_of", values.day, None),
            is_incremental is not None and values.flag(is_incremental),
            to_values(read("vars", self.project.vars, "There is no var")),
            {name: values.any_text(entry) for name, entry in env_vars.items()},
            to_values(macros),
            to_values(read("config", self.project.custom_configs, "There is no custom config")),
        )


def _read_tags(node: Node) -> tuple[str, ...]:
    if enabled := values.entries(node).get("enabled"):
        raise MistakeError('dbt\'s "enabled" does not exist here. Remove it.', enabled.origin)
    return Fields(node, ("tags", "meta"), "a unit test's config").get("tags", values.names, ())
