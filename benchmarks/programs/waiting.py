"""Start many runs of three nodes, whose second waits for a byte that is sent once all are waiting.

Prints how many bytes that adds to this process's resident memory, at its peak.
"""

import asyncio
import re
import socket
import sys
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from typing import TypedDict

Start = Callable[[int], Awaitable[int]]


def harnest(reply: Callable[[], Awaitable[object]]) -> Start:
    from harnest import START, Edge, Graph, Runner

    async def add(n: int) -> int:
        return n + 1

    async def wait(n: int) -> int:
        await reply()
        return n

    edges = [Edge(START, "a"), Edge("a", "b"), Edge("b", "c")]
    runner = Runner(Graph("waiting", {"a": add, "b": wait, "c": add}, edges))

    async def start(n: int) -> int:
        return (await runner.arun(n)).output

    return start


def langgraph(reply: Callable[[], Awaitable[object]]) -> Start:
    from langgraph.graph import StateGraph

    class Keys(TypedDict):
        n: int

    async def add(keys: Keys) -> Keys:
        return {"n": keys["n"] + 1}

    async def wait(keys: Keys) -> Keys:
        await reply()
        return keys

    builder = StateGraph(Keys).add_sequence([("a", add), ("b", wait), ("c", add)])
    compiled = builder.set_entry_point("a").compile()

    async def start(n: int) -> int:
        return (await compiled.ainvoke({"n": n}))["n"]

    return start


def memory(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024


async def main(engine: str, runs: int) -> int:
    arrived, waiting = asyncio.Event(), count(1)
    near, far = socket.socketpair()
    asyncio.get_running_loop().add_reader(near, arrived.set)

    def reply() -> Awaitable[object]:
        if next(waiting) == runs:
            far.send(b"!")
        return arrived.wait()

    start = {"harnest": harnest, "langgraph": langgraph}[engine](reply)
    before = memory("VmRSS")
    assert await asyncio.gather(*map(start, range(runs))) == [n + 2 for n in range(runs)]
    return memory("VmHWM") - before


print(asyncio.run(main(sys.argv[1], int(sys.argv[2]))))
