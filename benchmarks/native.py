"""The native runner, beside Apache Burr and LangGraph."""

import asyncio
from collections.abc import Iterator

import _graphs
import _langgraph
from _measure import Row, best_of, run_program
from burr.core import Application, ApplicationBuilder, Condition, State, action, default

from harnest import Graph, Runner

LAPS = 1_000
ITEMS = 1_000
RUNS = 10_000
ROUNDS = 25


@action(reads=["n"], writes=["n"])
async def async_lap(state: State) -> State:
    return state.update(n=state["n"] + 1)


@action(reads=["n"], writes=["n"])
def blocking_lap(state: State) -> State:
    return state.update(n=state["n"] + 1)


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
        .with_state(n=0)
        .with_entrypoint("lap")
        .build()
        for _ in range(ROUNDS + 1)
    ]


def under_arun(work: str, graph: Graph, target: float | None) -> Row:
    runner, apps = Runner(graph), burr_loops(async_lap)

    def ours() -> None:
        assert asyncio.run(runner.arun(0)).output == LAPS

    def theirs() -> None:
        assert asyncio.run(apps.pop().arun(halt_after=["done"]))[2]["n"] == LAPS

    we, they = best_of(ours, theirs, rounds=ROUNDS)
    return Row(work, we / LAPS, "Burr", they / LAPS, "µs", target)


def blocking_loop() -> Iterator[Row]:
    runner, apps = Runner(_graphs.blocking_loop(LAPS)), burr_loops(blocking_lap)

    def ours() -> None:
        assert runner.run(0).output == LAPS

    def last_lap() -> None:
        assert runner.run(LAPS - 1).output == LAPS

    def theirs() -> None:
        assert apps.pop().run(halt_after=["done"])[2]["n"] == LAPS

    we, last, they = best_of(ours, last_lap, theirs, rounds=ROUNDS)
    yield Row("A `def` node, under `run`", we / LAPS, "Burr", they / LAPS, "µs", 0.1)
    yield Row(
        "The same, less a run of one step", (we - last) / (LAPS - 1), "Burr", they / LAPS, "µs"
    )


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
    return Row(f"Memory of {RUNS:,} waiting runs", we, "LangGraph", they, "MB", 0.25)


def measure() -> Iterator[Row]:
    yield under_arun("An async node, under `arun`", _graphs.loop(LAPS), 0.1)
    yield from blocking_loop()
    yield under_arun("An async node that reads and writes state", _graphs.stateful_loop(LAPS), None)
    for work in (mapping, new_process, waiting_runs):
        yield work()
