"""From a checked document to an ordinary graph, in which each of its nodes is one task.

begin, end, fan_out          a function
fan_in                       a function, behind a Join
agent, graph, tool_call      a graph:  prepare -> the worker -> finish
any of those, fanned out     a graph:  spread -> a Map of the above -> gather
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any

from harnest._model.context import GraphContext
from harnest._model.edges import DEFAULT, END, START, Edge
from harnest._model.graph import Graph
from harnest._model.nodes import Join, Map
from harnest._model.replies import Event, Failure
from harnest._wording import brief
from harnest.document._code import Code
from harnest.document._conditions import MISSING, resolve
from harnest.document._models import (
    ASK_USER,
    AgentNode,
    AnyNode,
    BeginNode,
    EndNode,
    FanInNode,
    FanOutNode,
    FanOutSpec,
    GraphNode,
)
from harnest.document._results import Record, content, subject_of
from harnest.document._routing import Routing, spare_steps
from harnest.document._visits import PROGRESS, Visit, merge_progress
from harnest.document._wiring import WORKERS, Wiring, graph_name, identifier
from harnest.document._work import AgentWork, AskWork, GraphWork, ToolWork, Work, schema_of

_MOST_STEPS_FOR_ONE = 3
"""A funnel, a Join and a fan_in make one step of a document."""
_ONCE = "once"


def lower(
    wiring: Wiring, id: str, agents: Mapping[str, object], graphs: Mapping[str, object], code: Code
) -> Graph:
    nodes: dict[str, object] = {}
    edges = [Edge(START, wiring.names[wiring.begin.id])]
    entrances = dict(wiring.names)
    routings = {each: Routing(wiring, each, code) for each in wiring.nodes}
    for node in wiring.nodes.values():
        name, routing = wiring.names[node.id], routings[node.id]
        if node.kind == "fan_in":
            join = entrances[node.id] = wiring.new_name(f"{name}_join")
            if wiring.has_funnel(node.id):
                funnel = entrances[node.id] = wiring.new_name(f"{name}_funnel")
                nodes[funnel] = _pass_on
                edges.append(Edge(funnel, join))
            nodes[join] = Join()
            edges.append(Edge(join, name))
        if node.kind in WORKERS:
            work = _work(wiring, node, agents, graphs, code)
            helpers = _Fanned if work.is_fanned else _Single
            nodes[name] = helpers(work, routing).graph(graph_name(name), node.description or "")
        else:
            nodes[name] = _function(wiring, node, routing)
    for each, routing in routings.items():
        edges += routing.edges(entrances)
        if wiring.nodes[each].kind == "end":
            edges.append(Edge(wiring.names[each], END))
    return Graph(
        graph_name(id),
        nodes,
        edges,
        wiring.document.description or "",
        input_schema=wiring.begin.input_schema,
        reducers={PROGRESS: merge_progress},
        private=[PROGRESS],
        # So that the document's own limit is always met first.
        max_steps=_MOST_STEPS_FOR_ONE * (wiring.limit + spare_steps(wiring) + 1),
    )


async def _pass_on(record: Record) -> Record:
    return record


def _work(
    wiring: Wiring,
    node: Any,
    agents: Mapping[str, object],
    graphs: Mapping[str, object],
    code: Code,
) -> Work:
    if isinstance(node, AgentNode):
        return AgentWork(wiring, node, agents.get(node.agent_id), code)
    if isinstance(node, GraphNode):
        return GraphWork(wiring, node, graphs[node.graph_id])
    return AskWork(wiring, node) if node.tool_id == ASK_USER else ToolWork(wiring, node, code)


def _function(wiring: Wiring, node: AnyNode, routing: Routing) -> Callable[..., Any]:
    schema = schema_of(getattr(node, "output_schema", None))

    def rendered(visit: Visit, field: str) -> Record:
        if not (template := getattr(node, field)):
            return content("")
        return visit.checked(visit.render(field, template), "output_schema", schema)

    async def run(value: Any, context: GraphContext) -> AsyncGenerator[Any, None]:
        visit = Visit(wiring, node.id, context)
        if isinstance(node, BeginNode):
            yield await routing.leave(visit, content(value))
        elif skipped := routing.skip(visit, value):
            yield skipped
        elif isinstance(node, FanInNode):
            yield await routing.leave(visit, rendered(visit, "aggregate_template"))
        elif isinstance(node, FanOutNode):
            yield await routing.leave(visit, _fanned_out(visit, node, value))
        elif isinstance(node, EndNode):
            output = rendered(visit, "output_template")
            yield Event(state_delta=routing.written(visit.progress["steps"] + 1, []))
            yield output.get("parsed", output["text"])  # By itself, as None may be the output.

    return run


def _fanned_out(visit: Visit, node: FanOutNode, value: Record) -> Record:
    """What it was given, and the items of each of its maps."""
    given = {key: value[key] for key in ("text", "parsed") if key in value}
    items = {spec.targets[0]: _items(visit, spec) for spec in node.specs if spec.kind == "map"}
    return (given or content(subject_of(value) if "results" in value else None)) | {"items": items}


def _items(visit: Visit, spec: FanOutSpec) -> list[Any]:
    source, path = spec.source_node_id or "", spec.source_path or ""
    if not (record := visit.nodes.record(source)):
        raise visit.failure(f"its map reads node {source!r}, which has not run.")
    if isinstance(items := resolve(subject := subject_of(record), path), list):
        return items
    found = f"nothing, in {brief(subject)}" if items is MISSING else brief(items)
    raise visit.failure(f"its map needs a list at {path!r} of node {source!r}, and found {found}.")


class _Helpers:
    def __init__(self, work: Work, routing: Routing) -> None:
        self._work = work
        self._routing = routing

    def _visit(self, context: GraphContext) -> Visit:
        assert context.parent
        return Visit(self._work.wiring, self._work.id, context.parent)

    def _chain(self, prepare: Callable[..., Any], finish: Callable[..., Awaitable[Any]]) -> Any:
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
        return Graph(name, self._chain(self._prepare, self._finish), edges, description)

    async def _prepare(self, value: Record, context: GraphContext) -> AsyncGenerator[Any, None]:
        visit = self._visit(context)
        if skipped := self._routing.skip(visit, value):
            yield skipped
        else:
            yield Event(route="run" if self._routing.may_skip else None)
            yield self._work.prepare(visit)

    async def _finish(self, reply: Any, context: GraphContext) -> Event:
        visit = self._visit(context)
        return await self._routing.leave(visit, self._work.finish(visit, reply))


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
        item = Graph(name, chain, map(Edge, steps, steps[1:]))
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
        return Graph(name, nodes, edges, description)

    def _spec(self, visit: Visit, value: Record) -> FanOutSpec | None:
        has_just_landed = visit.progress["landed"] == visit.progress["steps"]
        return None if has_just_landed else self._specs.get(value["node"])

    async def _spread(self, value: Record, context: GraphContext) -> Event:
        visit = self._visit(context)
        if skipped := self._routing.skip(visit, value):
            return skipped
        if not (spec := self._spec(visit, value)):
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
        return self._work.prepare(self._work.visit(context))

    async def _finish(self, reply: Any, context: GraphContext) -> Record:
        return self._work.finish(self._work.visit(context), reply)

    async def _gather(self, replies: list[Any], context: GraphContext) -> Event:
        visit = self._visit(context)
        if not (spec := self._spec(visit, context.input)):
            return await self._routing.leave(visit, replies[0])
        results = [_failed(each) if isinstance(each, Failure) else each for each in replies]
        tee = {"tee": True} if spec.kind == "tee" else {}
        return await self._routing.leave(visit, {"results": results, **tee})


def _failed(failure: Failure) -> Record:
    return {"text": "", "error": failure.message or failure.type, "ended_detail": failure.type}
