"""Converts the journal's records to and from format 1's JSON.

Pydantic derives the structure from the dataclasses: an absent field takes its default, and an
unknown one is ignored. The text goes through `json`, as pydantic's parser refuses lone surrogates.
"""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Generic, SupportsFloat, TypeVar

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

from audit_assets.outcomes import RuleResult
from audit_assets.state.journal_schema import from_microseconds, to_microseconds
from audit_assets.state.rule_text import restore_scope

Record = TypeVar("Record")
_STORED_TYPES = {
    # Pydantic would take an integer for seconds or milliseconds, and would turn 3 into 3.0.
    "datetime": core_schema.no_info_after_validator_function(
        from_microseconds, core_schema.int_schema()
    ),
    "float": core_schema.union_schema([core_schema.int_schema(), core_schema.float_schema()]),
}


class JsonCodec(Generic[Record]):
    def __init__(self, kind: type[Record], description: str) -> None:
        self._description = description
        self._adapter = TypeAdapter(kind)
        self._validator = SchemaValidator(_use_stored_types(self._adapter.core_schema))

    def encode(self, record: Record) -> str:
        # A measure may be a Decimal or a NumPy number where the annotation says float.
        fields = self._adapter.dump_python(record, warnings=False)
        return json.dumps(fields, default=_encode_value, separators=(",", ":"))

    def decode(self, text: str) -> Record:
        try:
            record: Record = self._validator.validate_python(json.loads(text))
        except ValueError as error:
            raise ValueError(f"{self._description} is damaged") from error
        return record


def _use_stored_types(schema: Any) -> Any:
    """Copy a pydantic schema, with `_STORED_TYPES` in place of its times and floats."""
    if isinstance(schema, dict):
        stored = _STORED_TYPES.get(str(schema.get("type")))
        copy = {key: _use_stored_types(part) for key, part in schema.items()}
        if schema.get("cls") is RuleResult:  # its scope is stored as `rule` and `subject`
            ref = copy.pop("ref", None)
            return core_schema.no_info_after_validator_function(restore_scope, copy, ref=ref)
        return stored or copy
    return [*map(_use_stored_types, schema)] if isinstance(schema, list) else schema


def _encode_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return to_microseconds(value if value.tzinfo else value.replace(tzinfo=UTC))
    if isinstance(value, Mapping):
        return dict(value)
    return float(value) if isinstance(value, SupportsFloat) else to_jsonable_python(value)
