"""Finds tables that SQL names by hand. The build would miss their changes and keep old rows."""

from collections.abc import Collection

from audit_assets.project.problems import MistakeError
from audit_assets.sql.analysis import Analysis
from audit_assets.sql.quoting import relation

_TEMPLATE_CALLS = ("ref", "source", "changes", "touched")


def refuse_hardcoded_tables(
    analysis: Analysis, keys: Collection[str], inputs: Collection[str]
) -> None:
    """Refuse SQL that names one of the project's tables, when `ref()` has left only placeholders.

    A model among the `inputs` may be spelled as `ref()` prints it, since that is the same table.
    A source may not, since `source()` also leaves out retracted rows.
    """
    layers = {key.partition(".")[0] for key in keys}
    # Only a table in the layer `main` can be named without its layer.
    if "main" not in map(str.lower, layers) and not analysis.mentions(*layers, *_TEMPLATE_CALLS):
        return
    for name in analysis.table_functions:
        if name in _TEMPLATE_CALLS:
            raise MistakeError(f"{name}() is not SQL. Write it in braces: {{{{ {name}(...) }}}}.")
    known = {key.lower(): key for key in keys}
    for name in analysis.tables:
        qualified = f"main.{name}" if analysis.statement else name
        if key := known.get(".".join(qualified.split(".")[-2:])):
            layer, _, name = key.partition(".")
            if layer != "bronze" and key in inputs and relation(key) in analysis.sql:
                continue
            call = f"source('{name}')" if layer == "bronze" else f"ref('{key}')"
            raise MistakeError(
                f"This SQL names {key} directly, so it would not follow that table's changes. "
                f"Write {{{{ {call} }}}}."
            )
