"""Lays out the picture of which table is built from which."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from audit_assets.project.model.tables import Project

WIDTH, HEIGHT = 196, 44
_ACROSS, _DOWN = WIDTH + 68, HEIGHT + 14
_MOST_TABLES = 60


@dataclass(frozen=True)
class Lineage:
    width: int
    height: int
    nodes: Sequence[tuple[str, int, int]]
    edges: Sequence[tuple[str, str, bool]]
    """The table that each starts from, its path, and whether rows flow along it."""


def lay_out(project: Project) -> Lineage | None:
    """Place each table and edge. Returns None if there are too many for a picture to help."""
    if not 0 < len(project.tables) <= _MOST_TABLES:
        return None
    depths: dict[str, int] = {}
    for key, table in project.tables.items():
        depths[key] = max((depths[other] + 1 for other in table.inputs), default=0)
    columns = [[k for k in depths if depths[k] == n] for n in range(max(depths.values()) + 1)]
    tallest = max(map(len, columns))
    places: dict[str, tuple[int, int]] = {}
    for depth, keys in enumerate(columns):
        # Beside its inputs, so that few lines cross.
        keys.sort(key=lambda k: fmean([places[o][1] for o in project.tables[k].inputs] or [0]))
        top = (tallest - len(keys)) * _DOWN // 2
        places |= {key: (depth * _ACROSS, top + row * _DOWN) for row, key in enumerate(keys)}
    edges = [
        (other, _draw_edge(places[other], places[key]), other in table.inputs)
        for key, table in project.tables.items()
        for other in table.upstream
    ]
    nodes = [(key, x, y) for key, (x, y) in places.items()]
    width, height = (len(columns) - 1) * _ACROSS + WIDTH, (tallest - 1) * _DOWN + HEIGHT
    return Lineage(width, height, nodes, edges)


def _draw_edge(start: tuple[int, int], end: tuple[int, int]) -> str:
    x1, y1, x2, y2 = start[0] + WIDTH, start[1] + HEIGHT // 2, end[0], end[1] + HEIGHT // 2
    if start[0] == end[0]:  # a check against a table beside it
        return f"M{x2} {y1 + 8}C{x2 - 36} {y1 + 8} {x2 - 36} {y2 + 8} {x2} {y2 + 8}"
    middle = (x1 + x2) // 2
    return f"M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}"
