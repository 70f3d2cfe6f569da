"""What to do when an incremental model's columns no longer match its table's."""

from collections.abc import Mapping

from audit_assets.errors import BlockedError
from audit_assets.project.tables import Model
from audit_assets.sql import quote


def settle_columns(
    model: Model, stored: Mapping[str, str], selected: Mapping[str, str]
) -> tuple[dict[str, str], str]:
    """The table's columns after this build, by `on_schema_change`, and a notice if they differ."""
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
        raise BlockedError(
            f"The columns of {model.key} changed ({summary}) and on_schema_change is {policy}. "
            f"Run with --full-refresh, or set on_schema_change to {others} in {model.origin.file}."
        )
    if policy == "ignore":
        return dict(stored), f"The model's columns changed, and the table's did not ({summary})."
    return {**stored, **added}, f"New columns were added, and none was dropped ({summary})."


def conformed(relation: str, has: Mapping[str, str], wanted: Mapping[str, str]) -> str:
    """The relation with exactly the wanted columns; those it lacks are null."""
    if list(has.items()) == list(wanted.items()):
        return relation
    columns = ", ".join(
        f"cast({quote(name) if name in has else 'null'} as {kind}) as {quote(name)}"
        for name, kind in wanted.items()
    )
    return f"(select {columns} from {relation} as unconformed)"
