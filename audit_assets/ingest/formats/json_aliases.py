"""Fetches the values of aliases that are paths, such as `customer.id` and `../id`."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

from audit_assets.ingest.formats.headers import HeaderMatcher, fold_name
from audit_assets.ingest.formats.json_values import JsonObject, dump, escape_halves, to_cell
from audit_assets.ingest.values.cells import ErrorCell, show
from audit_assets.project.model.json_paths import ValuePath, parse_alias
from audit_assets.project.model.tables import Source


class _Absent(Enum):
    KEY = auto()
    """An object on the way lacks the key."""
    BRANCH = auto()
    """A null or a short list ends the way, so the value is null."""


class PathAliases:
    """The path aliases of a source, and which of them one file has shown."""

    def __init__(self, source: Source, matcher: HeaderMatcher) -> None:
        self._matcher = matcher
        parsed = [{a: p for a in c.aliases if (p := parse_alias(a))} for c in source.columns]
        self._by_column = {number: paths for number, paths in enumerate(parsed) if paths}
        self._paths = {alias: path for paths in parsed for alias, path in paths.items()}
        self._under: dict[str, list[Sequence[str | int]]] = {}
        """The rest of each path that starts in the record, by its folded first key."""
        self._heads: set[tuple[int, str]] = set()
        """Each column's number, with the folded first key of each of those paths."""
        for number, paths in self._by_column.items():
            for first, *rest in (path.steps for path in paths.values() if not path.levels_up):
                self._under.setdefault(fold_name(str(first)), []).append(rest)
                self._heads.add((number, fold_name(str(first))))
        self._reached: set[str] = set()
        self._lacking: set[str] = set()

    def list_keys(self, record: JsonObject) -> Iterator[str]:
        """List a record's keys, and the aliases that it has."""
        yield from (key for key, _ in record)
        for alias, path in self._paths.items():
            value = _fetch(path, [record], alias)
            if value is not _Absent.KEY and not isinstance(value, ErrorCell):
                yield alias

    def is_parent(self, chain: Sequence[JsonObject], levels_left: int) -> bool:
        """Whether the chain's last object, so many levels above the records, has a `../` value."""
        return any(
            not isinstance(_fetch(path._replace(levels_up=0), chain, alias), _Absent | ErrorCell)
            for alias, path in self._paths.items()
            if path.levels_up == levels_left
        )

    def starts_in(self, record: JsonObject) -> bool:
        """Whether some path starts at one of the record's keys."""
        return bool(self._under) and any(fold_name(key) in self._under for key, _ in record)

    def drop_unseen(self, names: Iterable[str]) -> list[str]:
        """Leave out each alias that only nulls vouch for, if some object lacked its key."""
        unseen = self._lacking - self._reached
        return [name for name in names if name not in unseen]

    def flatten(self, chain: Sequence[JsonObject]) -> Sequence[tuple[str, Any]]:
        """Give the keys and values of the chain's last object, with those that paths lead to."""
        if not self._paths:
            return chain[-1]
        pairs = []
        own: dict[int | None, list[tuple[str, Any]]] = {}
        for key, value in chain[-1]:
            claim = min(self._matcher.find_columns([key]), default=None)
            folded = fold_name(key)
            if claim is None or (claim, folded) in self._heads:
                if (rest := self._under.get(folded)) and _is_used_up(value, rest):
                    continue
                if claim is not None and isinstance(value, list):
                    key, claim = f"{key} (nested)", None  # By its own name it would fill a column.
            if claim in self._by_column and claim not in own:
                own[claim] = [(key, value)]
            else:
                pairs.append((key, value))
        for number, paths in self._by_column.items():
            found = list(own.get(number, ()))
            self._reached.update(key for key, _ in found)
            for alias, path in paths.items():
                value = _fetch(path, chain, alias)
                if value is _Absent.KEY:
                    self._lacking.add(alias)
                elif value is _Absent.BRANCH:
                    found.append((alias, None))
                elif number not in own or not isinstance(value, ErrorCell):
                    self._reached.add(alias)
                    found.append((alias, value))
            if found:
                pairs.append(_choose(found))
        return pairs


def _fetch(path: ValuePath, chain: Sequence[JsonObject], alias: str) -> Any:
    if path.levels_up >= len(chain):
        return _Absent.KEY
    value: Any = chain[-1 - path.levels_up]
    for step in path.steps:
        is_object = isinstance(value, JsonObject)
        if value is None or value == "" or (value == [] and not is_object):
            return _Absent.BRANCH
        if is_object and isinstance(step, str):
            if not (found := value.find(step)):
                return _Absent.KEY
            if found[1:]:
                return _fail(value, f"has the key {show(step)} twice, so {alias} has two values")
            [value] = found
        elif is_object or not isinstance(value, list):
            kind = "an object" if isinstance(step, str) else "a list"
            return _fail(value, f"is not {kind}, so it has no {alias}")
        elif isinstance(step, str):
            return _fail(
                value,
                f"is a list, so {alias} is not one value (pick one with [0], or read the list"
                " as a source of its own with format.records)",
            )
        elif step >= len(value):
            return _Absent.BRANCH
        else:
            value = value[step]
    return value


def _fail(value: Any, problem: str) -> ErrorCell:
    return ErrorCell(escape_halves(value if isinstance(value, str) else dump(value)), problem)


def _choose(found: Sequence[tuple[str, Any]]) -> tuple[str, Any]:
    """Give the one value among a column's keys and paths. Two that differ make a bad value."""
    given = [(name, value) for name, value in found if value is not None]
    good = [(name, value) for name, value in given if not isinstance(value, ErrorCell)]
    name, value = (good or given or found)[0]
    for other, rival in good[1:]:
        if to_cell(rival) != to_cell(value):
            return name, _fail(
                value,
                f"is under {show(name)}, and {show(other)} has another value for that column"
                " (rename the column, or remove an alias)",
            )
    return name, value


def _is_used_up(value: Any, paths: Sequence[Sequence[str | int]]) -> bool:
    """Whether the paths take all that the value holds, so that `_extra` need not keep it."""
    if value is None or not all(paths):
        return True
    if not isinstance(value, list):
        return False
    for step, item in value if isinstance(value, JsonObject) else enumerate(value):
        rest = [path[1:] for path in paths if path[0] == step]
        if not (rest and _is_used_up(item, rest)):
            return False
    return True
