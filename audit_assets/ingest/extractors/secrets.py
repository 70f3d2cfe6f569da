"""Resolves the environment's secrets at the moment of a pull, and hides them in errors."""

import json
import os
import re
from urllib.parse import quote, quote_plus

from audit_assets.errors import UsageError
from audit_assets.project.model.tables import Source
from audit_assets.project.problems import MistakeError
from audit_assets.project.targets import render_url
from audit_assets.redaction import redact

_SECRET_NAME = re.compile(r"(?i)secret|token|passw|pwd$|senha|credential|key(_id)?$")
_SHORTEST_SECRET = 6


def resolve_url(source: Source, written: str) -> str:
    try:
        return render_url(written)
    except MistakeError as mistake:
        raise UsageError(f"{source.origin}: source {source.name}: {mistake}") from None


def hide_secrets(text: str, code: str, *urls: str) -> str:
    """Hide the passwords of `urls`, and the value of each environment variable that `code` names
    in quotes or that is named like a secret."""
    named = set(re.findall(r"""["'](\w+)["']""", code))
    values = [
        value
        for name, value in os.environ.items()
        if name in named or (name != "PWD" and _SECRET_NAME.search(name))
    ]
    text = redact(text, *urls, *values, strict=True)
    spellings = {spelling for value in values for spelling in _list_spellings(value.strip())}
    for value in sorted(spellings, key=len, reverse=True):
        text = text.replace(value, "***") if len(value) >= _SHORTEST_SECRET else text
    return text


def _list_spellings(value: str) -> set[str]:
    """List the value as it is, as a URL has it, and as Python or JSON escapes it."""
    raw = os.fsencode(value)
    escaped = {repr(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1]}
    return {value, quote(raw), quote(raw, safe=""), quote_plus(raw), *escaped}
