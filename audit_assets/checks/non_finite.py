"""Writes the conditions that find NaN and infinity, which fail every rule on values.

Engines take NaN for a number greater than all others, so it would pass most rules by itself.
"""

from collections.abc import Iterable, Mapping

from audit_assets.engines.base import Engine
from audit_assets.errors import QueryError
from audit_assets.sql.operands import blank_non_finite_operands
from audit_assets.sql.quoting import quote

FLOATS = ("DOUBLE", "FLOAT")


def match_non_finite_columns(names: Iterable[str], columns: Mapping[str, str]) -> list[str]:
    """Write a condition for each of the named columns whose type has such values."""
    wanted = {name.lower() for name in names}
    return [
        match_non_finite(f"audited.{quote(name)}")
        for name, kind in columns.items()
        if name.lower() in wanted
        and (kind in (*FLOATS, "DATE") or (kind.startswith("TIMESTAMP") and kind[-1] != "]"))
    ]


def match_non_finite(value: str) -> str:
    return f"not coalesce(isfinite({value}), true)"


def match_non_finite_arithmetic(engine: Engine, relation: str, holds: str) -> list[str]:
    """Write the condition that an expression's answer rests on such a value that it computes."""

    def is_float(operand: str) -> bool:
        try:
            types = engine.describe(f"(select {operand} as operand from {relation} as audited)")
        except QueryError:  # The rule itself then fails to run, and says why.
            return False
        return types.get("operand") in FLOATS

    blanked = blank_non_finite_operands(holds, is_float)
    return [f"({blanked}) is distinct from (\n{holds}\n)"] if blanked else []


def join_conditions(conditions: Iterable[str]) -> str:
    """Give the condition that any of these holds, or nothing if there are none."""
    joined = " or ".join(f"({condition})" for condition in conditions)
    return joined and f"({joined})"
