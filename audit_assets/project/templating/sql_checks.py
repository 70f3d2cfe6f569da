"""Reads the files in `checks/`. Each becomes a rule on one table."""

from collections.abc import Mapping

from audit_assets.errors import Origin
from audit_assets.project.model.rules import NO_CHANGES_HERE, Rule, SqlCheck
from audit_assets.project.model.tables import Source, Table
from audit_assets.project.parsing import values
from audit_assets.project.parsing.data_tests import OPTIONS, read_options
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.files import File
from audit_assets.project.parsing.values import Fields
from audit_assets.project.problems import MistakeError, Problems
from audit_assets.project.templating.compiler import compile_template
from audit_assets.project.templating.discovery import discover, find_tables, read_config
from audit_assets.project.templating.scope import ProjectInfo
from audit_assets.project.validation.graph import Tables

_KEYS = ("table", "new_files_only", "by_key", *(key for key in OPTIONS if key != "where"))


def read_check(
    file: File, info: ProjectInfo, tables: Tables, depths: Mapping[str, int], problems: Problems
) -> tuple[str, Rule] | None:
    """Return the key of the table that the check guards, and its rule."""
    origin = Origin(file.path, 1)
    template = compile_template(file.text, file.path)
    stand_in = Table(layer="checks", name=file.name, origin=origin)
    config = read_config(info, stand_in, template, problems)
    fields = Fields(Node(config, "config", origin, problems), _KEYS, "the config of a check")
    options = read_options(fields)
    # `table=ref('x')` arrives as the quoted relation.
    key = fields.get("table", lambda node: info.table_key(values.text(node).replace('"', "")), None)
    if key is None and ("table" in fields.nodes or "table" in fields.misspelled):
        return None
    if key is None:
        named = find_tables(info, stand_in, template, problems)
        if not named:
            raise MistakeError(
                "This check reads no table, so it guards none. Use ref() or source(), or "
                "{{ this }} with config(table=...)."
            )
        key = max(named, key=lambda key: (depths[key], getattr(tables[key], "release", False)))
    found = discover(info, tables[key], template, problems)
    if key not in found.inputs and "this" not in found.names:
        raise MistakeError(f"This check guards {key} but never reads it. Select from it.")
    if found.tracked:
        raise MistakeError(NO_CHANGES_HERE)
    if found.is_blank:
        raise MistakeError("This check has no SQL. Select the offending rows.")
    if fields.get("new_files_only", values.flag, False):
        if not isinstance(tables[key], Source):
            raise MistakeError(
                f"new_files_only is for a check on a source, and {key} has no files."
            )
        options["new_files_only"] = True
    if by_key := fields.get("by_key", values.column, None):
        if "new_files_only" in options:
            raise MistakeError(
                "new_files_only reads no old row, so it needs no by_key. Remove one."
            )
        options["by_key"] = by_key
    reads = tuple(other for other in found.inputs if other != key)
    return key, Rule(file.name, SqlCheck(file.text), origin, reads=reads, **options)
