"""Finds tables that SQL names by hand. The build would miss their changes and keep old rows."""

import re
from collections.abc import Collection

from audit_assets.project.problems import MistakeError
from audit_assets.sql import quoting

_COMMENT_OR_TEXT = re.compile(r"""("[^"]*")|--[^\n]*|/\*.*?\*/|'[^']*'""", re.DOTALL)
_QUALIFIED = re.compile(r'(?<![\w"])(?:(from|join)\s+)?("?(\w+)"?\."?(\w+)"?)', re.IGNORECASE)
_OUTSIDE_BRACES = re.compile(r"\b(?:from|join)\s+(ref|source|changes|touched)\s*\(", re.IGNORECASE)


def _strip_comments(select: str) -> str:
    return _COMMENT_OR_TEXT.sub(lambda found: found[1] or " ", select)


def reads(select: str, key: str) -> bool:
    """Whether rendered SQL has this table, as `ref()` and `this` print it."""
    return quoting.relation(key) in select and quoting.relation(key) in _strip_comments(select)


def selects_from(select: str, key: str) -> bool:
    pattern = rf"\b(from|join)\s+{re.escape(quoting.relation(key))}"
    return reads(select, key) and bool(re.search(pattern, _strip_comments(select), re.IGNORECASE))


def refuse_hardcoded_tables(select: str, keys: Collection[str], referred: Collection[str]) -> None:
    """Refuse rendered SQL that names a table other than those its template `referred` to."""
    code = _strip_comments(select)
    if call := _OUTSIDE_BRACES.search(code):
        raise MistakeError(f"{call[1]}() is not SQL. Write it in braces: {{{{ {call[1]}(...) }}}}.")
    printed = {quoting.relation(key) for key in referred}
    written = [found for found in _QUALIFIED.findall(code) if found[1] not in printed]
    known = {key.lower(): key for key in keys} if written else {}
    for keyword, _, layer, name in written:
        key = known.get(f"{layer}.{name}".lower())
        # A layer's name that also stands alone is an alias, and this is one of its columns.
        if key and (keyword or not re.search(rf'\b{layer}\b(?!"?\.)', code, re.IGNORECASE)):
            layer, _, name = key.partition(".")
            call_text = f"source('{name}')" if layer == "bronze" else f"ref('{key}')"
            raise MistakeError(
                f"This SQL names {key} directly, so it would not follow that table's changes. "
                f"Write {{{{ {call_text} }}}}."
            )
