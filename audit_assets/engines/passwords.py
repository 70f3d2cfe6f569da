"""Keeping the password of a PostgreSQL URL out of what its driver reports."""

import re
from urllib.parse import unquote

_PASSWORD = re.compile(r"://[^:/@]*:(.+)@|[?&]\w*password=([^&]+)")
_HOST = r"(\[[^\]@]*\]|[^@:/?,\[]*)(:\d*)?"
_PLAIN = re.compile(rf"\w+://([^@/]*@)?+{_HOST}(,{_HOST})*(/[^@?]*)?(\?.*)?", re.DOTALL)


def is_misread(url: str) -> bool:
    """After a bare @ or /, libpq takes the rest of a password for a host, port or database, and
    shows it in its errors."""
    return not _PLAIN.fullmatch(url)


def without_password(text: str, url: str) -> str:
    """Drivers quote parts of a URL that they cannot read."""
    written = [match[1] or match[2] for match in _PASSWORD.finditer(url)]
    for secret in sorted({*written, *map(unquote, written)}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    return text
