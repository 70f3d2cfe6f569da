"""Finds the columns by which a person knows a source's row, such as an order's id."""

import re
from collections.abc import Iterator
from dataclasses import replace

from audit_assets.project.model.feeds import FromDatabase
from audit_assets.project.model.rules import Unique
from audit_assets.project.model.tables import BATCH_COLUMNS, Project, Role, Source

_ID = re.compile(r"id|id_\w+|\w+_id", re.IGNORECASE)


def attach_identifiers(project: Project) -> Project:
    """Give each source its `identified_by`. Its grain is only a row's place in a file."""
    identified = {}
    for source in project.sources:
        own = {column.name.lower(): column.name for column in source.columns}
        for key in _list_keys(project, source):
            names = [name.lower() for name in key if name not in BATCH_COLUMNS]
            if names and own.keys() >= set(names):
                identified[source.key] = replace(
                    source, identified_by=tuple(map(own.__getitem__, names))
                )
                break
    return replace(project, tables={**project.tables, **identified})


def _list_keys(project: Project, source: Source) -> Iterator[tuple[str, ...]]:
    """Yield what may be the source's key, the surest first."""
    if isinstance(source.feed, FromDatabase):
        yield source.feed.key
    yield from (rule.test.columns for rule in source.rules if isinstance(rule.test, Unique))
    readers = [model for model in project.models if source.key in model.inputs]
    # A model that keeps each key's last row has the source's own key, and a summary has another.
    yield from (model.grain for model in readers if model.latest_by)
    yield from (model.grain for model in readers if any(map(_ID.fullmatch, model.grain)))
    yield from ((name,) for name, role in source.history.roles.items() if role is Role.ID)
    yield from ((column.name,) for column in source.columns if _ID.fullmatch(column.name))
    yield from (model.grain for model in readers)
