"""The native runner beside Apache Burr and LangGraph, on nodes that do nothing."""

import asyncio
import sys

from _measure import best_of, report
from burr.core import Application, ApplicationBuilder, State, action, default, expr

from harnest import END, START, Edge, Event, Graph, Runner

LAPS = 1_000


async def count(n: int) -> Event:
    return Event(n + 1, route="again" if n + 1 < LAPS else "done")


def loop(node: object, laps: int = LAPS) -> Graph:
    edges = [Edge(START, "n"), Edge("n", "n", route="again"), Edge("n", END, route="done")]
    return Graph("loop", {"n": node}, edges, max_steps=laps)


@action(reads=["n"], writes=["n"])
async def burr_count(state: State) -> State:
    return state.update(n=state["n"] + 1)


@action(reads=[], writes=[])
async def burr_done(state: State) -> State:
    return state


def burr_loop() -> Application:
    return (
        ApplicationBuilder()
        .with_actions(count=burr_count, done=burr_done)
        .with_transitions(("count", "count", expr(f"n < {LAPS}")), ("count", "done", default))
        .with_state(n=0)
        .with_entrypoint("count")
        .build()
    )


def main() -> bool:
    runner, apps = Runner(loop(count)), [burr_loop() for _ in range(16)]

    def ours() -> None:
        assert asyncio.run(runner.arun(0)).output == LAPS

    def theirs() -> None:
        assert asyncio.run(apps.pop().arun(halt_after=["done"]))[2]["n"] == LAPS

    native, burr = (seconds / LAPS * 1e6 for seconds in best_of(ours, theirs, rounds=15))
    return report("Native loop, async nodes", native, "Apache Burr", burr, 0.1, "µs")


if __name__ == "__main__":
    sys.exit(not main())
