"""Progress on stderr: one changing line in a terminal, plain lines in a log."""

import sys
from typing import Self

import click
from rich.console import Console
from rich.text import Text

from audit_assets.plain_text import printable


class Progress:
    def __init__(self) -> None:
        self._spinner = Console(stderr=True).status("") if sys.stderr.isatty() else None

    def __enter__(self) -> Self:
        if self._spinner:
            self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._spinner:
            self._spinner.stop()

    def __call__(self, message: str) -> None:
        if self._spinner:
            self._spinner.update(Text(printable(message)))
        else:
            self.say(message)

    def say(self, message: str) -> None:
        """A line that stays."""
        if self._spinner:
            self._spinner.console.print(printable(message), markup=False, highlight=False)
        else:
            click.echo(printable(message), err=True)
