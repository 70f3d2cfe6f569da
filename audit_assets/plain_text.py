"""Makes users' text safe to show: it can steer no terminal, and start no line of its own."""

import re

_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f]")


def printable(text: str) -> str:
    """Replace the characters that control a terminal or reorder text, but for tab and line feed."""
    return _CONTROLS.sub("\ufffd", text)


def join_lines(text: str) -> str:
    """Put text on one printable line, with a space for each line break of any kind."""
    return _DIRECTION_MARKS.sub("\ufffd", printable(" ".join(text.splitlines())))
