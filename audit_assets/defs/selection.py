"""Resolves `--select` with Dagster's selection syntax, and refuses a name that matches nothing."""

import re
import warnings
from collections.abc import Sequence
from difflib import get_close_matches

import dagster as dg

from audit_assets.errors import UsageError

_PLAIN = re.compile(r"(\d*\+|\*)?([\w./]+)(\+\d*|\*)?")
_TERM = re.compile(
    r"\b(?:key|tag|group|owner|kind):(?:\"[^\"]*\"|[^\s()+]+)(?:=(?:\"[^\"]*\"|\w+))?"
)


def select(texts: Sequence[str], assets: Sequence[dg.AssetsDefinition]) -> list[dg.AssetKey]:
    """Resolve the selections and unite them. A table's name, with or without layer, is its key."""
    known = [key.to_user_string() for asset in assets for key in asset.keys]
    chosen: set[dg.AssetKey] = set()
    for text in texts:
        words = re.split(r"[\s,]+", text.strip())
        is_list = all(_PLAIN.fullmatch(w) and w.lower() not in ("and", "or", "not") for w in words)
        query = " or ".join(_expand_name(word, known) for word in words) if is_list else text
        for term in _TERM.findall(query):
            if not _resolve(term, assets):
                raise UsageError(f"--select: {term} matches no asset.{_suggest_name(term, known)}")
        if not (found := _resolve(query, assets)):
            raise UsageError(f"--select {text} matches no asset.{_suggest_name(text, known)}")
        chosen |= found
    # dbt builds all of its tables in one step.
    return sorted(key for asset in assets if chosen & asset.keys for key in asset.keys)


def _resolve(query: str, assets: Sequence[dg.AssetsDefinition]) -> set[dg.AssetKey]:
    try:
        # Dagster's parser warns of its own use of a beta argument.
        with warnings.catch_warnings(action="ignore"):
            return set(dg.AssetSelection.from_string(query).resolve(assets))
    except Exception as error:  # Dagster's parser raises a bare Exception
        raise UsageError(
            f'--select {query} is not a selection, such as gold/fact_orders, +key:"gold/*" or '
            f"group:silver. {str(error).splitlines()[0]}"
        ) from error


def _expand_name(word: str, known: Sequence[str]) -> str:
    match = _PLAIN.fullmatch(word)
    assert match is not None
    up, name, down = (part or "" for part in match.groups())
    name = name.replace(".", "/")
    keys = [key for key in known if name in (key, *key.split("/"))]
    if not keys:
        raise UsageError(f"--select: there is no table {match[2]}.{_suggest_name(name, known)}")
    up, down = up.replace("*", "+"), down.replace("*", "+")
    return " or ".join(f'{up}key:"{key}"{down}' for key in keys)


def _suggest_name(text: str, known: Sequence[str]) -> str:
    close = get_close_matches(text.rpartition(":")[2].strip('"+'), known, n=1, cutoff=0.5)
    return f" Did you mean {close[0]}?" if close else ""
