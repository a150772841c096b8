"""The native runner, beside Apache Burr and LangGraph."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterator
from typing import Any

import _graphs
import _langgraph
from _measure import Row, best_of, run_program
from burr.core import Application, ApplicationBuilder, Condition, State, action, default

from harnest import Runner

LAPS = 300
ITEMS = 1_000
RUNS = 10_000
ROUNDS = 25


def working(state: State) -> State:
    n = state["n"] + 1
    return state.update(n=n).append(messages=f"Lap {n}.")


@action(reads=["n", "messages"], writes=["n", "messages"])
async def async_lap(state: State) -> State:
    return working(state)


@action(reads=["n", "messages"], writes=["n", "messages"])
def blocking_lap(state: State) -> State:
    return working(state)


@action(reads=[], writes=[])
def done(state: State) -> State:
    return state


def burr_loops(lap: object) -> list[Application]:
    """An application serves one run. They are built beforehand, as our graph is."""
    # Burr's `expr` compiles its text at every step, which would flatter us.
    goes_on = Condition.lmda(lambda state: state["n"] < LAPS, ["n"])
    return [
        ApplicationBuilder()
        .with_actions(lap=lap, done=done)
        .with_transitions(("lap", "lap", goes_on), ("lap", "done", default))
        .with_state(n=0, messages=[])
        .with_entrypoint("lap")
        .build()
        for _ in range(ROUNDS + 1)
    ]


async def alast(items: AsyncIterable[Any]) -> Any:
    return [item async for item in items][-1]


def working_steps() -> Iterator[Row]:
    runner, threaded = (Runner(_graphs.working_loop(LAPS, is_async)) for is_async in (True, False))
    until = {"halt_after": ["done"]}
    yield compare(
        "A working step, async, under `arun`",
        lambda: asyncio.run(runner.arun()),
        lambda app: asyncio.run(app.arun(**until)),
        async_lap,
        0.25,
    )
    yield compare(
        "The same, under `astream`",
        lambda: asyncio.run(alast(runner.astream())).result,
        lambda app: asyncio.run(alast(app.aiterate(**until))),
        async_lap,
        0.5,
    )
    yield compare(
        "A working step, `def`, under `run`",
        threaded.run,
        lambda app: app.run(**until),
        blocking_lap,
        0.5,
    )
    yield compare(
        "The same, under `stream`",
        lambda: deque(threaded.stream(), 1)[0].result,
        lambda app: deque(app.iterate(**until), 1)[0],
        blocking_lap,
        1.0,
    )


def compare(work: str, run: Callable, run_burr: Callable, lap: object, target: float) -> Row:
    apps = burr_loops(lap)

    def ours() -> None:
        result = run()
        assert result.output == len(result.messages) == LAPS

    def theirs() -> None:
        state = run_burr(apps.pop())[2]
        assert state["n"] == len(state["messages"]) == LAPS

    we, they = best_of(ours, theirs, rounds=ROUNDS)
    return Row(work, we / LAPS, "Burr", they / LAPS, "µs", target, is_excused=lap is async_lap)


def mapping() -> Row:
    runner = Runner(_graphs.mapping(ITEMS))

    def ours() -> None:
        assert asyncio.run(runner.arun()).output == ITEMS

    we, they = best_of(ours, _langgraph.awaited(_langgraph.mapping(ITEMS).compile(), ITEMS))
    return Row("An item of a `Map`", we / ITEMS, "LangGraph's `Send`", they / ITEMS, "µs", 0.1)


def new_process() -> Row:
    we, they = best_of(lambda: run_program("start_harnest"), lambda: run_program("start_langgraph"))
    return Row("A new process, with three nodes", we, "LangGraph", they, "ms", 0.4)


def waiting_runs() -> Row:
    we, they = (int(run_program("waiting", name, RUNS)) for name in ("harnest", "langgraph"))
    return Row(
        f"Memory of {RUNS:,} waiting runs", we, "LangGraph", they, "MB", 0.25, is_excused=True
    )


def measure() -> Iterator[Row]:
    yield from working_steps()
    for work in (mapping, new_process, waiting_runs):
        yield work()
