"""The names that templates, Python models and materializations see, and how they were used."""

import copy
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.model.tables import Project, Source, Table, Target
from audit_assets.project.parsing.table_names import TableNames
from audit_assets.project.problems import MistakeError, Problems, suggest
from audit_assets.project.templating import compiler
from audit_assets.project.templating.config_access import ConfigAccess

_REQUIRED: Any = object()
BUILT_IN_NAMES = (
    *("ref", "source", "this", "changes", "touched", "affected_keys", "is_affected"),
    *("is_incremental", "config", "var", "env_var", "flags", "target", "as_of", "timezone"),
    *("model", "log", "return", "exceptions", "adapter", "execute", "timedelta"),
    *("literal", "quote", "zip", "range", "dict"),
)


@dataclass(frozen=True)
class ProjectInfo(TableNames):
    """What templates may know of the project, also while it is still being loaded."""

    timezone: str
    target: Target
    vars: Mapping[str, Any]
    macros: Mapping[str, compiler.Definition]
    custom_configs: Collection[str]
    mirrors: Collection[str] = ()
    """The sources that show exactly their origin's current rows."""

    @classmethod
    def of(cls, project: Project) -> "ProjectInfo":
        macros = compiler.load_macros(project.macros, Problems())
        zone, own_keys = project.timezone, project.custom_configs
        info = cls(project.tables, zone, project.target, project.vars, macros, own_keys)
        return info.with_sources(project.sources)

    def with_sources(self, tables: Iterable[Table]) -> "ProjectInfo":
        mirrors = [t.key for t in tables if isinstance(t, Source) and t.mirror_key]
        return replace(self, mirrors=mirrors)

    def dispatch(self, name: str) -> str | None:
        candidates = (f"{self.target.type}__{name}", f"default__{name}")
        return next((found for found in candidates if found in self.macros), None)


class Relation(str):
    """A table in a template: prints as SQL, and remembers which table it is."""

    key: str
    schema: str
    name: str
    identifier: str
    is_mirror: bool

    @classmethod
    def of(cls, key: str, text: str, *, is_mirror: bool = False) -> "Relation":
        made = cls(text)
        made.key, made.is_mirror = key, is_mirror
        made.schema, _, made.name = key.partition(".")
        made.identifier = made.name
        return made


@dataclass(frozen=True)
class _Predicate:
    """A function that refuses to be a condition, where its bare name would count as true."""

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
    """The state of one render. With `loaded`, it may read only the inputs found at load."""

    def __init__(
        self,
        info: ProjectInfo,
        table: Table,
        invocation: Invocation,
        bindings: Bindings,
        *,
        loaded: bool = True,
        is_building: bool = False,
    ) -> None:
        self.info = info
        self.table = table
        self.invocation = invocation
        self.bindings = bindings
        self.config = ConfigAccess(table, info.custom_configs, is_building=is_building)
        self.usage = Usage()
        self._loaded = loaded
        self._is_naming_keys = False

    def names(self) -> dict[str, Any]:
        """Return every name that a template sees."""
        macros = {name: found.macro for name, found in self.info.macros.items()}
        by_dispatch = {
            name: macros[chosen]
            for name in {full.partition("__")[2] for full in macros}
            if (chosen := self.info.dispatch(name))
        }
        own = {
            "ref": lambda *names: self.read(self.info.model_key(*names)),
            "source": lambda *names: self.read(self.info.source_key(*names)),
            "this": self._make_relation(self.table.key),
            "changes": self.changes,
            "touched": self.touched,
            "affected_keys": self._affected_keys,
            "is_affected": self._is_affected,
            "is_incremental": _Predicate("is_incremental", self.bindings.is_incremental),
            "return": _return,
            "execute": True,
            "timedelta": timedelta,
        }
        if given := self.invocation.macro_values:
            own[compiler.MACRO_VALUES] = {
                name if name in macros else self.info.dispatch(name): value
                for name, value in given.items()
            }
        return by_dispatch | macros | self.shared_names() | own

    def shared_names(self) -> dict[str, Any]:
        """Return the names that Python models and materializations see too."""
        run, table, target = self.invocation, self.table, self.info.target
        return {
            "config": self.config,
            "var": self.var,
            "env_var": self.env_var,
            "as_of": run.as_of,
            "timezone": self.info.timezone,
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
        return self._make_relation(key)

    def _make_relation(self, key: str) -> Relation:
        return Relation.of(key, self.bindings.relation(key), is_mirror=key in self.info.mirrors)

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
        if name in self.info.vars:
            self.usage.values[f"var {name}"] = self.info.vars[name]
            return copy.deepcopy(self.info.vars[name])
        if default is _REQUIRED:
            raise MistakeError(
                f'There is no var "{name}". Add it under vars in audit_project.yml, or give a '
                f"default.{suggest(name, self.info.vars)}"
            )
        return default

    def env_var(self, name: str, default: Any = _REQUIRED) -> Any:
        if name in self.invocation.env_vars:
            return self.invocation.env_vars[name]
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
        chosen = self.info.dispatch(macro_name)
        if chosen is None:
            raise MistakeError(
                f'No macro "{self.info.target.type}__{macro_name}" or "default__{macro_name}".'
                + suggest(f"default__{macro_name}", self.info.macros)
            )
        self.usage.macros.add(chosen)
        return partial(compiler.call_macro, self.info.macros[chosen].macro)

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
    raise compiler.ReturnedError(value)


def _raise(message: Any) -> NoReturn:
    raise MistakeError(str(message))
