"""What the worker processes serve: three stages, of which each run is held at one."""

import asyncio
import os
from pathlib import Path

from harnest import START, Edge, Graph

STAGES = ("reserve", "charge", "ship")


def stage(name):
    async def work(order):
        folder, number = Path(order["folder"]), order["number"]
        with open(folder / "begun", "a") as begun:
            begun.write(f"{number} {name} {os.getpid()}\n")
        while name == order["held_at"] and not (folder / "go").exists():
            await asyncio.sleep(0.2)
        return order | {"done": [*order["done"], name]}

    return work


graph = Graph(
    "orders",
    {name: stage(name) for name in STAGES},
    [Edge(START, "reserve"), Edge("reserve", "charge"), Edge("charge", "ship")],
)
