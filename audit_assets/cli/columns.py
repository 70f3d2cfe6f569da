"""Aligns rows of text. Nothing is wrapped or cut, so a name can be copied or searched for."""

from collections.abc import Collection, Sequence

import click

from audit_assets.plain_text import printable


def align(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    *,
    right: Collection[str] = (),
    colors: Sequence[str | None] = (),
) -> list[str]:
    """Pad cells to columns. `right` names those of numbers; `colors` has one for each row."""
    cells = [[printable(" ".join(cell.splitlines())) for cell in row] for row in (header, *rows)]
    widths = [max(len(row[index]) for row in cells) for index in range(len(header))]
    lines = [
        "  ".join(
            cell.rjust(width) if name in right else cell.ljust(width)
            for name, cell, width in zip(header, row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]
    styled = zip(lines[1:], colors or [None] * len(rows), strict=True)
    return [click.style(lines[0], bold=True), *(click.style(line, fg=fg) for line, fg in styled)]
