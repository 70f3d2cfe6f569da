"""Takes the records out of what surrounds them, such as `{"count": 2, "orders": [...]}`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.json_aliases import PathAliases
from audit_assets.ingest.formats.json_places import Place, is_about_the_answer, list_places
from audit_assets.ingest.formats.json_values import JsonObject
from audit_assets.ingest.values.cells import show
from audit_assets.project.model.json_paths import ANY_KEY, ROOT, parse_records

_TROUBLE = re.compile("(?i)erro|fail|falha|exception|cause")
_PLACES_NAMED = 4


class Item(NamedTuple):
    """What stands where a record should."""

    value: Any
    parents: tuple[JsonObject, ...] = ()
    """The objects around it, outermost first."""
    problem: str | None = None


class EnvelopeReader:
    """Takes the records out of one file's top-level values, in order."""

    def __init__(self, matcher: HeaderMatcher, aliases: PathAliases, declared: str | None) -> None:
        self._matcher, self._aliases = matcher, aliases
        self._is_declared = declared is not None
        self._keys = None if declared is None else parse_records(declared)
        self.path = declared
        """Where the records are. None until a value shows it."""
        self._has_arrived = False
        self._childless: Item | None = None

    def is_page(self, value: Any) -> bool:
        """Whether a value that stands where a record should is plainly an envelope instead."""
        if self._is_declared or not isinstance(value, JsonObject):
            return self._is_declared and bool(self._keys)
        root = self._make_root(value)
        if root.fits or root.columns > 1:
            return False
        places = self._list_places(root)
        has_records = any(p.fits or (p.may_be_record and not root.columns) for p in places)
        return has_records or _is_empty(root, places)

    def unwrap(self, value: Any, number: int) -> Iterator[Item]:
        """Yield an envelope's records. Anything else is a record itself."""
        if not self._is_declared and isinstance(value, JsonObject):
            root = self._make_root(value)
            is_record = root.fits and root.columns > 1
            if is_record:
                self._refuse_column_lists(value, number)
            places = [] if is_record else self._list_places(root)
            if place := self._choose_place(root, places, number):
                self._keys, self.path = place.keys, self.path or place.spell()
            elif self._keys is None and _is_empty(root, places):
                return
        items = list(self._follow(value, self._keys or (), ()))
        if self._is_declared:
            is_error = not items and _has_trouble(value) and not self._is_parent([value])
            problem = "reports an error, and has no records"
            yield from [Item(value, (), problem)] if is_error else items
        elif not items and _has_trouble(value):  # It must not pass for a day with no rows.
            yield Item(value)
        else:
            yield from items

    def finish(self) -> Iterator[Item]:
        """Yield a bad row if the path led nowhere in the whole file, since it may be misspelt."""
        if self._childless and not self._has_arrived:
            yield self._childless

    def _follow(
        self, value: Any, keys: tuple[str, ...], parents: tuple[JsonObject, ...]
    ) -> Iterator[Item]:
        if not keys or not isinstance(value, JsonObject):
            yield Item(value, parents)
            return
        chain, key = (*parents, value), keys[0]
        if self._is_declared and key == ANY_KEY:
            found = [child for _, child in value]
        elif len(found := value.find(key)) != 1:
            problem = f"has the key {show(key)} twice" if found else f"has no key {show(key)}"
            origin = "format.records is" if self._is_declared else "the other records are at"
            item = Item(value, parents, f"{problem}, and {origin} {show(self.path or ROOT)}")
            if found or not self._is_parent(chain):
                yield item
            else:  # Many APIs leave out an empty list.
                self._childless = self._childless or item
            return
        self._has_arrived |= len(keys) == 1
        for child in found:
            is_list = isinstance(child, list) and not isinstance(child, JsonObject)
            for element in child if is_list else [] if child is None else [child]:
                yield from self._follow(element, keys[1:], chain)

    def _is_parent(self, chain: Sequence[JsonObject]) -> bool:
        return self._aliases.is_parent(chain, len(self._keys or ()) - len(chain) + 1)

    def _choose_place(self, root: Place, places: list[Place], number: int) -> Place | None:
        """Give the one place that has the records, if the value shows it. Refuse it if several."""
        if self._keys is not None:  # A sparse record must not give way to its children.
            fitting = (p for p in (root, *places) if p.fits and _is_strong(p))
            if others := [place for place in fitting if not place.is_within(self._keys)]:
                raise _make_doubt([self.path or ROOT, others[0].spell()], number)
            if self._keys or not any(p.fits and p.is_outer_list for p in places) or root.columns:
                return None
            raise _make_doubt([ROOT, *(p.spell() for p in places if p.fits)], number)
        fitting_places = [place for place in (root, *places) if place.fits]
        if not root.fits and any(place.is_outer_list for place in places):
            fitting_places = _drop_weak(fitting_places, places, _is_empty(root, places))
        if found := [p for p in fitting_places if not any(_beats(a, p) for a in p.ancestors)]:
            if rivals := found[1:] or _list_rivals(found[0], places):
                ordered = sorted([found[0], *rivals], key=lambda place: len(place.keys))
                raise _make_doubt([place.spell() for place in ordered], number)
            return found[0]
        # The likeliest place is read although it lacks a column, so that the refusal names it.
        near = [p for p in places if p.is_outer_list and p.columns > root.columns]
        near = near or [p for p in places if p.may_be_record and not root.has_own_column][:1]
        if len(near) == 1 and not any(a.may_be_record for a in near[0].ancestors[1:]):
            return near[0]
        return root if root.has_own_column and not _is_empty(root, places) else None

    def _list_places(self, root: Place) -> list[Place]:
        """List the places under the root, but for objects that may be a part of a record."""
        return [
            place
            for place in list_places(root, self._measure)
            if place.is_outer_list or not any(a.has_own_column for a in place.ancestors)
        ]

    def _make_root(self, value: JsonObject) -> Place:
        self._measure(root := Place(objects=[value]))
        return root

    def _measure(self, place: Place) -> None:
        """Rank a place as a header by all its keys, since a record may leave out its nulls."""
        keys = {key for record in place.objects for key in self._aliases.list_keys(record)}
        place.fits, place.columns = self._matcher.rank(keys)
        if place.columns:
            own = (key for key in keys if not is_about_the_answer(key))
            place.has_own_column = bool(self._matcher.find_columns(own))

    def _refuse_column_lists(self, value: JsonObject, number: int) -> None:
        pairs = self._aliases.flatten([value])
        if all(isinstance(item, list) for key, item in pairs if self._matcher.find_columns([key])):
            raise UnreadableError(
                "it holds a list for each column, not an object for each row",
                line=number,
                remedy='Save it as records, as pandas does with orient="records"',
            )


def _is_strong(place: Place) -> bool:
    """Whether a place that fits is more than an object with one matching key, such as `meta.id`."""
    return place.is_list or place.is_in_list or place.may_be_record


def _drop_weak(fitting: list[Place], places: list[Place], is_empty: bool) -> list[Place]:
    """Leave out the weak places that stand beside an envelope's list of records, not around it."""
    lists = [p for p in places if p.is_outer_list and (p.fits or (is_empty and not p.has_items))]
    around = {above.keys for place in lists for above in place.ancestors}
    return [
        p for p in fitting if p.is_outer_list or p.may_be_record or not lists or p.keys in around
    ]


def _beats(ancestor: Place, child: Place) -> bool:
    """Whether an object has the columns, so that a child which has them too is a part of it."""
    return ancestor.fits and ancestor.may_be_record and ancestor.columns >= child.columns


def _list_rivals(place: Place, places: list[Place]) -> list[Place]:
    """List the places that could hold the records although they do not fit as this one does."""
    rivals = [above for above in place.ancestors[1:] if above.may_be_record]
    if place.is_outer_list or not place.parent:
        return rivals
    for other in places:
        is_unknown = not other.has_items and not _TROUBLE.search(other.key)
        if other.is_within(place.keys):
            is_rival = is_unknown and not _is_strong(place)
        else:
            is_rival = (is_unknown and not place.is_in_list) or other.has_own_column
        if other.is_outer_list and is_rival:
            rivals.append(other)
    return rivals


def _make_doubt(paths: Sequence[str], number: int) -> UnreadableError:
    return UnreadableError(
        f"its records could be at {' or '.join(map(show, paths[:_PLACES_NAMED]))}",
        line=number,
        setting="records",
        remedy="Save the records as an array of their own",
    )


def _is_empty(root: Place, places: list[Place]) -> bool:
    """Whether the value is a page with no records: it has one list, and that is empty."""
    lists = [place for place in places if place.is_outer_list and not _TROUBLE.search(place.key)]
    if len(lists) != 1 or lists[0].has_items or _has_trouble(root.objects[0]):
        return False
    is_record = root.columns > 1 or root.has_own_column
    return not is_record and not any(place.may_be_record for place in lists[0].ancestors)


def _has_trouble(envelope: JsonObject) -> bool:
    return any(
        _TROUBLE.search(f"{key} {item}" if isinstance(item, str) else key)
        for key, item in envelope
        if item and item != "0"
    )
