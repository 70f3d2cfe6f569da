"""Guesses which heading of a refused file is which column. A guess is only shown, never used."""

import difflib
import json
import re
from collections.abc import Sequence

from audit_assets.ingest.formats.headers import fold_name
from audit_assets.project.model.tables import Column, Source

_FILLERS = {"a", "at", "da", "das", "de", "do", "dos", "em", "of", "on", "r", "the"}
_LEAST_FOR_REQUIRED, _LEAST_FOR_OPTIONAL = 0.5, 0.8
_MOST_HEADINGS, _LONGEST_HEADING = 300, 80
_UNKNOWN = "HEADING"


def suggest_layout(source: Source, missing: Sequence[Column], spare: Sequence[str]) -> str:
    """Write a sentence that ends in a layout to paste. It is empty if there is no guess."""
    usable = [h for h in spare[:_MOST_HEADINGS] if len(h) <= _LONGEST_HEADING and _split_words(h)]
    scores = []
    for column in missing:
        known = [_split_words(name) for name in _list_known_names(source, column)]
        least = _LEAST_FOR_OPTIONAL if column.optional else _LEAST_FOR_REQUIRED
        for position, heading in enumerate(usable):
            words = _split_words(heading)
            if (score := max(_compare(words, name) for name in known)) >= least:
                scores.append((-score, column.optional, position, column.name))
    guesses: dict[str, str] = {}
    for _, _, position, name in sorted(scores):
        if name not in guesses and usable[position] not in guesses.values():
            guesses[name] = usable[position]
    required = [column.name for column in missing if not column.optional]
    if not required or not guesses:
        return ""
    written = dict.fromkeys(required, _UNKNOWN)
    written |= {name: json.dumps(guess, ensure_ascii=False) for name, guess in guesses.items()}
    entries = ", ".join(f"{c.name}: {written[c.name]}" for c in missing if c.name in written)
    taken = {layout.name for layout in source.layouts}
    name = next(n for k in range(1, len(taken) + 2) if (n := f"export_{k}") not in taken)
    entry = f"{name}: {{headings: {{{entries}}}}}"
    gaps = f", fill in each {_UNKNOWN}" if set(required) - guesses.keys() else ""
    where = f"of source {source.name} in {source.origin.file}"
    if source.layouts:
        return f"Check this guess{gaps}, and paste it under `layouts` {where}: {entry}"
    return f"Check this guess{gaps}, and paste it in the `config` {where}: layouts: {{{entry}}}"


def _list_known_names(source: Source, column: Column) -> list[str]:
    """A layout with `when` is left out: its headings mean the column only in that export."""
    general = (layout for layout in source.layouts if not layout.when)
    headings = (name for layout in general for name in layout.headings.get(column.name, ()))
    return [column.name, *column.aliases, *headings]


def _split_words(name: str) -> frozenset[str]:
    words = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)
    return frozenset(map(fold_name, filter(None, words))) - _FILLERS


def _compare(words: frozenset[str], known: frozenset[str]) -> float:
    """Give the share of both names' words that the other has too, give or take an ending."""
    shared = sum(any(_is_same_word(word, other) for other in words) for word in known)
    return 2 * min(shared, len(words)) / (len(words) + len(known))


def _is_same_word(word: str, other: str) -> bool:
    if word == other or word[0] != other[0] or min(len(word), len(other)) < 4:
        return word == other
    return difflib.SequenceMatcher(None, word, other).ratio() >= 0.8
