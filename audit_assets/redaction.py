"""Keeps passwords and tokens out of everything that is stored, shown or sent."""

import os
import re
from urllib.parse import unquote

ALERT_URLS = "AUDIT_ASSETS_ALERT_URLS"
HEARTBEAT_URL = "AUDIT_ASSETS_HEARTBEAT_URL"
JOURNAL_URL = "AUDIT_ASSETS_JOURNAL_URL"

_IN_URL = re.compile(r"(://[^\s:/@]*:)([^\s/]+)(@)")
_NAMED = re.compile(r"(?i)(\b(?:password|passwd|pwd|token|secret|api_?key)=)([^\s&;]+)()")
_SHORTEST_SECRET = 4  # Hiding a shorter one wherever it occurs would garble the text.


def alert_urls() -> list[str]:
    """The receivers. A comma separates two only before a scheme, as URLs may hold commas."""
    parts = re.split(
        r"[\s,]*\s[\s,]*|,+(?=[\w+]+://)", os.environ.get(ALERT_URLS, "").strip(", \n")
    )
    return list(dict.fromkeys(filter(None, parts)))


def redact(text: str, *urls: str) -> str:
    """Hide any password in a URL, and the secrets of `urls` and of the environment's URLs."""
    whole = [*alert_urls(), os.environ.get(HEARTBEAT_URL, "")]
    known = [*urls, *whole, *(os.environ.get(n, "") for n in (JOURNAL_URL, "AUDIT_ASSETS_TARGET"))]
    passwords = [m[2] for url in known for form in (_IN_URL, _NAMED) for m in form.finditer(url)]
    for secret in sorted({*whole, *passwords, *map(unquote, passwords)}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    return _NAMED.sub(r"\1***", _IN_URL.sub(r"\1***\3", text))
