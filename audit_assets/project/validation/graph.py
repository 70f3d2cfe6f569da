"""Sorts tables into the order in which they are built, and reports cycles."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from audit_assets.project.model.tables import Model, Source
from audit_assets.project.problems import Problems

Tables = Mapping[str, Source | Model]


def measure_depths(tables: Tables, problems: Problems) -> dict[str, int]:
    """Measure the longest path from a source to each table. A cycle is reported, and then cut."""
    upstream = {
        key: [*filter(tables.__contains__, table.upstream)] for key, table in tables.items()
    }
    while True:
        try:
            order = list(TopologicalSorter(upstream).static_order())
            break
        except CycleError as error:
            cycle = error.args[1][::-1]
            _report_cycle(cycle, tables, problems)
            upstream[cycle[0]].remove(cycle[1])
    found: dict[str, int] = {}
    for key in order:
        least = 0 if tables[key].layer == "bronze" else 1
        found[key] = max([least, *(found[other] + 1 for other in upstream[key])])
    return found


def sort_for_build(tables: Tables, problems: Problems) -> dict[str, Source | Model]:
    depth = measure_depths(tables, problems)
    return {key: tables[key] for key in sorted(tables, key=depth.__getitem__)}


def _report_cycle(cycle: list[str], tables: Tables, problems: Problems) -> None:
    path = " reads ".join(cycle)
    for key, other in pairwise(cycle):
        table = tables[key]
        if other not in table.inputs:
            rule = next(rule for rule in table.rules if other in rule.reads)
            if isinstance(table, Model):  # On a source, reading another table is reported anyway.
                problems.add(
                    rule.origin,
                    f"Check {rule.name} makes a cycle: {path}. A check runs before its table is "
                    f"published, so move it to {other}.",
                )
            return
    advice = "For its own last version, use {{ this }}." if len(cycle) == 2 else "Remove one ref()."
    problems.add(tables[cycle[0]].origin, f"A cycle: {path}. {advice}")
