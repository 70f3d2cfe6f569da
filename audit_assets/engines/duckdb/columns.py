"""How a DuckDB table stores its columns.

Ids seldom repeat. Compressing them takes four times as long as storing them and saves some ten
bytes a value, and every patch must then unpack them to find its keys. So they are left as they are.
"""

from collections.abc import Mapping, Set

from audit_assets.project.model.tables import Project
from audit_assets.sql.quoting import quote


def id_names(project: Project) -> frozenset[str]:
    """Return the names, in lower case, of the columns that are by themselves a model's grain."""
    return frozenset(model.grain[0].lower() for model in project.models if len(model.grain) == 1)


def is_text_id(name: str, kind: str, ids: Set[str]) -> bool:
    return kind == "VARCHAR" and name.lower() in ids


def column_definitions(types: Mapping[str, str], ids: Set[str]) -> str:
    """Return what `create table` takes in its parentheses."""
    return ", ".join(
        f"{quote(name)} {kind}" + " using compression uncompressed" * is_text_id(name, kind, ids)
        for name, kind in types.items()
    )
