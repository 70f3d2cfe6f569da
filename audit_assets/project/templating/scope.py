"""The names that templates, Python models and materializations see, and how they were used."""

import copy
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, NoReturn

from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.model.tables import Project, Table, Target
from audit_assets.project.problems import MistakeError, Problems, suggest
from audit_assets.project.templating.compiler import (
    Definition,
    ReturnedError,
    call_macro,
    load_macros,
)
from audit_assets.project.templating.config_access import ConfigAccess

_REQUIRED: Any = object()
BUILT_IN_NAMES = (
    *("ref", "source", "this", "changes", "touched", "affected_keys", "is_affected"),
    *("is_incremental", "config", "var", "env_var", "flags", "target", "as_of", "timezone"),
    *("model", "log", "return", "exceptions", "adapter", "execute", "timedelta"),
    *("literal", "quote", "zip", "range", "dict"),
)


@dataclass(frozen=True)
class World:
    """What templates may know of the project, also while it is still being loaded."""

    timezone: str
    target: Target
    vars: Mapping[str, Any]
    macros: Mapping[str, Definition]
    keys: Collection[str]
    custom_configs: Collection[str]

    @classmethod
    def of(cls, project: Project) -> "World":
        macros = load_macros(project.macros, Problems())
        return cls(
            project.timezone,
            project.target,
            project.vars,
            macros,
            project.tables,
            project.custom_configs,
        )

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
        """By `layer.name`; by name alone a model, or else a source."""
        if name in self.keys:
            return name
        found = [key for key in self.keys if key.endswith(f".{name}")]
        return found[0] if len(found) == 1 else self.model_key(name)

    def dispatched(self, name: str) -> str | None:
        candidates = (f"{self.target.type}__{name}", f"default__{name}")
        return next((found for found in candidates if found in self.macros), None)


def _last_name(function: str, arguments: tuple[Any, ...]) -> str:
    """dbt puts a package or a group first, which says nothing here."""
    if len(arguments) not in (1, 2):
        raise MistakeError(f"{function}() takes a name, such as {function}('orders').")
    return str(arguments[-1])


class Relation(str):
    """A table in a template: prints as SQL, and remembers which table it is."""

    key: str
    schema: str
    name: str
    identifier: str

    @classmethod
    def of(cls, key: str, text: str) -> "Relation":
        made = cls(text)
        made.key = key
        made.schema, _, made.name = key.partition(".")
        made.identifier = made.name
        return made


@dataclass(frozen=True)
class _Predicate:
    """A function whose bare name, in a condition, would silently count as true."""

    name: str
    answer: bool

    def __call__(self) -> bool:
        return self.answer

    def __bool__(self) -> bool:
        raise MistakeError(f"{self.name} is a function. Write {self.name}().")


@dataclass
class Usage:
    inputs: dict[str, None] = field(default_factory=dict)
    tracked: dict[str, None] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    """The vars and environment variables read."""
    macros: set[str] = field(default_factory=set)
    """Those reached through `adapter.dispatch`."""
    affected_keys: str | None = None
    filters_by_affected: bool = False


class Scope:
    """One render. `loaded` says that the table's inputs are settled, and no other may be read."""

    def __init__(
        self,
        world: World,
        table: Table,
        invocation: Invocation,
        bindings: Bindings,
        *,
        loaded: bool = True,
        is_building: bool = False,
    ) -> None:
        self.world = world
        self.table = table
        self.invocation = invocation
        self.bindings = bindings
        self.config = ConfigAccess(table, world.custom_configs, is_building=is_building)
        self.usage = Usage()
        self._loaded = loaded
        self._is_naming_keys = False

    def names(self) -> dict[str, Any]:
        """Everything a template sees."""
        macros = {name: found.macro for name, found in self.world.macros.items()}
        by_dispatch = {
            name: macros[chosen]
            for name in {full.partition("__")[2] for full in macros}
            if (chosen := self.world.dispatched(name))
        }
        own = {
            "ref": lambda *names: self.read(self.world.model_key(*names)),
            "source": lambda *names: self.read(self.world.source_key(*names)),
            "this": Relation.of(self.table.key, self.bindings.relation(self.table.key)),
            "changes": self.changes,
            "touched": self.touched,
            "affected_keys": self._affected_keys,
            "is_affected": self._is_affected,
            "is_incremental": _Predicate("is_incremental", self.bindings.is_incremental),
            "return": _return,
            "execute": True,
            "timedelta": timedelta,
        }
        return by_dispatch | macros | self.shared_names() | own

    def shared_names(self) -> dict[str, Any]:
        """What Python models and materializations see too."""
        run, table, target = self.invocation, self.table, self.world.target
        return {
            "config": self.config,
            "var": self.var,
            "env_var": self.env_var,
            "as_of": run.as_of,
            "timezone": self.world.timezone,
            "flags": SimpleNamespace(
                FULL_REFRESH=run.full_refresh,
                WHICH=run.which,
                DEBUG=run.debug,
                FAIL_FAST=run.fail_fast,
                STORE_FAILURES=run.store_failures,
                WARN_ERROR=run.warn_error,
                FROM=run.first_day,
                TO=run.last_day,
            ),
            "target": SimpleNamespace(
                name=target.name, type=target.type, schema=table.layer, threads=target.threads
            ),
            "model": SimpleNamespace(
                name=table.name,
                schema=table.layer,
                layer=table.layer,
                unique_id=table.key,
                path=table.origin.file,
                description=table.description,
                tags=list(table.tags),
                meta=copy.deepcopy(dict(table.meta)),
                columns={
                    column.name: {"name": column.name, "description": column.description}
                    for column in table.columns
                },
                config=self.config,
            ),
            "log": self._log,
            "exceptions": SimpleNamespace(raise_compiler_error=_raise, warn=self._log),
            "adapter": SimpleNamespace(dispatch=self._dispatch, type=lambda: target.type),
        }

    def read(self, key: str) -> Relation:
        if self._loaded and key != self.table.key and key not in self.table.upstream:
            raise MistakeError(
                f"{self.table.key} reads {key} in this run, but did not when the project was "
                "loaded, so it may not be built yet. Name it in a plain ref() or source(), which "
                "may stand in an SQL comment."
            )
        self.usage.inputs[key] = None
        return Relation.of(key, self.bindings.relation(key))

    def changes(self, relation: Any) -> str:
        # A key that a row left needs rebuilding too, and only touched() has the row as it was.
        follow = self.bindings.touched if self._is_naming_keys else self.bindings.changes
        return (follow or self.bindings.relation)(self._track("changes", relation))

    def touched(self, relation: Any) -> str:
        return (self.bindings.touched or self.bindings.relation)(self._track("touched", relation))

    def _track(self, function: str, relation: Any) -> str:
        if not isinstance(relation, Relation) or relation.key == self.table.key:
            raise MistakeError(
                f"{function}() takes the ref() or source() of another table, "
                f"such as {function}(source('orders'))."
            )
        if self._loaded and relation.key not in getattr(self.table, "tracked", ()):
            raise MistakeError(
                f"{self.table.key} asks for {function}() of {relation.key} in this run, but did "
                f"not when the project was loaded. Write the ref() or source() inside {function}()."
            )
        self.usage.tracked[relation.key] = None
        return relation.key

    def var(self, name: str, default: Any = _REQUIRED) -> Any:
        if name in self.world.vars:
            self.usage.values[f"var {name}"] = self.world.vars[name]
            return copy.deepcopy(self.world.vars[name])
        if default is _REQUIRED:
            raise MistakeError(
                f'There is no var "{name}". Add it under vars in audit_project.yml, or give a '
                f"default.{suggest(name, self.world.vars)}"
            )
        return default

    def env_var(self, name: str, default: Any = _REQUIRED) -> Any:
        self.usage.values[f"env_var {name}"] = os.environ.get(name)
        return env_var(name, default)

    def _affected_keys(self, caller: Callable[[], str] | None = None) -> str:
        if caller is None or self.usage.affected_keys is not None:
            raise MistakeError(
                "Write one block: {% call affected_keys() %} select ... {% endcall %}."
            )
        self._is_naming_keys = True
        self.usage.affected_keys = caller().strip()
        self._is_naming_keys = False
        return ""

    def _is_affected(self, *expressions: Any) -> str:
        if len(expressions) == 1 and isinstance(expressions[0], list | tuple):
            expressions = tuple(expressions[0])
        partition = getattr(self.table, "partition_by", None)
        keys = (partition,) if partition else getattr(self.table, "unique_key", ())
        if not expressions or (keys and len(expressions) != len(keys)):
            raise MistakeError(
                f"is_affected() takes one expression for each key column: {', '.join(keys)}."
            )
        self.usage.filters_by_affected = True
        return self.bindings.is_affected([str(expression) for expression in expressions])

    def _dispatch(self, macro_name: str, macro_namespace: str | None = None) -> Any:
        chosen = self.world.dispatched(macro_name)
        if chosen is None:
            raise MistakeError(
                f'No macro "{self.world.target.type}__{macro_name}" or "default__{macro_name}".'
                + suggest(f"default__{macro_name}", self.world.macros)
            )
        self.usage.macros.add(chosen)
        return partial(call_macro, self.world.macros[chosen].macro)

    def _log(self, msg: Any, info: bool = False) -> str:
        self.invocation.log(str(msg))
        return ""


def env_var(name: str, default: Any = _REQUIRED) -> Any:
    if name not in os.environ and default is _REQUIRED:
        raise MistakeError(
            f"The environment variable {name} is not set. Set it, or give a default."
        )
    return os.environ.get(name, default)


def _return(value: Any) -> NoReturn:
    raise ReturnedError(value)


def _raise(message: Any) -> NoReturn:
    raise MistakeError(str(message))
