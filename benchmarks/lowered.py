"""What lowering costs: built objects, run by their framework, beside graphs written for it."""

import time
from collections.abc import Callable, Iterator

import _adk
import _graphs
import _langgraph
from _measure import Row, best_of

TASKS = 100

SHAPES = {"loop": "A node of a loop", "branches": "A parallel branch", "mapping": "An item"}


def compare(work: str, ours: Callable[[], None], theirs: Callable[[], None], target: float) -> Row:
    we, they = best_of(ours, theirs, rounds=21, clock=time.process_time)
    return Row(work, we / TASKS, "by hand", they / TASKS, "µs", target)


def measure() -> Iterator[Row]:
    for shape, what in SHAPES.items():
        pair = getattr(_graphs, shape)(TASKS).build("adk"), getattr(_adk, shape)(TASKS)
        yield compare(f"{what}, on ADK", *(_adk.turn(each, TASKS) for each in pair), 1.25)
    for shape, what in SHAPES.items():
        lowered = getattr(_graphs, shape)(TASKS).build("langgraph")
        pair = lowered, getattr(_langgraph, shape)(TASKS).compile()
        yield compare(f"{what}, on LangGraph", *(_langgraph.awaited(g, TASKS) for g in pair), 1)
    lowered = _graphs.blocking_loop(TASKS).build("langgraph")
    pair = lowered, _langgraph.blocking_loop(TASKS).compile()
    works = (_langgraph.called(each, TASKS) for each in pair)
    yield compare("A `def` node of a loop, under LangGraph's `invoke`", *works, 1)
