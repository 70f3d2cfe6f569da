"""Lists the places in a JSON value at which a source's records could be."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from audit_assets.ingest.formats.json_values import JsonObject, escape_halves
from audit_assets.project.model.json_paths import ROOT

_ABOUT_THE_ANSWER = re.compile("(?i)status|total|count|page|p.gina|dat[ae]|message|mensagem")
"""Keys that an envelope may share with its records."""


@dataclass
class Place:
    """All the objects that one path leads to."""

    parent: "Place | None" = None
    key: str = ""
    objects: list[JsonObject] = field(default_factory=list)
    is_list: bool = False
    has_items: bool = False
    """Whether its list holds anything, be it an object or not."""
    fits: bool = False
    """It has every required column."""
    columns: int = 0
    has_own_column: bool = False
    """One of its columns is no key that an envelope has too."""

    @property
    def ancestors(self) -> list["Place"]:
        """From the root down."""
        return [*self.parent.ancestors, self.parent] if self.parent else []

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.parent.keys, self.key) if self.parent else ()

    @property
    def is_in_list(self) -> bool:
        return any(place.is_list for place in self.ancestors)

    @property
    def is_outer_list(self) -> bool:
        """Whether it is a list in no other list, which is where envelopes have their records."""
        return self.is_list and not self.is_in_list

    @property
    def may_be_record(self) -> bool:
        return self.columns > 1 and self.has_own_column

    def is_within(self, keys: tuple[str, ...]) -> bool:
        return self.keys[: len(keys)] == keys

    def spell(self) -> str:
        """Write the path as `format.records` takes it."""
        steps = [
            re.sub(r"[.\[\]]", "_", escape_halves(place.key).strip())
            + "[*]" * (place.is_list and place is not self)
            for place in (*self.ancestors, self)[1:]
        ]
        return ".".join(steps) or ROOT


def list_places(parent: Place, measure: Callable[[Place], None]) -> Iterator[Place]:
    """List the places under this one, but none under a list that fits, which beats its children."""
    children: dict[str, Place] = {}
    for holder in parent.objects:
        for key, value in holder:
            if isinstance(value, list):
                place = children.setdefault(key, Place(parent, key))
                items: list[Any] = [value] if isinstance(value, JsonObject) else value
                place.objects += [item for item in items if isinstance(item, JsonObject)]
                place.is_list |= items is value
                place.has_items |= bool(items)
    for place in children.values():
        measure(place)
        yield place
        if not (place.fits and place.is_list):
            yield from list_places(place, measure)


def is_about_the_answer(key: str) -> bool:
    return bool(_ABOUT_THE_ANSWER.fullmatch(key))
