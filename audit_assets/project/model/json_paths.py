"""Parses the paths into nested JSON: that of `format.records`, and aliases."""

import re
from typing import NamedTuple

ROOT = "$"
"""The path of records that have nothing around them."""
ANY_KEY = "*"
PARENT = "../"

_KEY = r"[^.\[\]\s](?:[^.\[\]]*[^.\[\]\s])?"
_RECORDS = re.compile(rf"(?:\$\.)?({_KEY}(?:\.{_KEY})*)")
_STEP = rf"{_KEY}(?:\[[0-9]{{1,6}}\])*"
_ALIAS = re.compile(rf"((?:\.\./)*)({_STEP}(?:\.{_STEP})*)")


class ValuePath(NamedTuple):
    levels_up: int
    steps: tuple[str | int, ...]
    """Keys, and positions in lists."""


def parse_records(text: str) -> tuple[str, ...] | None:
    """Give the keys that lead to the records. Every list on the way is read, with `[*]` or not."""
    bare = re.sub(r"^\[\*\]", ROOT, text).replace("[*]", "")
    if bare == ROOT:
        return ()
    match = _RECORDS.fullmatch(bare)
    return tuple(match[1].split(".")) if match else None


def parse_alias(alias: str) -> ValuePath | None:
    """Give the path that an alias spells. None if it can only be a heading, as `Vl. Total` is."""
    if not (match := _ALIAS.fullmatch(alias.replace("[*]", ""))):
        return None
    found = re.findall(r"\[([0-9]+)\]|([^.\[\]]+)", match[2])
    path = ValuePath(len(match[1]) // len(PARENT), tuple(key or int(at) for at, key in found))
    return path if path.levels_up or path.steps[1:] else None
