"""What lowering costs: a loop of no-op async nodes, built by Harnest and written by hand.

Run it with `python benchmarks/lowered.py`. It exits non-zero if a target is missed.
"""

import asyncio
import gc
import sys
import time
from collections.abc import Callable
from typing import Any, TypedDict

from _measure import best_of, report
from google.adk.events import Event as AdkEvent
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.workflow import START as ADK_START
from google.adk.workflow import Workflow
from google.genai import types
from langgraph.graph import END as LANGGRAPH_END
from langgraph.graph import StateGraph

from harnest import END, START, Edge, Event, Graph

NODES = 100
"""How many nodes each run executes."""


def harnest_loop() -> Graph:
    async def lap(value: int | str) -> Event:
        count = int(value) + 1
        return Event(count, route="again" if count < NODES else "done")

    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    return Graph("loop", {"lap": lap}, edges)


def adk_loop() -> Workflow:
    async def lap(node_input: int | str) -> AdkEvent:
        count = int(node_input) + 1
        return AdkEvent(output=count, route="again" if count < NODES else "done")

    async def done(node_input: int) -> int:
        return node_input

    return Workflow(name="loop", edges=[(ADK_START, lap), (lap, {"again": lap, "done": done})])


def langgraph_loop() -> Any:
    class Keys(TypedDict):
        value: int

    async def lap(keys: Keys) -> Keys:
        return {"value": keys["value"] + 1}

    # Async, as LangGraph would hand a plain function to a thread, and flatter the comparison.
    async def route(keys: Keys) -> str:
        return "lap" if keys["value"] < NODES else LANGGRAPH_END

    builder = StateGraph(Keys).add_node(lap).set_entry_point("lap")
    return builder.add_conditional_edges("lap", route).compile()


def on_adk(workflow: Workflow) -> Callable[[], None]:
    async def turn() -> None:
        sessions = InMemorySessionService()
        runner = Runner(node=workflow, session_service=sessions, auto_create_session=True)
        message = types.Content(role="user", parts=[types.Part(text="0")])
        events = runner.run_async(user_id="user", session_id="session", new_message=message)
        assert [event async for event in events][-1].output == NODES

    return lambda: asyncio.run(turn())


def on_langgraph(compiled: Any) -> Callable[[], None]:
    async def call() -> None:
        assert (await compiled.ainvoke({"value": 0}))["value"] == NODES

    return lambda: asyncio.run(call())


def compare(
    framework: str, ours: Callable[[], None], theirs: Callable[[], None], target: float
) -> bool:
    times = best_of(ours, theirs, rounds=41, clock=time.process_time)
    lowered, by_hand = (seconds / NODES * 1e6 for seconds in times)
    what = f"A node lowered to {framework}, CPU time"
    return report(what, lowered, f"hand-written {framework}", by_hand, target, "µs")


def main() -> int:
    graph = harnest_loop()
    adk = on_adk(graph.build("adk")), on_adk(adk_loop())
    langgraph = on_langgraph(graph.build("langgraph")), on_langgraph(langgraph_loop())
    gc.freeze()  # Or each collection would walk both frameworks, and take longer than a run.
    met = [compare("ADK", *adk, target=1.25), compare("LangGraph", *langgraph, target=1.0)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
