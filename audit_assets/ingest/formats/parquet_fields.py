"""Lists a Parquet file's columns, and the values inside them that path aliases name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher, fold_name
from audit_assets.ingest.values.cells import show
from audit_assets.project.model.json_paths import ValuePath, parse_alias
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import literal


class Field(NamedTuple):
    heading: str
    keys: tuple[str, ...]
    """Its path in the file's schema."""
    sql: str
    """Over the file's columns, which are named stored0, stored1 and so on."""
    type: Any
    """DuckDB's."""
    is_in_list: bool = False


def list_fields(
    names: Sequence[str], types: Sequence[Any], source: Source, matcher: HeaderMatcher
) -> list[Field]:
    columns = [Field(name, (name,), f"stored{at}", types[at]) for at, name in enumerate(names)]
    inner, opened = [], set()
    for alias in (alias for column in source.columns for alias in column.aliases):
        path = parse_alias(alias)
        if not path or path.levels_up or fold_name(alias) in map(fold_name, names):
            continue
        head = _find(columns, str(path.steps[0]))
        if head and (field := _follow(head, path, alias)):
            inner.append(field._replace(heading=alias))
            if matcher.find_columns([head.heading]) == matcher.find_columns([alias]):
                opened.add(head.sql)  # By its own name it would fill the same column.
    outer = [c._replace(heading=f"{c.heading} (nested)") if c.sql in opened else c for c in columns]
    return outer + inner


def _follow(field: Field, path: ValuePath, alias: str) -> Field | None:
    for step in path.steps[1:]:
        if field.type.id == "struct" and isinstance(step, str):
            children = [
                Field(
                    name,
                    (*field.keys, name),
                    f"struct_extract_at({field.sql}, {at})",
                    kind,
                    field.is_in_list,
                )
                for at, (name, kind) in enumerate(field.type.children, start=1)
            ]
            if not (child := _find(children, step)):
                return None
            field = child
        elif field.type.id == "list" and isinstance(step, int):
            kind = field.type.children[0][1]
            field = Field("", field.keys, f"{field.sql}[{step + 1}]", kind, True)
        elif field.type.id == "map" and str(field.type.children[0][1]) == "VARCHAR":
            kind = field.type.children[1][1]
            field = Field("", field.keys, f"{field.sql}[{literal(str(step))}]", kind, True)
        elif field.type.id == "list":
            raise UnreadableError(
                f"{show(field.keys[0])} holds a list, so {alias} is not one value",
                remedy="Pick one with [0] in the alias, or export a row for each",
            )
        else:
            return None
    return field


def _find(fields: Sequence[Field], name: str) -> Field | None:
    exact = [field for field in fields if field.heading == name]
    found = exact or [field for field in fields if fold_name(field.heading) == fold_name(name)]
    if found[1:]:
        raise UnreadableError(f"two of its fields are named {show(name)}", remedy="Rename one")
    return found[0] if found else None
