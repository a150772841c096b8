"""Making a real `Graph` from a spec."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from harnest import (
    DEFAULT,
    ERROR,
    Edge,
    Event,
    Failure,
    Graph,
    GraphContext,
    Join,
    Map,
    Node,
    Pause,
    Retry,
)
from harnest_conformance.generated._behaviour import Given, Reply, combine, number, perform
from harnest_conformance.generated._specs import (
    Act,
    Code,
    Failed,
    GraphSpec,
    JoinSpec,
    MapSpec,
    Spec,
    When,
    edges_of,
)

_FAULTS = {"ConnectionError": ConnectionError, "ValueError": ValueError}
_SPECIAL_ROUTES = {When.DEFAULT: DEFAULT, When.ERROR: ERROR}


class Call(NamedTuple):
    """A note that a node's code was called."""

    call: str
    node: str
    key: str


def build(spec: GraphSpec, calls: list[Call] | None = None) -> Graph:
    """The graph that `spec` describes. Its nodes add to `calls` as they are called."""
    calls = [] if calls is None else calls
    edges = [
        Edge(source, target, _SPECIAL_ROUTES[route] if isinstance(route, When) else route)
        for source, target, route in edges_of(spec)
    ]
    return Graph(
        "generated",
        {name: _node(node, calls) for name, node in spec.nodes.items()},
        edges,
        max_concurrency=spec.max_concurrency,
        reducers=dict.fromkeys(spec.reducers, combine),
        private=spec.private,
        max_steps=spec.max_steps,
    )


def plain(value: Any) -> Any:
    """`value` as the reference has it: with a `Failed` for each `Failure`."""
    if isinstance(value, Failure):
        message = value.message if value.type in _FAULTS else ""
        return Failed(value.node, value.type, message, plain(value.input))
    if type(value) is dict:
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if type(value) is list else value


def _node(spec: Spec, calls: list[Call]) -> Any:
    if isinstance(spec, Code):
        return _callable(spec, calls)
    if isinstance(spec, JoinSpec):
        return Join()
    if isinstance(spec, GraphSpec):
        return build(spec, calls)
    inner = _node(spec.node, calls)
    if isinstance(spec, MapSpec):
        if spec.collect:
            return Map(inner, max_concurrency=spec.max_concurrency, on_error="collect")
        return Map(inner, max_concurrency=spec.max_concurrency)
    retry = Retry(spec.attempts, delay=0, on=(ConnectionError if spec.picky else Exception,))
    timeout = 3600 if spec.timeout else None
    return Node(inner, retry=retry if spec.attempts > 1 else None, timeout=timeout)


def _callable(code: Code, calls: list[Call]) -> Callable[..., Any]:
    def begin(value: Any, context: GraphContext) -> tuple[Reply, Given]:
        if code.shaky and not _is_retried(context):
            raise ConnectionError("shaky")
        given = Given(
            *(context.node, context.step, context.attempt),
            *(plain(value), dict(context.state), plain(context.input)),
            outputs=plain(dict(context.outputs)),
        )
        calls.append(Call(given.call, context.node, context.key))
        return perform(code, given), given

    def seconds(given: Given) -> float:
        return code.delay * (number(given.digest) % 5) / 4000

    def generator(value: Any, context: GraphContext) -> Iterator[Any]:
        reply, given = begin(value, context)
        time.sleep(seconds(given))
        yield from _yields(reply, given)

    async def async_generator(value: Any, context: GraphContext) -> AsyncIterator[Any]:
        reply, given = begin(value, context)
        for each in _yields(reply, given):
            if code.delay:
                await asyncio.sleep(seconds(given))
            yield each

    def function(value: Any, context: GraphContext) -> Any:
        reply, given = begin(value, context)
        time.sleep(seconds(given))
        return _returns(reply, given)

    async def async_function(value: Any, context: GraphContext) -> Any:
        reply, given = begin(value, context)
        if code.delay:
            await asyncio.sleep(seconds(given))
        return _returns(reply, given)

    if "generator" in code.form or not all(map(_fits_one_reply, code.acts)):
        return async_generator if "async" in code.form else generator
    return async_function if "async" in code.form else function


def _is_retried(context: GraphContext) -> bool:
    parent = context.parent
    return parent is not None and (parent.attempt > 1 or _is_retried(parent))


def _fits_one_reply(act: Act) -> bool:
    if act.pause:
        has_output = act.output != "input" and act.pause not in ("any", "int")
        return not (act.writes or act.messages or act.route is not None or has_output)
    has_bare_none = act.output == "odd" and (act.writes or act.messages or act.route is not None)
    return act.messages < 2 and len(set(act.writes)) == len(act.writes) and not has_bare_none


def _yields(reply: Reply, given: Given) -> Iterator[Any]:
    for text in reply.messages:
        yield Event(message=text[:3], partial=True)
        yield Event(message=text)
    for key, new in reply.writes:
        yield Event(state_delta={key: new})
    if reply.route is not None:
        yield Event(route="overruled")
        yield Event(route=reply.route)
    if reply.fault:
        yield _fail(reply, given)
    elif reply.act.output != "input":
        yield reply.output
    if reply.act.pause and not reply.fault:
        yield _pause(reply)


def _returns(reply: Reply, given: Given) -> Any:
    if reply.fault:
        return _fail(reply, given)
    if reply.act.pause:
        return _pause(reply)
    passes_on = reply.act.output == "input"
    if not (passes_on or reply.writes or reply.messages or reply.route is not None):
        return reply.output
    message = reply.messages[0] if reply.messages else None
    return Event(None if passes_on else reply.output, reply.route, message, dict(reply.writes))


def _fail(reply: Reply, given: Given) -> object:
    if reply.fault in _FAULTS:
        raise _FAULTS[reply.fault](given.digest)
    return object()


def _pause(reply: Reply) -> Pause:
    match reply.act.pause:
        case tuple(choices):
            return Pause(reply.prompt, choices=choices)
        case "int":
            return Pause(reply.prompt, schema=int)
        case "data":
            return Pause(reply.prompt, choices={"a": None, "b": int})
    return Pause(reply.prompt)
