"""What one of DuckDB's regular expressions means, for the servers whose own would differ."""

import re
from collections.abc import Sequence
from functools import cache

import duckdb

from audit_assets.engines.local import map_errors

IGNORE_CASE = "(?i)"
_ANCHORS = ("^", "$", r"\b", r"\B", r"\A", r"\z")
_PAST_THE_LAST_CASED = 0x1F000


def ignores_case(pattern: str, options: str) -> bool:
    """Of the options i and c, the last counts."""
    return pattern.startswith(IGNORE_CASE) or options.rfind("i") > options.rfind("c")


def in_any_case(token: str, written: str) -> str:
    """`written`, a server's spelling of `token`, matching what DuckDB's does when case is ignored.

    Left to ignore case themselves, Trino takes ß for ss, and PostgreSQL knows ASCII alone.
    """
    is_letter = len(token) == 1 and token in _cased()
    if not (is_letter or token in (r"\w", r"\W") or (token.startswith("[") and token[1:])):
        return written
    exactly, loosely = _letters(token), _letters(IGNORE_CASE + token)
    if is_letter:
        return f"[{''.join(sorted(loosely))}]"
    if more := loosely - exactly:
        return f"(?:{written}|[{''.join(sorted(more))}])"
    if fewer := exactly - loosely:
        return f"(?:(?![{''.join(sorted(fewer))}]){written})"
    return written


def can_match_nothing(tokens: Sequence[str]) -> bool:
    """Engines differ on whether such a match counts right after another."""
    unanchored = "".join("(?:)" if token in _ANCHORS else token for token in tokens)
    try:
        return re.fullmatch(unanchored, "") is not None
    except re.error:
        return True


@cache
def _cased() -> str:
    characters = map(chr, range(_PAST_THE_LAST_CASED))
    return "".join(each for each in characters if each.lower() != each or each.upper() != each)


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})


@cache
def _letters(pattern: str) -> frozenset[str]:
    with map_errors(), _connection().cursor() as cursor:
        found = cursor.execute("select regexp_extract_all(?, ?)", [_cased(), pattern])
        return frozenset(found.fetchall()[0][0])
