"""Decides from a rule's SQL on which versions of the touched rows it must hold, if that is enough.

That its joins stay within one key is what the rule promises with `by_key`.
"""

from typing import Literal

from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.invocation import bind_placeholders, name_changes, name_whole
from audit_assets.project.model.rules import Rule, SqlCheck
from audit_assets.project.templating.templates import list_snippets, render_snippet
from audit_assets.sql.additivity import list_totalled
from audit_assets.sql.key_locality import keeps_column_apart

Version = Literal["now", "before"]


def list_versions_to_audit(
    run: RunContext, candidate: Candidate, rule: Rule
) -> tuple[Version, ...]:
    """Give none if the touched rows cannot prove the rule."""
    assert rule.by_key
    table = candidate.table
    keys, bindings = (table.key, *rule.reads), bind_placeholders(is_incremental=False)
    texts = [
        render_snippet(run.project, table, template, run.quietly().invocation, bindings)
        for template in list_snippets(rule)
    ]
    if isinstance(rule.test, SqlCheck):
        is_apart = keeps_column_apart(texts[0], rule.by_key, [*map(name_whole, keys)])
        return ("now",) if is_apart else ()
    found = [list_totalled(text) for text in texts]
    if None in found:
        return ()
    changes = set(map(name_changes, keys))
    if any(name in text for name in changes for text in texts):
        # Totals of changes() alone have no row of another key.
        is_of_changes = all(changes.issuperset(tables or ()) for tables in found)
        return ("now",) if is_of_changes and candidate.bindings.changes else ()
    # If the whole agreed, and the touched rows did too, then so do the others. Without the second
    # condition, a touched row's error might have been hiding another's.
    return ("now", "before")
