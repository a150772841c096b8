"""The graphs of `_graphs`, written for LangGraph by hand. Each returns a builder.

Routers are async wherever nodes are: LangGraph would hand a plain function to a thread, and that
would flatter us.
"""

import asyncio
import operator
import tempfile
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Send

THREAD = {"configurable": {"thread_id": "thread"}}


class Keys(TypedDict):
    value: int


class Chat(Keys):
    n: int
    messages: Annotated[list[AnyMessage], add_messages]


class Gathering(Keys):
    parts: Annotated[list[int], operator.add]


def _count(keys: Keys) -> Keys:
    return {"value": keys["value"] + 1}


def _work(keys: Chat) -> dict[str, Any]:
    n = keys.get("n", 0) + 1
    return {"value": n, "n": n, "messages": [AIMessage(f"Lap {n}.")]}


def _looping(schema: type, lap: Callable, laps: int, is_async: bool) -> StateGraph:
    def route(keys: Keys) -> str:
        return "lap" if keys["value"] < laps else END

    async def async_lap(keys: dict) -> dict:
        return lap(keys)

    async def async_route(keys: Keys) -> str:
        return route(keys)

    builder = StateGraph(schema).add_node(
        "lap", async_lap if is_async else lap, input_schema=schema
    )
    builder.add_edge(START, "lap")
    return builder.add_conditional_edges("lap", async_route if is_async else route)


def loop(laps: int, is_async: bool = True) -> StateGraph:
    return _looping(Keys, _count, laps, is_async)


def working_loop(laps: int, is_async: bool = True) -> StateGraph:
    return _looping(Chat, _work, laps, is_async)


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


def saved_turn(compiled: Any, output: int) -> Callable[[], None]:
    """As `awaited`, on a thread in a new SQLite file."""

    async def turn(file: str) -> None:
        async with AsyncSqliteSaver.from_conn_string(file) as compiled.checkpointer:
            assert (await compiled.ainvoke({"value": 0}, THREAD))["value"] == output

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(turn(f"{folder}/threads.db"))

    return work


def saved_blocking_turn(compiled: Any, output: int) -> Callable[[], None]:
    def work() -> None:
        with (
            tempfile.TemporaryDirectory() as folder,
            SqliteSaver.from_conn_string(f"{folder}/threads.db") as compiled.checkpointer,
        ):
            assert compiled.invoke({"value": 0}, THREAD)["value"] == output

    return work
