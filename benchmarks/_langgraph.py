"""The graphs of `_graphs`, written for LangGraph by hand. Each returns a builder.

Routers are async wherever nodes are: LangGraph would hand a plain function to a thread, and that
would flatter us.
"""

import asyncio
import operator
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send


class Keys(TypedDict):
    value: int


class Gathering(Keys):
    parts: Annotated[list[int], operator.add]


def loop(laps: int) -> StateGraph:
    async def lap(keys: Keys) -> Keys:
        return {"value": keys["value"] + 1}

    async def route(keys: Keys) -> str:
        return "lap" if keys["value"] < laps else END

    return StateGraph(Keys).add_node(lap).add_edge(START, "lap").add_conditional_edges("lap", route)


def lap(keys: Keys) -> Keys:
    return {"value": keys["value"] + 1}


def blocking_loop(laps: int, lap: Callable[[Keys], Keys] = lap) -> StateGraph:
    def route(keys: Keys) -> str:
        return "lap" if keys["value"] < laps else END

    return StateGraph(Keys).add_node(lap).add_edge(START, "lap").add_conditional_edges("lap", route)


def handed_over_loop(laps: int, loop: asyncio.AbstractEventLoop) -> StateGraph:
    """As `blocking_loop`, with the way that a `def` node takes under `invoke` and nothing more."""

    def lap(keys: Keys) -> Keys:
        work = asyncio.to_thread(lambda: {"value": keys["value"] + 1})
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    return blocking_loop(laps, lap)


async def add_one(keys: Keys) -> dict[str, list[int]]:
    return {"parts": [keys["value"] + 1]}


async def total(keys: Gathering) -> Keys:
    return {"value": sum(keys["parts"])}


def branches(count: int) -> StateGraph:
    builder, names = StateGraph(Gathering).add_node(total), [f"n{n}" for n in range(count)]
    for name in names:
        builder.add_node(name, add_one).add_edge(START, name)
    return builder.add_edge(names, "total")


def mapping(items: int) -> StateGraph:
    async def spread(keys: Keys) -> list[Send]:
        return [Send("add_one", {"value": 0}) for _ in range(items)]

    builder = StateGraph(Gathering).add_node(add_one).add_node(total)
    return builder.add_conditional_edges(START, spread).add_edge("add_one", "total")


def awaited(compiled: Any, output: int) -> Callable[[], None]:
    """A run under `ainvoke`, of a graph that is hand-written or lowered."""

    def work() -> None:
        assert asyncio.run(compiled.ainvoke({"value": 0}))["value"] == output

    return work


def called(compiled: Any, output: int) -> Callable[[], None]:
    def work() -> None:
        assert compiled.invoke({"value": 0})["value"] == output

    return work
