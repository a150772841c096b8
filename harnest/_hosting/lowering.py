"""Chores that every lowering has: naming nodes and drawing edges."""

from collections.abc import Callable

from harnest._core.plan import Plan
from harnest._model.edges import END, caption


class Names:
    """A plan's node names as a framework will take them, with room for helper nodes (G3)."""

    def __init__(self, plan: Plan, is_reserved: Callable[[str], bool]) -> None:
        self._is_reserved = is_reserved
        self._taken = set(plan.nodes)
        self._names = {n: self.fresh(n) if is_reserved(n) else n for n in plan.nodes}

    def __getitem__(self, node: str) -> str:
        return self._names[node]

    def fresh(self, wanted: str) -> str:
        """`wanted`, with as many underscores after it as make it free."""
        while wanted in self._taken or self._is_reserved(wanted):
            wanted += "_"
        self._taken.add(wanted)
        return wanted


def drawn_edges(plan: Plan) -> dict[tuple[str, str], str]:
    """By source and target, the caption to draw; empty for an edge that has no route.

    Edges between the same two nodes are merged, and a node that leads nowhere leads to `END`.
    """
    captions: dict[tuple[str, str], list[str]] = {}
    for edge in plan.edges:
        captions.setdefault((edge.source, edge.target), []).append(caption(edge))
    for name, node in plan.nodes.items():
        if not node.exits.any:
            captions.setdefault((name, END), [])
    return {pair: ", ".join(filter(None, texts)) for pair, texts in captions.items()}
