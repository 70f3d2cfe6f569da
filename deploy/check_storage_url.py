"""Before Dagster starts: refuse a DAGSTER_POSTGRES_URL that it would misread. Nothing is opened.

Dagster ends a password at its first @, takes the rest for the host, and logs it when that host is
not found.
"""

import os
import sys

_NAME = "DAGSTER_POSTGRES_URL"
_SCHEME = "postgresql+psycopg2://"


def check() -> None:
    url = os.environ.get(_NAME, "")
    if not url.startswith(_SCHEME):
        sys.exit(f"{_NAME} must start with {_SCHEME}.")
    if url.count("@") > 1:
        sys.exit(f"{_NAME} has more than one @. In a password, write it %40.")


if __name__ == "__main__":
    check()
