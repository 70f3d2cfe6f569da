"""Parses YAML into values that remember their line, so that a mistake can name it.

Scalars follow YAML 1.2, in which `no`, `on` and `1:30` are text. So is `010`, which is far more
often a code than a number.
"""

import re
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import yaml

from audit_assets.errors import Origin
from audit_assets.project.problems import MistakeError, Problems

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,37})")
_FRACTION = re.compile(r"[-+]?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]{1,2})?")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_MAX_VALUES = 500_000


@dataclass(frozen=True, slots=True)
class Node:
    value: Any
    """A scalar, a list of nodes, or a dict of nodes."""
    name: str
    """The key it stands under."""
    origin: Origin
    problems: Problems
    text: str = ""
    """A scalar as it was written."""

    @classmethod
    def of(cls, value: Any, name: str, origin: Origin, problems: Problems) -> "Node":
        """Wrap a value that was given in a template or in Python."""
        if isinstance(value, dict):
            entries = {
                str(key): cls.of(item, str(key), origin, problems) for key, item in value.items()
            }
            return cls(entries, name, origin, problems)
        if isinstance(value, list | tuple):
            items = [cls.of(item, name, origin, problems) for item in value]
            return cls(items, name, origin, problems)
        text = str(value)  # An undefined template variable raises here, with its name.
        if value is not None and not isinstance(value, str | int | float | date):
            raise MistakeError(f"{name} must be text, a number, a list or a mapping.", origin)
        return cls(text if isinstance(value, str) else value, name, origin, problems, text)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def with_value(self, value: Any) -> "Node":
        return replace(self, value=value)

    def report(self, message: str) -> None:
        self.problems.add(self.origin, message)

    def mistake(self, message: str) -> MistakeError:
        return MistakeError(message, self.origin)

    def is_not(self, wanted: str, advice: str = "") -> MistakeError:
        match self.value:
            case dict():
                found = "a mapping"
            case list():
                found = "a list" if self.value else "an empty list"
            case None:
                found = "empty"
            case _:
                found = f'"{self.text}"'
        return self.mistake(f"{self.name} must be {wanted}, but is {found}.{advice}")


def parse_yaml(text: str, file: str, problems: Problems) -> Node:
    try:
        root = yaml.compose(text, _LOADER)
        if root is None:
            return Node(None, "The file", Origin(file, 1), problems)
        return _Converter(file, problems).convert(root, "The file", root)
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        mark = error.problem_mark or error.context_mark
        raise MistakeError(
            f"Not valid YAML: {error.problem}. Check the indentation, and put quotes around "
            'values that start with a sign, such as ">10" or "{{ ... }}".',
            Origin(file, mark.line + 1 if mark else None),
        ) from None
    except yaml.YAMLError:
        raise MistakeError("Not valid YAML: it holds a control character.", Origin(file)) from None
    except RecursionError:
        raise MistakeError("An alias refers to itself.", Origin(file)) from None


class _Converter:
    def __init__(self, file: str, problems: Problems) -> None:
        self._file = file
        self._problems = problems
        self._values = 0

    def convert(self, node: yaml.Node, name: str, place: yaml.Node) -> Node:
        origin = Origin(self._file, place.start_mark.line + 1)
        self._values += 1
        if self._values > _MAX_VALUES:
            raise MistakeError(f"Aliases expand to more than {_MAX_VALUES:,} values.", origin)
        tag = (node.tag or "str").removeprefix("tag:yaml.org,2002:")
        if tag not in ("str", "seq", "map"):
            raise MistakeError(f'{name} starts with "!". Put the value in quotes.', origin)
        if isinstance(node, yaml.MappingNode):
            return Node(self._entries(node, origin), name, origin, self._problems)
        if isinstance(node, yaml.SequenceNode):
            items = [self.convert(item, name, item) for item in node.value]
            return Node(items, name, origin, self._problems)
        value = node.value if getattr(node, "style", None) else _parse_scalar(node.value)
        return Node(value, name, origin, self._problems, node.value)

    def _entries(self, mapping: yaml.MappingNode, origin: Origin) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for key, value in mapping.value:
            if not isinstance(key, yaml.ScalarNode):
                raise MistakeError('Put quotes around a value that starts with "{{".', origin)
            entry = self.convert(value, key.value, key)
            if first := entries.get(key.value):
                entry.report(
                    f'"{key.value}" is written twice, here and on line {first.origin.line}. '
                    "Keep one."
                )
            entries[key.value] = entry
        if merged := entries.pop("<<", None):
            for other in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(other.value, dict):
                    raise other.is_not("an alias of a mapping")
                entries = other.value | entries
        return entries


def _parse_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text):
        return float(text)
    try:
        return date.fromisoformat(text) if _DAY.fullmatch(text) else text
    except ValueError:
        return text
