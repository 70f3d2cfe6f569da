"""The `config` object of templates, Python models and materializations."""

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from audit_assets.project.model.tables import Model, Setting, Table
from audit_assets.project.parsing import config_keys
from audit_assets.project.parsing.documents import Node
from audit_assets.project.problems import MistakeError, Problems, suggest

_READERS = config_keys.source_keys("UTC") | config_keys.model_keys("UTC")
BUILD_OPTIONS = ("full_refresh", "incremental_strategy", "on_schema_change", "never_shrinks")
_SETTABLE = ("tags", "meta", "persist_docs", *BUILD_OPTIONS)
_LOOSENING = {"on_schema_change": "ignore", "never_shrinks": False}


class ConfigAccess:
    """Reads and sets config. The sandbox hides its state, which the functions below expose."""

    def __init__(self, table: Table, custom: Collection[str], *, is_building: bool = False) -> None:
        self._is_building = is_building
        self._table = table
        self._custom = custom
        self._read: dict[str, Any] = {}
        self._declared: list[dict[str, Any]] = []

    def __call__(self, mapping: dict[str, Any] | None = None, /, **settings: Any) -> str:
        """Record settings for loading. In a run, their values are in the table already."""
        self._declared.append({**(mapping or {}), **settings})
        return ""

    def get(self, key: str, default: Any = None) -> Any:
        self._check_known(key)
        setting = self._table.settings.get(key)
        value = setting.value if setting else None
        if key in self._custom:
            self._read.setdefault(f"config {key}", value)
        return default if value is None else copy.deepcopy(value)

    def require(self, key: str) -> Any:
        value = self.get(key)
        if value is None:
            raise MistakeError(
                f'{self._table.key} requires the config "{key}", which is not set. '
                "Set it in config(), in its properties or in audit_project.yml."
            )
        return value

    def set(self, key: str, value: Any) -> str:
        self._check_known(key)
        table, problems = self._table, Problems()
        try:
            node = Node.of(value, key, table.origin, problems)
            changes = {} if key in self._custom else self._changed_fields(key, node)
        except MistakeError as mistake:
            raise MistakeError(str(mistake)) from None  # The renderer knows the very line.
        if problems:
            raise MistakeError(" ".join(problem.message for problem in problems))
        settings = {**table.settings, key: Setting(node.plain(), table.origin)}
        self._table = replace(table, settings=settings, **changes)
        return ""

    def persist_relation_docs(self) -> bool:
        return self._table.persist_relation_docs

    def persist_column_docs(self) -> bool:
        return self._table.persist_column_docs

    def _changed_fields(self, key: str, node: Node) -> dict[str, Any]:
        table = self._table
        if key not in _SETTABLE or not isinstance(table, Model):
            raise MistakeError(
                f'config.set() cannot change "{key}" of {table.key}: that could loosen its checks. '
                f"Declare it with config(). Custom keys can be set, and {', '.join(_SETTABLE)}."
            )
        value = _READERS[key](node)
        if key in _LOOSENING and value == _LOOSENING[key] != getattr(table, key):
            raise MistakeError(
                f"config.set() cannot loosen {key} of {table.key}. Declare it with config()."
            )
        if self._is_building and key in BUILD_OPTIONS and value != getattr(table, key):
            raise MistakeError(
                f"config.set() comes too late for {key}: Python runs once the build of "
                f"{table.key} is under way. Declare it with config()."
            )
        if key == "persist_docs":
            return {
                "persist_relation_docs": value.get("relation", False),
                "persist_column_docs": value.get("columns", False),
            }
        return {key: value}

    def _check_known(self, key: str) -> None:
        if key not in _READERS and key not in self._custom:
            raise MistakeError(
                f'Unknown config key "{key}" in {self._table.key}. Keys of your own go under '
                f"custom_configs in audit_project.yml.{suggest(key, [*_READERS, *self._custom])}"
            )


def table_after_sets(config: ConfigAccess) -> Table:
    return config._table


def custom_values_read(config: ConfigAccess) -> dict[str, Any]:
    return config._read


def declared_settings(config: ConfigAccess) -> list[dict[str, Any]]:
    """Return the arguments of each `config(...)` call."""
    return config._declared
