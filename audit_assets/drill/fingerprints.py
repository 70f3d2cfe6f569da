"""Hashes tables, to tell whether two warehouses give their readers the same rows."""

from collections.abc import Iterable, Mapping

from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.tables import BATCH_COLUMNS, Model, Project
from audit_assets.sql.quoting import quote

Fingerprint = Mapping[str, object]
"""A hash for each column; under the empty name, the number of rows."""


def outputs_of(project: Project) -> list[str]:
    """List every model, and the sources that no model reads."""
    consumed = {key for model in project.models for key in model.inputs}
    return [k for k, t in project.tables.items() if isinstance(t, Model) or k not in consumed]


def hash_tables(run: RunContext, keys: Iterable[str]) -> dict[str, Fingerprint]:
    return {key: _hash_table(run, key) for key in keys if key in run.ledger.states}


def _hash_table(run: RunContext, key: str) -> Fingerprint:
    # Which file a row came in is no part of its value.
    types = {n: kind for n, kind in run.state(key).columns.items() if n not in BATCH_COLUMNS}
    grain = [quote(name) for name in run.project.tables[key].grain if name in types]
    sums = ["count(*)"]
    for name, kind in types.items():
        # Doubles added in another order differ in their last bits.
        value = f"printf('%.10e', {quote(name)})" if kind == "DOUBLE" else quote(name)
        sums.append(f"sum(hash({', '.join([*grain, value])}))")
    (found,) = run.engine.rows(f"select {', '.join(sums)} from {run.relation(key)} as product")
    return dict(zip(("", *types), found, strict=True))


def intersect(one: Fingerprint, other: Fingerprint) -> Fingerprint:
    """Drop the columns that differ between two runs with no fault, such as a time of building."""
    return {name: value for name, value in one.items() if not name or other.get(name) == value}


def compare(control: Mapping[str, Fingerprint], run: RunContext) -> dict[str, str]:
    """Say in a few words how each table that differs from the control does."""
    found = {}
    for key, theirs in hash_tables(run, control).items():
        ours = control[key]
        changed = [name for name, value in ours.items() if theirs.get(name) != value]
        if "" in changed:
            found[key] = f"{key} has {theirs['']:,} rows instead of {ours['']:,}"
        elif changed:
            more = f" and {len(changed) - 3} more" if changed[3:] else ""
            found[key] = f"{key} differs in {', '.join(changed[:3])}{more}"
    return found
