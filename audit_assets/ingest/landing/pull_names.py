"""Names the files that pulls leave in landing. A name alone tells a file's pull, day and kind."""

import re
from datetime import date

PULL_PREFIX_LENGTH = len("pull0000001")
_NAME = re.compile(r"pull(\d{7})_\d{4}-\d\d-\d\d(_deleted)?\.")


def name_pull_file(number: int, day: date, extension: str, *, lists_deletions: bool = False) -> str:
    return f"pull{number:07}_{day}{'_deleted' * lists_deletions}.{extension}"


def find_pull_number(name: str) -> int:
    """Give 0 for a file that no pull wrote."""
    return int(found[1]) if (found := _NAME.match(name)) else 0


def lists_deletions(name: str) -> bool:
    """Whether the file's rows are the keys that the origin deleted."""
    return bool((found := _NAME.match(name)) and found[2])
