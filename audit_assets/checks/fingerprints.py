"""Hashes of probes. The ledger stores them, so they must not follow a rename in the code."""

import hashlib
from dataclasses import fields, is_dataclass

from audit_assets.project.model import rules
from audit_assets.state.ledger import Watermark

_FORMAT_1: dict[type, str] = {
    Watermark: "Mark(epoch=%s, version=%s, last_batch=%s)",
    rules.NotNull: "NotNull(column=%s)",
    rules.Unique: "Unique(columns=%s)",
    rules.AcceptedValues: "AcceptedValues(column=%s, values=%s, allow_null=%s)",
    rules.AcceptedRange: (
        "AcceptedRange(column=%s, min_value=%s, max_value=%s, inclusive=%s, allow_null=%s)"
    ),
    rules.Relationship: "Relationship(column=%s, to=%s, field=%s, allow_null=%s)",
    rules.Expression: "Expression(expression=%s, allow_null=%s)",
    rules.Measure: "Measure(name=%s, here=%s, there=%s)",
    rules.Reconciles: "Reconciles(to=%s, measures=%s)",
    rules.SqlCheck: "SqlCheck(sql=%s)",
    rules.Threshold: "Threshold(limit=%s, is_percent=%s, inclusive=%s)",
}


def format_for_hash(value: object) -> str:
    """Write a value as `repr` does, with format 1's names. A class or field it lacks raises."""
    if is_dataclass(value):
        return _FORMAT_1[type(value)] % tuple(
            format_for_hash(getattr(value, f.name)) for f in fields(value)
        )
    if isinstance(value, tuple):
        return f"({', '.join(map(format_for_hash, value))}{',' * (len(value) == 1)})"
    return repr(value)


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(format_for_hash(parts).encode()).hexdigest()[:16]
