"""Collects mistakes in declarations, so that all of them are reported at once."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from audit_assets.errors import DeclarationError, Origin, Problem
from audit_assets.redaction import redact


class MistakeError(Exception):
    """One mistake. Raised in a template it has no origin: the renderer finds the line."""

    def __init__(self, message: str, origin: Origin | None = None) -> None:
        super().__init__(message)
        self.origin = origin


class Problems(list[Problem]):
    """It keeps repeats, so that comparing two lengths tells whether a step went wrong."""

    def add(self, origin: Origin, message: str) -> None:
        self.append(Problem(origin, redact(message, strict=True)))

    @contextmanager
    def collecting(self, origin: Origin) -> Iterator[None]:
        """Note the mistake that ends the block, at `origin` unless it knows better, and go on."""
        try:
            yield
        except MistakeError as mistake:
            # A snippet in a YAML file is compiled without a file's name.
            own = mistake.origin
            self.add(own if own and own.file else origin, str(mistake))

    def raise_if_any(self) -> None:
        if self:
            in_order = sorted(self, key=lambda found: (found.origin.file, found.origin.line or 0))
            raise DeclarationError(list(dict.fromkeys(in_order))) from None


@contextmanager
def collect_problems(origin: Origin) -> Iterator[Problems]:
    """Raise whatever mistakes the block meets as one `DeclarationError`."""
    problems = Problems()
    with problems.collecting(origin):
        yield problems
    problems.raise_if_any()


def find_closest(word: str, known: Iterable[str]) -> str | None:
    by_lower_case = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the likely meaning, or else the choices if they are few."""
    choices = sorted(set(known))
    if match := find_closest(word, choices):
        return f' Did you mean "{match}"?'
    return f" Known: {', '.join(choices)}." if 0 < len(choices) <= 30 else ""
