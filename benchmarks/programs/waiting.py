"""Start many runs of three nodes, whose second waits until all are waiting.

Prints the peak resident memory of this process, in bytes.
"""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypedDict

Start = Callable[[int], Awaitable[int]]


def harnest(all_waiting: asyncio.Barrier) -> Start:
    from harnest import START, Edge, Graph, Runner

    async def add(n: int) -> int:
        return n + 1

    async def wait(n: int) -> int:
        await all_waiting.wait()
        return n

    edges = [Edge(START, "a"), Edge("a", "b"), Edge("b", "c")]
    runner = Runner(Graph("waiting", {"a": add, "b": wait, "c": add}, edges))

    async def start(n: int) -> int:
        return (await runner.arun(n)).output

    return start


def langgraph(all_waiting: asyncio.Barrier) -> Start:
    from langgraph.graph import StateGraph

    class Keys(TypedDict):
        n: int

    async def add(keys: Keys) -> Keys:
        return {"n": keys["n"] + 1}

    async def wait(keys: Keys) -> Keys:
        await all_waiting.wait()
        return keys

    builder = StateGraph(Keys).add_sequence([("a", add), ("b", wait), ("c", add)])
    compiled = builder.set_entry_point("a").compile()

    async def start(n: int) -> int:
        return (await compiled.ainvoke({"n": n}))["n"]

    return start


async def main(engine: str, runs: int) -> None:
    start = {"harnest": harnest, "langgraph": langgraph}[engine](asyncio.Barrier(runs))
    assert await asyncio.gather(*map(start, range(runs))) == [n + 2 for n in range(runs)]


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
# Not `getrusage`, whose peak may be that of the process which started this one.
print(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024)
