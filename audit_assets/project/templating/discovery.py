"""Finds what a template reads and declares, by rendering it in every mode at load."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from audit_assets.errors import Origin
from audit_assets.project.model.invocation import (
    Bindings,
    Invocation,
    bind_placeholders,
    name_changes,
    name_whole,
)
from audit_assets.project.model.tables import Table
from audit_assets.project.parsing.documents import Node
from audit_assets.project.problems import MistakeError, Problems
from audit_assets.project.templating.compiler import Outline, Template, TemplateCall
from audit_assets.project.templating.config_access import (
    BUILD_OPTIONS,
    custom_values_read,
    declared_settings,
    table_after_sets,
)
from audit_assets.project.templating.scope import ProjectInfo, Scope
from audit_assets.project.validation.hardcoded_tables import refuse_hardcoded_tables
from audit_assets.sql.analysis import Analysis, analyze, analyze_snippet

# Fixed, so that no code version depends on today. They differ in every part of a date.
_DAY, _OTHER_DAY = date(2001, 2, 15), date(2012, 11, 6)


@dataclass
class Discovery:
    inputs: dict[str, None] = field(default_factory=dict)
    tracked: dict[str, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """Every name that it, or a macro it calls, looks up."""
    code: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)
    """The fingerprints of a template and of the macros that it calls, by the file of each."""
    values: dict[str, Any] = field(default_factory=dict)
    has_affected_keys: bool = False
    filters_by_affected: bool = False
    keys_follow_as_of: bool = False
    is_blank: bool = False
    reads_itself: bool = False
    """In a full build."""
    sets_only_when_patching: bool = False
    partial_inputs: tuple[str, ...] = ()
    """The inputs of which a model with `affected_keys` selects nothing but the changes."""


def read_config(
    info: ProjectInfo, table: Table, template: Template, problems: Problems
) -> dict[str, Node]:
    """Return the arguments of the template's `config()` calls, each with its line."""
    outlines = [template.outline, *_find_macros(info, template.outline, ()).values()]
    calls = [call for outline in outlines for call in outline.calls if call.function == "config"]
    if not calls:
        return {}
    scope = _lenient_scope(info, table)
    # Until its config is known the template may well fail. If it still does, `discover` says so.
    finished = False
    with suppress(MistakeError):
        template.render(scope.names())
        finished = True
    lines = {
        key: Origin(call.origin.file, line)
        for call in reversed(calls)
        for key, line in call.keyword_lines.items()
    }
    found: dict[str, Node] = {}
    for settings in declared_settings(scope.config):
        for key, value in settings.items():
            origin = lines.get(key, calls[0].origin)
            if key in found:
                problems.add(origin, f'"{key}" is set by two config() calls. Keep one.')
            try:
                found[key] = Node.of(value, key, origin, problems)
            except Exception as error:
                problems.add(origin, f"config() cannot read {key}: {error}")
    if finished:
        _check_unconditional(info, table, template, scope, calls[0].origin, problems)
    return found


def _check_unconditional(
    info: ProjectInfo,
    table: Table,
    template: Template,
    first: Scope,
    origin: Origin,
    problems: Problems,
) -> None:
    """Refuse a `config()` that depends on the run, since config is read only once, at load."""
    run = Invocation(_OTHER_DAY, _DAY, _DAY, True, True, True, True, True, "explain", _discard)
    other = _lenient_scope(info, table)
    other.invocation, other.bindings = run, Bindings(is_incremental=True)
    with suppress(Exception):
        template.render(other.names())
        if declared_settings(other.config) != declared_settings(first.config):
            problems.add(
                origin,
                "config() is read once, at load, so it cannot depend on is_incremental(), flags "
                "or as_of. For one run, use config.set().",
            )


def discover(info: ProjectInfo, table: Table, template: Template, problems: Problems) -> Discovery:
    """Find its inputs. A failed render raises; mistakes in other branches go to `problems`."""
    found, dispatched, build_options = Discovery(), set(), []
    for is_incremental in (False, True):
        scope = _scope(info, table, is_incremental=is_incremental)
        try:
            sql = template.render(scope.names()).strip()
        except MistakeError:
            _record_calls(info, table, template.outline.calls, found, problems)
            raise
        usage = scope.usage
        body, keys = _analyze_outline(info, table, template, is_incremental)
        with problems.collecting(Origin(template.file or table.origin.file, 1)):
            for analysis in filter(None, (body, keys)):
                refuse_hardcoded_tables(analysis, info.keys, set(usage.inputs) - {table.key})
        if not is_incremental and body.reads(name_whole(table.key)) and body.statement:
            found.reads_itself = True
        after = table_after_sets(scope.config)
        build_options.append([getattr(after, key, None) for key in BUILD_OPTIONS])
        found.inputs |= usage.inputs
        found.tracked |= usage.tracked
        found.values |= usage.values | custom_values_read(scope.config)
        found.code += [sql, usage.affected_keys or ""]
        found.is_blank |= not sql
        found.filters_by_affected |= usage.filters_by_affected
        dispatched |= usage.macros
    found.has_affected_keys = usage.affected_keys is not None
    found.sets_only_when_patching = build_options[0] != build_options[1]
    if found.has_affected_keys:
        followed = tuple(key for key in usage.tracked if body.reads(name_changes(key)))
        # Beside a table that it reads whole, changes may be no more than a filter.
        if followed and not any(body.reads(name_whole(key)) for key in (*usage.inputs, table.key)):
            found.partial_inputs = followed

    macros = _find_macros(info, template.outline, dispatched)
    for outline in (template.outline, *(macros[name] for name in sorted(macros))):
        found.names |= outline.names
        found.code.append(outline.fingerprint)
        _record_calls(info, table, outline.calls, found, problems)
    found.files[template.file] = [template.outline.fingerprint]
    for name in sorted(macros):
        found.files.setdefault(info.macros[name].origin.file, []).append(macros[name].fingerprint)
    if found.has_affected_keys and "as_of" in found.names:
        later = _scope(info, table, is_incremental=True, as_of=_OTHER_DAY)
        template.render(later.names())
        found.keys_follow_as_of = later.usage.affected_keys != usage.affected_keys
    return found


def _analyze_outline(
    info: ProjectInfo, table: Table, template: Template, is_incremental: bool
) -> tuple[Analysis, Analysis | None]:
    """Analyse the SQL and its `affected_keys` block, with a placeholder for each table."""
    scope = _scope(info, table)
    scope.bindings = bind_placeholders(is_incremental=is_incremental)
    body = analyze_snippet(template.render(scope.names()))
    keys = scope.usage.affected_keys
    return body, analyze(keys) if keys else None


def find_tables(
    info: ProjectInfo, table: Table, template: Template, problems: Problems
) -> list[str]:
    """Find the tables that a check reads, while it is not yet known whose config it sees."""
    scope = _lenient_scope(info, table)
    template.render(scope.names())
    found = Discovery(inputs=scope.usage.inputs)
    _record_calls(info, table, template.outline.calls, found, problems)
    return list(found.inputs)


def try_advice(info: ProjectInfo, table: Table, template: Template) -> None:
    """Render a rule's advice once, so that a mistake in it shows before the rule fails."""
    template.render(_scope(info, table).names() | {"values": ["example"]})


def _lenient_scope(info: ProjectInfo, table: Table) -> Scope:
    """Make a scope in which missing config is no mistake, to render before the config is known."""
    scope = _scope(info, table)
    get = scope.config.get
    vars(scope.config).update(
        get=lambda key, default="": get(key, default), require=lambda key: get(key, "")
    )
    return scope


def _scope(
    info: ProjectInfo, table: Table, *, is_incremental: bool = False, as_of: date = _DAY
) -> Scope:
    invocation = Invocation(as_of, log=_discard)
    return Scope(info, table, invocation, Bindings(is_incremental), loaded=False)


def _discard(message: str) -> None:
    """Drop a message, so that `log()` prints when a model is built and not at each load."""


def _find_macros(info: ProjectInfo, start: Outline, more: Iterable[str]) -> dict[str, Outline]:
    reached: dict[str, Outline] = {}
    pending = [*_macro_names(info, start), *more]
    while pending:
        name = pending.pop()
        if name not in reached:
            reached[name] = info.macros[name].outline
            pending += _macro_names(info, reached[name])
    return reached


def _macro_names(info: ProjectInfo, outline: Outline) -> list[str]:
    dispatched = [
        str(call.arguments[0])
        for call in outline.calls
        if call.function == "adapter.dispatch" and call.arguments
    ]
    names = [name if name in info.macros else info.dispatch(name) for name in outline.names]
    return sorted(filter(None, [*names, *map(info.dispatch, dispatched)]))


def _record_calls(
    info: ProjectInfo,
    table: Table,
    calls: Iterable[TemplateCall],
    found: Discovery,
    problems: Problems,
) -> None:
    """Record calls with constant arguments, even those that no render at load reaches."""
    for call in calls:
        with problems.collecting(call.origin):
            name = str(call.arguments[0]) if call.arguments else ""
            if key := _resolve_table(info, call):
                found.inputs[key] = None
            elif call.function in ("changes", "touched") and call.inner:
                if key := _resolve_table(info, call.inner):
                    found.tracked[key] = None
            elif call.function == "var" and name in info.vars:
                found.values[f"var {name}"] = info.vars[name]
            elif call.function == "env_var" and name:
                found.values[f"env_var {name}"] = os.environ.get(name)
            elif call.function in ("config.get", "config.require") and name in info.custom_configs:
                setting = table.settings.get(name)
                found.values[f"config {name}"] = setting.value if setting else None


def _resolve_table(info: ProjectInfo, call: TemplateCall) -> str | None:
    if call.function not in ("ref", "source") or not call.arguments or not call.is_constant:
        return None
    return (info.model_key if call.function == "ref" else info.source_key)(*call.arguments)
