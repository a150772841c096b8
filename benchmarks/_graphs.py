"""The graphs that are measured. Their nodes take no time of their own."""

import operator
from itertools import pairwise

from harnest import END, START, Edge, Event, Graph, GraphContext, Join, Map, Pause


async def add_one(n: int) -> int:
    return int(n) + 1  # On ADK, a graph's input is text.


def _looping(lap: object, laps: int, **options: object) -> Graph:
    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    return Graph("loop", {"lap": lap}, edges, max_steps=laps, **options)


def working_loop(laps: int, is_async: bool = True) -> Graph:
    """Each lap is a working step: it reads the state, writes it and emits a message."""

    def lap(_: object, context: GraphContext) -> Event:
        n = context.state.get("n", 0) + 1
        route = "again" if n < laps else "done"
        return Event(n, route=route, message=f"Lap {n}.", state_delta={"n": n})

    async def async_lap(value: object, context: GraphContext) -> Event:
        return lap(value, context)

    return _looping(async_lap if is_async else lap, laps)


def loop(laps: int, is_async: bool = True) -> Graph:
    """Each lap only counts, so the run keeps nothing that grows."""

    def lap(n: int) -> Event:
        return Event(n + 1, route="again" if n + 1 < laps else "done")

    async def async_lap(n: int) -> Event:
        return lap(n)

    return _looping(async_lap if is_async else lap, laps)


def appending(laps: int) -> Graph:
    """Each lap adds a turn to a history in the state."""

    async def lap(n: int) -> Event:
        turn = {"log": [{"turn": n, "text": "x" * 80}]}
        return Event(n + 1, route="again" if n + 1 < laps else "done", state_delta=turn)

    return _looping(lap, laps, reducers={"log": operator.add})


def carrying(laps: int) -> Graph:
    """Each lap passes on the cargo in `[0, cargo]`."""

    async def lap(value: list) -> Event:
        n, cargo = value
        return Event([n + 1, cargo], route="again" if n + 1 < laps else "done")

    return _looping(lap, laps)


def then_pause(laps: int) -> Graph:
    nodes = {**loop(laps).nodes, "ask": lambda n: Pause("Go on?")}
    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", "ask", "done")]
    return Graph("then_pause", nodes, edges, max_steps=laps + 1)


def chain(length: int) -> Graph:
    names = [f"n{number}" for number in range(length)]
    edges = [Edge(*pair) for pair in pairwise([START, *names])]
    return Graph("chain", dict.fromkeys(names, add_one), edges)


def branches(count: int) -> Graph:
    """Parallel branches that meet in a join. The output is their number."""

    async def total(values: dict) -> int:
        return sum(values.values())

    names = [f"n{number}" for number in range(count)]
    nodes = dict.fromkeys(names, add_one) | {"all": Join(), "total": total}
    edges = [edge for name in names for edge in (Edge(START, name), Edge(name, "all"))]
    return Graph("branches", nodes, [*edges, Edge("all", "total")])


def mapping(items: int) -> Graph:
    """A `Map`. The output is the number of items."""

    async def spread(_: object) -> list[int]:
        return [0] * items

    async def total(values: list[int]) -> int:
        return sum(values)

    nodes = {"spread": spread, "each": Map(add_one), "total": total}
    return Graph("mapping", nodes, [Edge(*pair) for pair in pairwise([START, *nodes])])
