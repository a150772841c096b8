"""When a join fires (J1, J3).

A join waits while a *feeder* is busy: a node with a path to it that neither starts at nor passes
through the join itself or a join after it. Listing every join's feeders would take time quadratic
in the graph, so two bounds, both cheap, settle most questions:

    reach it without a back edge  <=  its feeders  <=  reach it by any path

Only a busy node between the bounds, which takes a loop, makes us walk the graph, once per join.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

from harnest._model.edges import START, Edge
from harnest._model.topology import Topology


class Joins:
    def __init__(self, joins: Collection[str], nodes: Sequence[str], edges: Sequence[Edge]) -> None:
        self.names = frozenset(joins)
        if not joins:
            return
        topology = Topology(nodes, edges)
        # The joins have the low bits, in the order of `nodes`, which keeps masks of them short.
        self._in_order = [name for name in nodes if name in self.names]
        ordered = [*self._in_order, *(name for name in nodes if name not in self.names)]
        self._bit = {name: 1 << place for place, name in enumerate(ordered)}
        self._sources = {name: tuple(topology.digraph.predecessors(name)) for name in nodes}
        self._ahead = topology.forward_descendants({join: self._bit[join] for join in joins})
        reaching = topology.ancestors(self._bit)
        self._reaching = {join: reaching[join] & ~self._bit[join] for join in joins}
        self._feeders: dict[str, int] = {}

    def sources(self, join: str) -> tuple[str, ...]:
        """The nodes with an edge to `join`, in the order of `edges`."""
        return self._sources[join]

    def firing(self, holding: Collection[str], next_tasks: Collection[str]) -> list[str]:
        """Which of the `holding` joins fire, given the nodes of the next step's plain tasks."""
        held = _union(self._bit, holding)
        ready = list(self._named(held & ~_union(self._ahead, (*holding, *next_tasks))))
        busy = held | _union(self._bit, next_tasks)
        free = [join for join in ready if not self._is_fed_round_a_loop(join, busy)]
        # With nothing else to do, the joins feed one another round a loop, and one has to go first.
        return free if free or next_tasks else ready[:1]

    def _named(self, joins: int) -> Iterator[str]:
        while joins:
            lowest = joins & -joins
            yield self._in_order[lowest.bit_length() - 1]
            joins ^= lowest

    def _is_fed_round_a_loop(self, join: str, busy: int) -> bool:
        if not busy & self._reaching[join]:
            return False
        if join not in self._feeders:
            self._feeders[join] = self._walk_feeders(join)
        return bool(busy & self._feeders[join])

    def _walk_feeders(self, join: str) -> int:
        found, seen = [join], {join, START, *self._named(self._ahead[join])}
        for name in found:
            for source in self._sources[name]:
                if source not in seen:
                    seen.add(source)
                    found.append(source)
        return _union(self._bit, found[1:])


def _union(masks: Mapping[str, int], names: Iterable[str]) -> int:
    return reduce(or_, map(masks.__getitem__, names), 0)
