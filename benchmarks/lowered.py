"""What lowering costs: built objects, run by their framework, beside graphs written for it."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator

import _adk
import _graphs
import _langgraph
from _measure import Row, best_of
from langchain_core.callbacks import BaseCallbackHandler

TASKS = 100
ROUNDS = 21
CLOCK = time.process_time

SHAPES = {
    "loop": "A node of a loop",
    "branches": "A parallel branch",
    "mapping": "An item of a `Map`",
}


class Idle(BaseCallbackHandler):
    run_inline = True


def compare(
    work: str, ours: Callable[[], None], theirs: Callable[[], None], target: float | None
) -> Row:
    we, they = best_of(ours, theirs, rounds=ROUNDS, clock=CLOCK)
    return Row(work, we / TASKS, "by hand", they / TASKS, "µs", target)


def under_invoke() -> Iterator[Row]:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    graphs = (
        _graphs.blocking_loop(TASKS).build("langgraph"),
        _langgraph.blocking_loop(TASKS).compile(),
        _langgraph.handed_over_loop(TASKS, loop).compile(),
    )
    works = (_langgraph.called(graph, TASKS) for graph in graphs)
    we, they, handed = (each / TASKS for each in best_of(*works, rounds=ROUNDS, clock=CLOCK))
    work = "A `def` node, under LangGraph's `invoke`"
    yield Row(work, we, "by hand", they, "µs", 1, is_excused=True)
    yield Row("The same", we, "by hand, with the hand-offs", handed, "µs")


def measure() -> Iterator[Row]:
    for shape, what in SHAPES.items():
        pair = getattr(_graphs, shape)(TASKS).build("adk"), getattr(_adk, shape)(TASKS)
        yield compare(f"{what}, on ADK", *(_adk.turn(each, TASKS) for each in pair), 1.25)
    for shape, what in SHAPES.items():
        lowered = getattr(_graphs, shape)(TASKS).build("langgraph")
        pair = lowered, getattr(_langgraph, shape)(TASKS).compile()
        yield compare(f"{what}, on LangGraph", *(_langgraph.awaited(g, TASKS) for g in pair), 1)
    pair = _graphs.branches(TASKS).build("langgraph"), _langgraph.branches(TASKS).compile()
    heard = (_langgraph.awaited(each.with_config(callbacks=[Idle()]), TASKS) for each in pair)
    yield compare("A parallel branch, on LangGraph with a callback", *heard, None)
    yield from under_invoke()
