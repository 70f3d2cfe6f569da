"""Refuses invalid columns in a model, and applies `on_schema_change` when its columns change."""

import re
from collections.abc import Collection, Mapping

from audit_assets.errors import BlockedError
from audit_assets.project.model.tables import Model
from audit_assets.sql.quoting import quote
from audit_assets.sql.syntax import fold

_TAKEN = {"_removed", "_sign", "_place", "_top", "_part"}
"""What the build adds to a model's rows on their way."""


def refuse_invalid_columns(model: Model, columns: Mapping[str, str]) -> None:
    selected = {name.lower() for name in columns}
    if taken := sorted(selected & _TAKEN):
        raise BlockedError(f"{model.origin}: the column name {taken[0]} is reserved. Rename it.")
    named = {
        "unique_key": model.unique_key,
        "latest_by": model.latest_by,
        "partition_by": (model.partition_by,) if model.partition_by else (),
    }
    for setting, names in named.items():
        if missing := [name for name in names if name.lower() not in selected]:
            raise BlockedError(
                f"{model.origin}: {setting} names {', '.join(missing)}, which {model.key} does not "
                f"select. Its columns are {', '.join(columns)}."
            )


def refuse_repeated_columns(
    model: Model, columns: Mapping[str, str], inherited: Collection[str]
) -> None:
    """DuckDB numbers the second of two columns with one name, and readers get the first."""
    selected = {name.lower() for name in columns}
    for name in columns:
        stem = re.fullmatch(r"(.+)[_:]1", name.lower())
        is_meant = name in inherited or name.lower() in model.code.lower() or "}}_" in model.code
        if stem and stem[1] in selected and not is_meant and model.language == "sql":
            raise BlockedError(
                f"{model.origin}: it selects two columns called {stem[1]}. Rename one, or use "
                f"`* exclude ({stem[1]})`. If {name} is meant, spell it out in the model."
            )


def apply_schema_policy(
    model: Model, stored: Mapping[str, str], selected: Mapping[str, str]
) -> tuple[dict[str, str], str]:
    """The table's columns after this build, by `on_schema_change`, and a notice if they differ."""
    spellings = {fold(name): name for name in stored}
    selected = {spellings.get(fold(name), name): kind for name, kind in selected.items()}
    added = {name: kind for name, kind in selected.items() if name not in stored}
    removed = [name for name in stored if name not in selected]
    retyped = [
        f"{name} ({stored[name]} to {kind})"
        for name, kind in selected.items()
        if stored.get(name, kind) != kind
    ]
    groups = (("new", list(added)), ("removed", removed), ("retyped", retyped))
    summary = "; ".join(f"{word}: {', '.join(names)}" for word, names in groups if names)
    if not summary:
        return dict(stored), ""
    policy = model.on_schema_change
    if policy == "sync_all_columns":
        return dict(selected), f"The table's columns now follow the model ({summary})."
    # Casting to the stored type could round values without a word, so no other policy does it.
    if policy == "fail" or retyped:
        others = "sync_all_columns" if retyped else "append_new_columns, sync_all_columns or ignore"
        or_else = "" if model.full_refresh is False else ", or run with --full-refresh"
        raise BlockedError(
            f"The columns of {model.key} changed ({summary}) and on_schema_change is {policy}. "
            f"Set it to {others} in {model.origin.file}{or_else}."
        )
    if policy == "ignore":
        return dict(stored), f"The model's columns changed, and the table's did not ({summary})."
    return {**stored, **added}, f"New columns were added, and none was dropped ({summary})."


def conform(relation: str, has: Mapping[str, str], wanted: Mapping[str, str]) -> str:
    """Give the relation exactly the wanted columns. Those that it lacks are null."""
    if list(has.items()) == list(wanted.items()):
        return relation
    present = {fold(name): quote(name) for name in has}
    columns = ", ".join(
        f"cast({present.get(fold(name), 'null')} as {kind}) as {quote(name)}"
        for name, kind in wanted.items()
    )
    return f"(select {columns} from {relation} as unconformed)"
