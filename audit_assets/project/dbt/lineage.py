"""Decides which of dbt's nodes are tables here, what each reads, and which tests guard it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from graphlib import TopologicalSorter

from audit_assets.project.model.dbt import DBT_LAYER, SOURCE_LAYER
from audit_assets.project.model.dbt_project import DbtNode, DbtSource, DbtTest, Manifest

_WITHOUT_ROWS = ("ephemeral", "table_function")


def find_bronze(source: DbtSource, sources: Collection[str]) -> str | None:
    """Give the key of the Bronze table that a source of dbt's names, if it names one."""
    named = f"{source.schema}.{source.identifier}".lower()
    return next((key for key in sources if key.lower() == named and source.is_in_database), None)


def make_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", text)


class Lineage:
    def __init__(self, manifest: Manifest, bronze: Collection[str]) -> None:
        self._manifest, self._bronze = manifest, bronze
        self._nodes = {node.id: node for node in manifest.nodes}
        self._sources = {source.id: source for source in manifest.sources}
        tested = {
            parent for test in manifest.tests if not test.attached_to for parent in test.parents
        }
        read = {parent for node in manifest.nodes for parent in node.parents}
        names = Counter(node.name for node in manifest.nodes)
        self.keys = {
            source.id: f"{SOURCE_LAYER}.{make_name(source.title)}"
            for source in manifest.sources
            if source.id in tested or (source.has_freshness and source.id in read)
        }
        """The key of each node or source that is a table, by its id, in an order of building."""
        order = TopologicalSorter({node.id: node.parents for node in manifest.nodes}).static_order()
        for node in (self._nodes[name] for name in order if name in self._nodes):
            is_second = names[node.name] > 1 and node.package != manifest.name
            name = f"{node.package}_{node.name}" if is_second else node.name
            if node.materialized not in _WITHOUT_ROWS:
                self.keys[node.id] = f"{DBT_LAYER}.{make_name(name)}"

    def get(self, node_id: str) -> DbtNode | DbtSource:
        return self._nodes.get(node_id) or self._sources[node_id]

    def list_inputs(self, node_id: str) -> tuple[str, ...]:
        found = []
        for other in self._reach(node_id):
            found += [self.keys.get(other.id) if other.id != node_id else None]
            found += [find_bronze(other, self._bronze)] if isinstance(other, DbtSource) else []
        return tuple(dict.fromkeys(filter(None, found)))

    def reads_outside(self, node_id: str) -> bool:
        """One that names no input may read files or tables directly."""
        read = list(self._reach(node_id))
        return not read or any(
            not find_bronze(other, self._bronze)
            if isinstance(other, DbtSource)
            else other.id not in self.keys and not other.parents
            for other in read
        )

    def list_inlined(self, node_id: str) -> list[DbtNode]:
        """List the ephemeral models whose code is part of this one's."""
        read = self._reach(node_id)
        return [node for node in read if isinstance(node, DbtNode) and node.id not in self.keys]

    def group_tests(self) -> dict[str, list[DbtTest]]:
        """Give each test to a table: its own, the last that it reads, or one that inlines it."""
        groups: dict[str, list[DbtTest]] = {name: [] for name in self.keys}
        for test in self._manifest.tests if groups else ():
            read = [test.attached_to] if test.attached_to else test.parents
            guarded = next((name for name in reversed(groups) if name in read), None)
            readers = (n for n in self.keys if any(o.id in read for o in self._reach(n)))
            groups[guarded or next(readers, None) or list(groups)[-1]].append(test)
        return groups

    def _reach(self, node_id: str) -> Iterator[DbtNode | DbtSource]:
        """Yield what it reads, also through the models that have no rows of their own."""
        if node_id in self._sources:
            yield self._sources[node_id]
            return
        waiting, seen = list(self._nodes[node_id].parents), set()
        while waiting:
            name = waiting.pop(0)
            if name not in seen and (name in self._nodes or name in self._sources):
                seen.add(name)
                yield self.get(name)
                if name in self._nodes and name not in self.keys:
                    waiting += self._nodes[name].parents
