"""Finds the declarations that no run has evaluated yet."""

from collections.abc import Iterator

from audit_assets.checks.fingerprints import fingerprint
from audit_assets.outcomes import Outcome
from audit_assets.project.model.dbt import DbtModel
from audit_assets.project.model.tables import Model, Table

_TABLE = ""
"""No rule has this name."""


def hash_declarations(table: Table) -> dict[str, str]:
    """Hash what decides the table's rows, and by its name what decides each rule's verdict."""
    history = table.history
    skipped, roles = tuple(sorted(history.skip)), sorted(history.roles.items())
    watched = (history.enabled, history.group_by, history.day_column, skipped, *roles)
    own = (table.code_version, table.grain, bool(table.allow_empty), watched, table.event_time)
    tests = table.unit_tests if isinstance(table, Model) else ()
    hashes = {f"unit test {test.name}": fingerprint(repr(test)) for test in tests}
    if isinstance(table, DbtModel):
        hashes |= {name: fingerprint(repr(test)) for name, test in table.tests.items()}
    return (
        {_TABLE: fingerprint(*own)}
        | hashes
        | {
            rule.name: fingerprint(
                rule.test, rule.where, rule.severity, rule.error_if, rule.warn_if
            )
            for rule in table.rules
        }
    )


def describe_unevaluated(table: Table, last: Outcome) -> Iterator[str]:
    """Say what is declared that the table's last attempt, a good one, did not evaluate."""
    if last.declared:
        changed = [
            name for name, now in hash_declarations(table).items() if last.declared.get(name) != now
        ]
    else:  # Format 1 stored no hashes, and its results tell only which rules ran.
        ran = {result.rule for result in last.results}
        changed = [rule.name for rule in table.rules if ran and rule.name not in ran]
    if _TABLE in changed:
        yield "Its code or config has changed since it was last built."
    if rules := [name for name in changed if name != _TABLE]:
        yield f"No run has evaluated these new or changed checks yet: {', '.join(rules)}."
