"""Makes one source or model out of its files and its layers of config."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import fields as dataclass_fields
from pathlib import Path
from typing import Any

from audit_assets.errors import Origin
from audit_assets.project.feeds import apply_feed, check_feed
from audit_assets.project.model.feeds import FromTable
from audit_assets.project.model.rules import NO_CHANGES_HERE, Reconciles, Rule
from audit_assets.project.model.tables import (
    Ages,
    Column,
    Freshness,
    History,
    Model,
    Source,
    Table,
    WatchedTable,
)
from audit_assets.project.parsing.config import Config, ConfigSchema, Layer
from audit_assets.project.parsing.config_keys import INCREMENTAL_ONLY
from audit_assets.project.parsing.data_tests import read_rules
from audit_assets.project.parsing.files import File
from audit_assets.project.parsing.properties import Properties
from audit_assets.project.problems import MistakeError, Problems
from audit_assets.project.templating import python_models
from audit_assets.project.templating.compiler import compile_template, has_jinja
from audit_assets.project.templating.discovery import Discovery, discover, read_config, try_advice
from audit_assets.project.templating.materializations import Materialization
from audit_assets.project.templating.scope import ProjectInfo
from audit_assets.project.templating.templates import list_snippets
from audit_assets.project.validation import consistency
from audit_assets.project.validation.consistency import origin_of
from audit_assets.project.validation.hardcoded_tables import refuse_hardcoded_tables
from audit_assets.project.watched import ONLY_WATCHED, check_watched, choose_day_column
from audit_assets.sql.analysis import analyze_snippet

_GRAIN_KEYS = {"grain", "no_grain", "unique_key"}
_DECIDES_ROWS = (
    *("materialized", "incremental_strategy", "unique_key", "latest_by", "partition_by"),
    "language",
)


@dataclass(frozen=True)
class Assembler:
    root: Path
    info: ProjectInfo
    source_keys: ConfigSchema
    model_keys: ConfigSchema
    materializations: Mapping[str, Materialization]
    problems: Problems

    def assemble_source(
        self, properties: Properties, lower: Sequence[Layer]
    ) -> Source | WatchedTable:
        layers = [*lower, *map(self.source_keys.read_layer, properties.configs)]
        config = Config(self.source_keys, layers)
        source = Source(
            layer="bronze",
            name=properties.name,
            origin=properties.origin,
            columns=properties.columns,
            grain=("_batch_id", "_line"),
            history=History(enabled=True),
        )
        feed = config.values.get("from") if "from" in config.built_in else None
        if isinstance(feed, FromTable):
            return self._assemble_watched(properties, feed, config)
        for key in ("grain", "no_grain"):
            if key in config.values and key not in config.inherited:
                self.problems.add(config.settings[key].origin or source.origin, ONLY_WATCHED % key)
            config.drop(key)
        source = apply_feed(replace(source, **to_fields(Source, config), feed=feed), config)
        self.check_freshness(source, config, properties.is_valid)
        source = replace(source, rules=self.read_rules(source, properties, ()))
        if properties.is_valid:
            consistency.check_source_columns(source, self.problems)
            consistency.check_layouts(source, self.problems)
            check_feed(source, config, self.root, self.problems)
            consistency.check_history(source, self.problems)
        typed = [describe_column(column) for column in source.columns]
        written = config.settings["format"].value if "format" in config.settings else None
        version = _hash([typed, written, source.extract, self.info.timezone])
        return replace(source, code_version=version)

    def _assemble_watched(
        self, properties: Properties, feed: FromTable, config: Config
    ) -> WatchedTable:
        table = WatchedTable(
            layer="bronze",
            name=properties.name,
            origin=properties.origin,
            path=self.root / properties.origin.file,
            code="",
            columns=properties.columns,
            provider=feed.table,
            history=History(enabled=True),
        )
        table = choose_day_column(replace(table, **to_fields(WatchedTable, config)))
        self.check_freshness(table, config, properties.is_valid)
        rules = self.read_rules(table, properties, ())
        grain = table.grain or feed.key or consistency.infer_grain(rules)
        table = replace(table, rules=rules, grain=grain)
        if properties.is_valid and not config.invalid:
            if len(rules) == len(properties.tests):
                self.check_grain(table, config)
            consistency.check_source_columns(table, self.problems)
            consistency.check_skips(table, self.problems)
            check_watched(table, config, self.info.keys, self.problems)
        typed = [describe_column(column) for column in table.columns]
        version = _hash([typed, table.provider, table.format.timezone, self.info.timezone])
        return replace(table, code_version=version)

    def assemble_model(self, file: File, properties: Properties, lower: Sequence[Layer]) -> Model:
        layers = [*lower, *map(self.model_keys.read_layer, properties.configs)]
        model, config = self._configure(file, properties, layers)
        found: Discovery | None = None
        is_configured = False
        with self.problems.collecting(model.origin):
            if model.language == "python":
                script = python_models.parse(file.text, file.path)
                own = python_models.read_config(script, self.problems)
            else:
                template = compile_template(file.text, file.path)
                own = read_config(self.info, model, template, self.problems)
            if own:
                layers.append(self.model_keys.read_layer(own))
                model, config = self._configure(file, properties, layers)
            is_configured = bool(own) or "config(" not in file.text
            if model.language == "python":
                found = python_models.discover(self.info, model, script, self.problems)
            else:
                found = discover(self.info, model, template, self.problems)
            is_configured = True

        rules = self.read_rules(model, properties, found.tracked if found else None)
        grain = model.grain or model.unique_key or consistency.infer_grain(rules)
        model = replace(model, rules=rules, grain=grain)
        if is_configured:
            self.check_freshness(model, config, properties.is_valid)
            self._check_materialization(model, config)
            if properties.is_valid and len(rules) == len(properties.tests):
                self.check_grain(model, config)
                consistency.check_history(model, self.problems)
                if "event_time" not in config.inherited:
                    consistency.check_event_time(model, self.problems)
        return self._apply_discovery(model, found, config) if found else model

    def _configure(
        self, file: File, properties: Properties, layers: Sequence[Layer]
    ) -> tuple[Model, Config]:
        config = Config(self.model_keys, layers)
        if config.values.get("materialized", "table") in ("table", "view"):
            for key in INCREMENTAL_ONLY:
                if key in config.inherited:  # Meant for the folder's incremental models.
                    config.drop(key)
        model = Model(
            layer=file.parts[0],
            name=file.name,
            origin=Origin(file.path, 1),
            path=self.root / file.path,
            code=file.text,
            language="python" if file.path.endswith(".py") else "sql",
            columns=properties.columns,
            **to_fields(Model, config),
        )
        return model, config

    def read_rules(
        self, table: Table, properties: Properties, tracked: Collection[str] | None
    ) -> tuple[Rule, ...]:
        """Read the rules. `tracked` are the inputs it follows, or None if its code is faulty."""
        rules = read_rules(properties.tests, self.info)
        return tuple(self._add_reads(table, rule, tracked) for rule in rules)

    def _add_reads(self, table: Table, rule: Rule, tracked: Collection[str] | None) -> Rule:
        reads = dict.fromkeys(rule.reads)
        if has_jinja(rule.advice):
            with self.problems.collecting(rule.origin):
                try_advice(self.info, table, compile_template(rule.advice, ""))
        for text in list_snippets(rule):
            with self.problems.collecting(rule.origin):
                if not has_jinja(text):
                    refuse_hardcoded_tables(analyze_snippet(text), self.info.keys, ())
                    continue
                in_branches = Problems()
                found = discover(self.info, table, compile_template(text, ""), in_branches)
                for problem in in_branches:
                    self.problems.add(rule.origin, problem.message)
                if found.tracked and (text == rule.where or not isinstance(rule.test, Reconciles)):
                    raise MistakeError(NO_CHANGES_HERE)
                for key in found.tracked:
                    if tracked is not None and key not in tracked:
                        raise MistakeError(
                            f"{table.key} does not read changes() or touched() of {key}, so "
                            "neither can its measures. Use the ref() or source() alone."
                        )
                reads |= found.inputs
        return replace(rule, reads=tuple(key for key in reads if key != table.key))

    def check_freshness(self, table: Table, config: Config, is_valid: bool = True) -> None:
        if config.invalid & {"freshness", "loaded_at_field"}:
            return
        if "freshness" not in config.values:
            if is_valid:
                self.problems.add(
                    origin_of(table, "freshness"),
                    f"{table.key} has no freshness rule. Give it freshness: {{warn_after: 26h, "
                    "error_after: 50h}, or say why not with freshness: {reason: ...}.",
                )
        elif table.freshness.event != Ages() and not table.freshness.loaded_at_field:
            self.problems.add(
                origin_of(table, "freshness"),
                f"freshness of {table.key} limits the newest event, but names no loaded_at_field.",
            )

    def check_grain(self, model: Model, config: Config) -> None:
        if model.grain and model.no_grain and "no_grain" not in config.inherited:
            self.problems.add(
                origin_of(model, "no_grain"),
                f"{model.key} says no_grain, but has the grain {', '.join(model.grain)}. "
                "Remove one of them.",
            )
        elif not (model.grain or model.no_grain or config.invalid & _GRAIN_KEYS):
            keys = "grain" if isinstance(model, WatchedTable) else "unique_key or grain"
            self.problems.add(
                model.origin,
                f"{model.key} has no grain, so repeated rows would go unseen. Set {keys}, "
                "test a column as both unique and not_null, or say why not with no_grain.",
            )

    def _check_materialization(self, model: Model, config: Config) -> None:
        if config.invalid & {"materialized", "unique_key", "partition_by", "incremental_strategy"}:
            return
        origin = origin_of(model, "materialized")
        if problem := consistency.find_strategy_problem(model):
            key = "incremental_strategy" if model.incremental_strategy else "materialized"
            is_own = key not in config.inherited
            self.problems.add(origin_of(model, key) if is_own else model.origin, problem)
        if model.materialized in ("table", "view"):
            for key in INCREMENTAL_ONLY:
                if key in config.values:
                    self.problems.add(
                        origin_of(model, key),
                        f"{key} would do nothing, since {model.key} is a {model.materialized}. "
                        "Set materialized: incremental, or remove it.",
                    )
        if model.materialized == "view" and model.language == "python":
            self.problems.add(origin, f"{model.key} is Python, so cannot be a view. Use table.")
        if custom := self.materializations.get(model.materialized):
            for key in custom.required:
                if key not in config.values and key not in config.invalid:
                    self.problems.add(
                        origin,
                        f'{model.key} needs the config "{key}", which the materialization '
                        f"{model.materialized} requires.",
                    )

    def _apply_discovery(self, model: Model, found: Discovery, config: Config) -> Model:
        if not config.invalid and (problem := _find_template_problem(model, found)):
            self.problems.add(model.origin, problem)
        parts: list[Any] = [found.code, found.values]
        parts.append([getattr(model, key) for key in _DECIDES_ROWS])
        if custom := self.materializations.get(model.materialized):
            parts.append(custom.fingerprint(self.info, model))
        named = {**(found.files or {model.origin.file: found.code}), **found.values}
        named |= {f"config {key}": getattr(model, key) for key in _DECIDES_ROWS}
        named |= {"timezone": self.info.timezone} | (
            {custom.file.path: parts[-1]} if custom else {}
        )
        hashed = {name: _hash([part])[:8] for name, part in named.items()}
        model = replace(model, version_parts=tuple(parts), code_parts=hashed)
        return replace(
            model,
            inputs=tuple(found.inputs),
            tracked=tuple(found.tracked),
            uses_as_of="as_of" in found.names or bool(custom and custom.uses_as_of),
            keys_follow_as_of=found.keys_follow_as_of,
            builds_on_this=bool(custom and "this" in custom.words),
            code_version=compute_code_version(model, self.info.timezone),
        )


def _find_template_problem(model: Model, found: Discovery) -> str | None:
    appends = model.materialized == "incremental" and model.incremental_strategy == "append"
    if found.is_blank:
        return f"{model.key} has no SQL. Write a select."
    if found.reads_itself:
        return (
            f"{model.key} reads {{{{ this }}}} in a full build, when there may be no such table. "
            "Make the model incremental, and read it under {% if is_incremental() %}."
        )
    if found.sets_only_when_patching:
        return (
            "How a table is built is settled before is_incremental() is known, so this "
            "config.set() would do nothing. Move it out of that branch."
        )
    if found.partial_inputs:
        return (
            f"affected_keys replaces all rows of its keys, but {model.key} selects only the "
            f"changes of {found.partial_inputs[0]}, so earlier rows would be lost. Outside the "
            "block, select from the whole table, where {{ is_affected(...) }}."
        )
    if found.filters_by_affected and not found.has_affected_keys:
        return (
            "is_affected() needs the keys to rebuild. "
            "Add {% call affected_keys() %} select ... {% endcall %}."
        )
    if found.has_affected_keys and (appends or not (model.partition_by or model.unique_key)):
        return (
            f"affected_keys names the keys to rebuild, but {model.key} replaces no rows by key. "
            "Give it a partition_by or a unique_key, and merge or delete+insert."
        )
    if appends and not found.tracked and "is_incremental" not in found.names:
        return (
            f"{model.key} would append all of its rows again on every run. Select from "
            "changes(...), or filter under is_incremental()."
        )
    return None


def to_fields(kind: type[Table], config: Config) -> dict[str, Any]:
    """Convert the config to arguments of `Source` or `Model`."""
    names = {field.name for field in dataclass_fields(kind)} & config.built_in
    docs = config.values.get("persist_docs", {})
    return {key: value for key, value in config.values.items() if key in names} | {
        "freshness": _merge_freshness(config),
        "persist_relation_docs": docs.get("relation", False),
        "persist_column_docs": docs.get("columns", False),
        "settings": config.settings,
    }


def _merge_freshness(config: Config) -> Freshness:
    rule: Freshness = config.values.get("freshness", Freshness())
    field = rule.loaded_at_field or config.values.get("loaded_at_field")
    event = rule.arrival if field and rule.event == Ages() else rule.event
    return replace(rule, loaded_at_field=field, event=event)


def describe_column(column: Column) -> tuple[Any, ...]:
    """Give all that decides how a file's column is read, for a code version."""
    own = [column.format.list_value_settings()] if column.format else []
    return (column.name, str(column.data_type), column.aliases, column.optional, *own)


def compute_code_version(model: Model, timezone: str) -> str:
    return _hash([*model.version_parts[:2], timezone, *model.version_parts[2:]])


def _hash(parts: list[Any]) -> str:
    text = json.dumps(parts, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
