"""When a join fires (J1, J3).

A join waits while a *feeder* is busy: a node with a path to it that neither starts at nor passes
through the join itself or a join after it. Listing every join's feeders would take time quadratic
in the graph, so two bounds, both cheap, settle most questions:

    reach it without a back edge  <=  its feeders  <=  reach it by any path

Only a busy node between the bounds, which takes a loop, makes us walk the graph, once per join.
"""

from collections.abc import Collection, Iterable, Sequence

from harnest._model.edges import Edge
from harnest._model.topology import Topology


class Joins:
    def __init__(self, joins: Collection[str], nodes: Sequence[str], edges: Sequence[Edge]) -> None:
        self.names = frozenset(joins)
        if not joins:
            return
        topology = Topology(nodes, edges)
        self._bit = {name: 1 << order for order, name in enumerate(nodes)}
        self._sources = {name: tuple(topology.digraph.predecessors(name)) for name in nodes}
        before, reaching = topology.forward_ancestors(self._bit), topology.ancestors(self._bit)
        self._before = {join: before[join] for join in joins}
        self._reaching = {join: reaching[join] & ~self._bit[join] for join in joins}
        self._feeders: dict[str, int] = {}

    def sources(self, join: str) -> tuple[str, ...]:
        """The nodes with an edge to `join`, in the order of `edges`."""
        return self._sources[join]

    def firing(self, holding: Collection[str], next_tasks: Collection[str]) -> list[str]:
        """Which of the `holding` joins fire, given the nodes of the next step's plain tasks."""
        held = self._mask(holding)
        busy = held | self._mask(next_tasks)
        free = [join for join in holding if not self._is_fed(join, busy)]
        if free or next_tasks:
            return free
        # The joins feed one another round a loop; one of them has to go first.
        earliest = (join for join in holding if not self._before[join] & held)
        return [min(earliest, key=self._bit.__getitem__)]

    def _mask(self, names: Iterable[str]) -> int:
        mask = 0
        for name in names:
            mask |= self._bit[name]
        return mask

    def _is_fed(self, join: str, busy: int) -> bool:
        if busy & self._before[join]:
            return True
        if not busy & self._reaching[join]:
            return False
        if join not in self._feeders:
            self._feeders[join] = self._walk_feeders(join)
        return bool(busy & self._feeders[join])

    def _walk_feeders(self, join: str) -> int:
        bit = self._bit[join]
        found, seen = [join], {join}
        for name in found:
            for source in self._sources[name]:
                is_after = self._before.get(source, 0) & bit
                if source in self._bit and source not in seen and not is_after:
                    seen.add(source)
                    found.append(source)
        return self._mask(found[1:])
