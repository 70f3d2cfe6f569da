"""Keeps passwords and tokens out of everything that is stored, shown or sent."""

import os
import re
from itertools import groupby
from urllib.parse import unquote

ALERT_URLS = "AUDIT_ASSETS_ALERT_URLS"
HEARTBEAT_URL = "AUDIT_ASSETS_HEARTBEAT_URL"
JOURNAL_URL = "AUDIT_ASSETS_JOURNAL_URL"

# In each pattern, group 1 is the secret.
_IN_ANY_TEXT = (
    re.compile(r"://[^\s:/@]*:([^\s/]+)@"),
    re.compile(r"(?i)\b(?:password|passwd|pwd|token|secret|api_?key)=([^\s&;]+)"),
)
_IN_A_URL = (re.compile(r"://[^:/@]*:(.+)@"), re.compile(r"[?&]\w*password=([^&]+)"))
_IN_A_QUOTED_URL = (re.compile(r"://(.*)@"), re.compile(r"(?i)password=(\S+)"))
_SHORTEST_SECRET = 4  # Hiding a shorter one wherever it occurs would garble the text.


def alert_urls() -> list[str]:
    """Read the alert URLs. A comma separates two only before a scheme, as URLs hold commas."""
    parts = re.split(
        r"[\s,]*\s[\s,]*|,+(?=[\w+]+://)", os.environ.get(ALERT_URLS, "").strip(", \n")
    )
    return list(dict.fromkeys(filter(None, parts)))


def redact(text: str, *urls: str, strict: bool = False) -> str:
    """Replace with *** any password in a URL, and the secrets of `urls` and of the environment.

    `strict` is for text that may quote a malformed URL, such as a driver's error. It also hides
    everything between :// and @, and the passwords of `urls` however short they are.
    """
    whole = [*alert_urls(), os.environ.get(HEARTBEAT_URL, "")]
    databases = [os.environ.get(name, "") for name in (JOURNAL_URL, "AUDIT_ASSETS_TARGET")]
    known = {*whole, *_find_passwords(*urls, *whole, *databases)}
    secrets = {secret for secret in known if len(secret) >= _SHORTEST_SECRET}
    patterns = [*_IN_ANY_TEXT]
    if strict:
        secrets |= _find_passwords(*urls)
        patterns += _IN_A_QUOTED_URL
    patterns += [
        re.compile(rf"(?<![^\W_])({re.escape(s)})(?![^\W_])") for s in secrets if s in text
    ]
    # All patterns search the original text, so that hiding one secret cannot mask another.
    hidden = {at for p in patterns for match in p.finditer(text) for at in range(*match.span(1))}
    if not hidden:
        return text
    parts = groupby(range(len(text)), hidden.__contains__)
    return "".join("***" if hide else "".join(text[at] for at in part) for hide, part in parts)


def _find_passwords(*urls: str) -> set[str]:
    """Find the passwords and tokens in URLs, both as written and percent-decoded."""
    written = {s for url in urls for p in (*_IN_ANY_TEXT, *_IN_A_URL) for s in p.findall(url)}
    return written | {unquote(secret) for secret in written}
