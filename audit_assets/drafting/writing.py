"""Writes a draft as YAML, with each open question as a comment beside what it is about."""

import json
import re
from collections.abc import Iterator, Sequence
from textwrap import wrap
from typing import Any

import yaml

from audit_assets.drafting.draft import ColumnDraft, Draft
from audit_assets.plain_text import printable

MARK = "QUESTION:"


def write_yaml(draft: Draft, config: dict[str, Any]) -> str:
    """`config` is what the project does not give its sources already."""
    settings = {"format": draft.format, "event_time": draft.event_time and [draft.event_time]}
    lines = ["sources:", f"  - name: {_write(draft.name)}", *_ask(draft.questions, 4)]
    own = [f"      {k}: {_write(value)}" for k, value in (settings | config).items() if value]
    if draft.feed:
        own[:0] = ["      from:", *(f"        {k}: {_write(v)}" for k, v in draft.feed.items())]
    lines += [*["    config:"] * bool(own), *own, "    columns:"]
    for column in draft.columns:
        lines += [*_ask(column.questions, 6), f"      - {_write(_describe(column))}"]
    return "\n".join([*lines, ""])


def list_questions(draft: Draft) -> list[str]:
    own = (f"{column.name}: {text}" for column in draft.columns for text in column.questions)
    return [*draft.questions, *own]


def _describe(column: ColumnDraft) -> dict[str, Any]:
    entry = {
        "name": column.name,
        "data_type": str(column.type),
        "aliases": column.aliases,
        "optional": column.optional,
        "format": column.format,
        "data_tests": column.tests,
    }
    return {key: value for key, value in entry.items() if value}


def _ask(questions: Sequence[str], indent: int) -> Iterator[str]:
    start = f"{' ' * indent}# "
    for question in questions:
        text = printable(" ".join(f"{MARK} {question}".split()))
        yield from wrap(text, 100, initial_indent=start, subsequent_indent=start)


def _write(value: Any) -> str:
    """Write a value on one line. Any text but a plain word is quoted, and so stays text."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_write(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_write, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"\w[\w.]*", value, re.ASCII) and yaml.safe_load(value) == value:
        return value
    return yaml.dump(value, default_style='"', allow_unicode=True, width=2**30).strip()
