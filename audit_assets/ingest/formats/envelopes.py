"""Finds the records in an API's answer, such as `{"count": 2, "orders": [...]}`."""

import re
from collections.abc import Iterator
from typing import Any

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.values.cells import show

_TROUBLE = re.compile("(?i)erro|fail|falha|exception|cause")
_ABOUT_THE_ANSWER = re.compile("(?i)status|total|count|page|p.gina|dat[ae]|message|mensagem")
"""Keys that an envelope may share with its records."""


class JsonObject(list[tuple[str, Any]]):
    """An object, with any repeated keys."""


class EnvelopeReader:
    """Takes the records out of one file's envelopes, in order."""

    def __init__(self, matcher: HeaderMatcher) -> None:
        self._matcher = matcher
        self._records_key: str | None = None
        """Where the last page had its records."""

    def is_page(self, value: Any) -> bool:
        """Whether a value that stands where a record should is plainly an envelope instead."""
        if not isinstance(value, JsonObject):
            return False
        will_do, count = self._rank([value])
        if will_do or count > 1:
            return False
        has_records = any(self._rank(array)[0] for _, array in _find_arrays(value))
        return has_records or self._is_empty(value)

    def unwrap(self, value: Any, number: int) -> list[Any]:
        """An envelope's records. Anything else is a record itself."""
        if not isinstance(value, JsonObject):
            return [value]
        will_do, count = self._rank([value])
        if will_do and count > 1:
            declared = (item for key, item in value if self._matcher.find_columns([key]))
            if all(isinstance(item, list) for item in declared):
                raise UnreadableError(
                    "it holds a list for each column, not an object for each row",
                    line=number,
                    remedy='Save it as records, as pandas does with orient="records"',
                )
            return [value]
        ranked = [(self._rank(array), key, array) for key, array in _find_arrays(value)]
        fitting = [(key, array) for rank, key, array in ranked if rank[0]]
        if len(fitting) + will_do > 1:
            keys = " and ".join(show(key) for key, _ in fitting)
            holders = "both an object and the array inside it" if will_do else f"the arrays {keys}"
            raise UnreadableError(
                f"{holders} have the source's columns",
                line=number,
                remedy="Save the records as an array of their own",
            )
        fitting = fitting or [
            (key, array)
            for rank, key, array in ranked
            if rank > (will_do, count) and self._records_key in (None, key)
        ]
        if len(fitting) == 1:
            [(self._records_key, records)] = fitting
            return records
        return [] if not will_do and self._is_empty(value) else [value]

    def _is_empty(self, envelope: JsonObject) -> bool:
        # An API's error may hold an empty array too, and must not pass for a day with no rows.
        if any(
            _TROUBLE.search(f"{key} {item}" if isinstance(item, str) else key)
            for key, item in envelope
            if item and item != "0"
        ):
            return False
        arrays = [(key, array) for key, array in _find_arrays(envelope) if not _TROUBLE.search(key)]
        if self._records_key is not None:
            return (self._records_key, []) in arrays
        own = [key for key, _ in envelope if self._matcher.find_columns([key])]
        is_record = len(own) > 1 or not all(map(_ABOUT_THE_ANSWER.fullmatch, own))
        return [array for _, array in arrays] == [[]] and not is_record

    def _rank(self, records: list[Any]) -> tuple[bool, int]:
        """Rank records as a header by all their keys, since a record may leave out its nulls."""
        keys = {key for record in records if isinstance(record, JsonObject) for key, _ in record}
        return self._matcher.rank(keys)


def _find_arrays(envelope: JsonObject) -> Iterator[tuple[str, list[Any]]]:
    """The arrays in an object, and in the objects inside it, with their keys."""
    for key, item in envelope:
        if isinstance(item, JsonObject):
            yield from _find_arrays(item)
        elif isinstance(item, list):
            yield key, item
