"""Recognises PostgreSQL URLs that libpq would misread."""

import re

_HOST = r"(\[[^\]@]*\]|[^@:/?,\[]*)(:\d*)?"
_PLAIN = re.compile(rf"\w+://([^@/]*@)?+{_HOST}(,{_HOST})*(/[^@?]*)?(\?.*)?", re.DOTALL)


def is_misread(url: str) -> bool:
    """Tell whether the URL has a bare @ or / in its password.

    libpq takes the rest of such a password for a host, port or database, and shows it in errors.
    """
    return not _PLAIN.fullmatch(url)
