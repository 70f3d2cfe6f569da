"""Finds the table that a `ref()`, a `source()` or a plain name stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from audit_assets.project.problems import MistakeError, suggest


@dataclass(frozen=True)
class TableNames:
    keys: Collection[str]

    @cached_property
    def models(self) -> Mapping[str, list[str]]:
        """The keys of the models that answer to each name, with or without its layer."""
        found: dict[str, list[str]] = {}
        for key in self.keys:
            layer, _, name = key.partition(".")
            if layer != "bronze":
                found[key] = [key]
                found.setdefault(name, []).append(key)
        return found

    def model_key(self, *arguments: Any) -> str:
        name = _last_name("ref", arguments)
        found = self.models.get(name, [])
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f"ref('{key}')" for key in found)
            raise MistakeError(f'Several models are named "{name}". Write {choices}.')
        if f"bronze.{(source := name.removeprefix('bronze.'))}" in self.keys:
            raise MistakeError(f"\"{name}\" is a source, not a model. Write source('{source}').")
        known = [other for other in self.models if ("." in other) == ("." in name)]
        raise MistakeError(f'There is no model "{name}".{suggest(name, known)}')

    def source_key(self, *arguments: Any) -> str:
        name = _last_name("source", arguments)
        if f"bronze.{name}" not in self.keys:
            known = [key.partition(".")[2] for key in self.keys if key.startswith("bronze.")]
            raise MistakeError(f'There is no source "{name}".{suggest(name, known)}')
        return f"bronze.{name}"

    def table_key(self, name: str) -> str:
        """Find a table by `layer.name`. A name alone means a model, or else a source."""
        if name in self.keys:
            return name
        found = [key for key in self.keys if key.endswith(f".{name}")]
        return found[0] if len(found) == 1 else self.model_key(name)


def _last_name(function: str, arguments: tuple[Any, ...]) -> str:
    """Return the last argument. dbt puts a package or a group first, which means nothing here."""
    if len(arguments) not in (1, 2):
        raise MistakeError(f"{function}() takes a name, such as {function}('orders').")
    return str(arguments[-1])
