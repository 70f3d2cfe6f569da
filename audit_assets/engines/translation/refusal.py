"""The error for a construct that cannot be translated."""

from sqlglot import exp

from audit_assets.errors import QueryError

_LONGEST_SHOWN = 80


class UntranslatableError(QueryError):
    """The server has no way to give what DuckDB would."""

    retryable = False


def refusal(node: exp.Expr | str, reason: str = "") -> UntranslatableError:
    if isinstance(node, str):
        shown = node
    else:
        plain = node.copy()
        for column in plain.find_all(exp.Column):
            column.set("table", None)
        shown = plain.sql("duckdb", comments=False).replace('"', "") or node.key
    if len(shown) > _LONGEST_SHOWN:
        shown = shown[: _LONGEST_SHOWN - 3] + "..."
    advice = reason or (
        "Write it another way, or call the server's own function in a dispatched macro, as "
        "cast(native.NAME(...) as TYPE)."
    )
    return UntranslatableError(
        f"`{shown}` cannot be given DuckDB's meaning on this target. {advice}"
    )
