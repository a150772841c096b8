"""The graph that an agent, graph or tool_call node is lowered to.

by itself      prepare -> the worker -> finish
fanned out     spread -> a Map of the above -> gather
"""

from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

from harnest._model.context import GraphContext
from harnest._model.edges import DEFAULT, END, START, Edge
from harnest._model.graph import Graph
from harnest._model.nodes import Map
from harnest._model.replies import Event, Failure
from harnest._model.structure import with_origins
from harnest.document._models import FanOutSpec
from harnest.document._node_context import NodeContext
from harnest.document._results import Record
from harnest.document._routing import Routing
from harnest.document._wiring import graph_name, identifier
from harnest.document._work import Work

_ONCE = "once"


def helper_graph(work: Work, routing: Routing) -> Graph:
    wiring = work.wiring
    helpers = _Fanned(work, routing) if work.is_fanned else _Single(work, routing)
    description = wiring.nodes[work.id].description or ""
    return helpers.graph(graph_name(wiring.names[work.id]), description)


class _Helpers:
    def __init__(self, work: Work, routing: Routing) -> None:
        self._work = work
        self._routing = routing

    def _node_context(self, context: GraphContext) -> NodeContext:
        assert context.parent
        return NodeContext(self._work.wiring, self._work.id, context.parent)

    def _marked(self, graph: Graph, bodies: Iterable[str]) -> Graph:
        """`graph`, in which every node but `bodies` is marked as a helper."""
        origin = self._work.wiring.origin(self._work.id)
        origins = dict.fromkeys(graph.nodes, origin.as_role("helper"))
        return with_origins(graph, origins | dict.fromkeys(bodies, origin.as_role("body")))

    def _chain(self, prepare: Callable[..., Any], finish: Callable[..., Any]) -> dict[str, object]:
        return {"prepare": prepare, self._work.name: self._work.worker, "finish": finish}


class _Single(_Helpers):
    def graph(self, name: str, description: str) -> Graph:
        worker, may_skip = self._work.name, self._routing.may_skip
        edges = [
            Edge(START, "prepare"),
            Edge("prepare", worker, "run" if may_skip else None),
            *([Edge("prepare", END, DEFAULT)] if may_skip else []),
            Edge(worker, "finish"),
            Edge("finish", END),
        ]
        graph = Graph(name, self._chain(self._prepare, self._finish), edges, description)
        return self._marked(graph, [worker])

    async def _prepare(self, value: Record, context: GraphContext) -> AsyncGenerator[Any, None]:
        current = self._node_context(context)
        if skipped := self._routing.skip(current, value):
            yield skipped
        else:
            yield Event(route="run" if self._routing.may_skip else None)
            yield await self._work.prepare(current)

    async def _finish(self, reply: Any, context: GraphContext) -> Event:
        current = self._node_context(context)
        return await self._routing.leave(current, self._work.finish(current, reply))


class _Fanned(_Helpers):
    """Each fan_out that targets the node has a Map, and an ordinary edge has one of one item."""

    def __init__(self, work: Work, routing: Routing) -> None:
        super().__init__(work, routing)
        self._specs = work.wiring.specs[work.id]
        self._maps: dict[str, str] = {}
        for sender in self._specs:
            self._maps[sender] = identifier("each", self._maps.values())

    def graph(self, name: str, description: str) -> Graph:
        work = self._work
        steps = [START, "prepare", work.name, "finish"]
        chain = self._chain(self._prepare, self._finish)
        item = self._marked(Graph(name, chain, map(Edge, steps, steps[1:])), [work.name])
        maps = {
            self._maps[sender]: Map(
                item,
                max_concurrency=spec.max_concurrency,
                on_error="collect" if spec.on_failure == "collect" else "fail",
            )
            for sender, spec in self._specs.items()
        }
        if work.id == work.wiring.landing or work.wiring.sources[work.id] - self._specs.keys():
            maps[_ONCE] = Map(item)
        edges = [
            Edge(START, "spread"),
            *(Edge("spread", each, each) for each in maps),
            *([Edge("spread", END, DEFAULT)] if self._routing.may_skip else []),
            *(Edge(each, "gather") for each in maps),
            Edge("gather", END),
        ]
        nodes = {"spread": self._spread, **maps, "gather": self._gather}
        return self._marked(Graph(name, nodes, edges, description), self._maps.values())

    def _spec(self, current: NodeContext, value: Record) -> FanOutSpec | None:
        has_just_landed = current.progress["landed"] == current.progress["steps"]
        return None if has_just_landed else self._specs.get(value["node"])

    async def _spread(self, value: Record, context: GraphContext) -> Event:
        current = self._node_context(context)
        if skipped := self._routing.skip(current, value):
            return skipped
        if not (spec := self._spec(current, value)):
            return Event([None], _ONCE)
        lists = value.pop("items")
        if spec.kind == "map":
            items = [{"index": at, "value": each} for at, each in enumerate(lists[self._work.id])]
        elif spec.kind == "broadcast":
            items = [{"index": at, "record": value} for at in range(spec.count or 0)]
        else:
            items = [{"record": value}]
        return Event(items, self._maps[value["node"]])

    async def _prepare(self, item: Record | None, context: GraphContext) -> Any:
        return await self._work.prepare(self._work.node_context(context))

    async def _finish(self, reply: Any, context: GraphContext) -> Record:
        return self._work.finish(self._work.node_context(context), reply)

    async def _gather(self, replies: list[Any], context: GraphContext) -> Event:
        current = self._node_context(context)
        if not (spec := self._spec(current, context.input)):
            return await self._routing.leave(current, replies[0])
        results = [_failed(each) if isinstance(each, Failure) else each for each in replies]
        tee = {"tee": True} if spec.kind == "tee" else {}
        return await self._routing.leave(current, {"results": results, **tee})


def _failed(failure: Failure) -> Record:
    return {"text": "", "error": failure.message or failure.type, "ended_detail": failure.type}
