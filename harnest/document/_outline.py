"""A document as its author sees it, without the helpers that lowering adds."""

from collections.abc import Iterator

from harnest._model.edges import END, START, Edge
from harnest._model.graph import Graph
from harnest._values.text import as_json
from harnest.document._models import Branch, FanOutSpec, JsonPathRouter
from harnest.document._routing import AT_LIMIT
from harnest.document._wiring import Wiring


def outline(wiring: Wiring) -> Graph:
    """A graph that is only for drawing, with conditions on its edges."""
    names = wiring.names
    edges = [Edge(START, names[wiring.begin.id])]
    for id, node in wiring.nodes.items():
        edges += (Edge(names[id], names[target], label) for target, label in _exits(wiring, id))
        if node.kind == "end":
            edges.append(Edge(names[id], END))
    if wiring.landing:  # The run may go there from any node, and one arrow says so best.
        edges.append(Edge(names[wiring.begin.id], names[wiring.landing], AT_LIMIT))
    return Graph(
        "outline", dict.fromkeys(map(names.__getitem__, wiring.nodes), str), [*dict.fromkeys(edges)]
    )


def _exits(wiring: Wiring, id: str) -> Iterator[tuple[str, str | None]]:
    for target in wiring.static[id]:
        spec = wiring.specs[target].get(id)
        yield target, _spread(spec) if spec else None
    for router in wiring.routers[id]:
        if isinstance(router, JsonPathRouter):
            yield from ((branch.to_node, _conditions(branch)) for branch in router.branches)
            if router.default_to:
                yield router.default_to, "otherwise"
        else:
            yield from ((target, router.callable_id) for target in wiring.choices(router))


def _spread(spec: FanOutSpec) -> str:
    if spec.kind == "map":
        return f"each of {'.'.join(filter(None, [spec.source_node_id, spec.source_path]))}"
    return f"{spec.count} times" if spec.kind == "broadcast" else "tee"


def _conditions(branch: Branch) -> str:
    tests = (
        f"{each.path} {each.op} {'' if each.op == 'exists' else as_json(each.value)}".strip()
        for each in branch.conditions
    )
    return " and ".join(tests) or "otherwise"
