"""Graphs that both frameworks' tests lower."""

import asyncio
import operator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum

from common import chain
from pydantic import BaseModel

from harnest import END, START, Edge, Event, Graph, Join, Map, Pause


class Tier(Enum):
    GOLD = "gold"


@dataclass(frozen=True)
class Parcel:
    id: tuple[int, str]
    sent: date


class Amount(BaseModel):
    euros: Decimal


AWKWARD = {
    "tuple": (1, (2,)),
    "set": {1, 2},
    "bytes": b"\xff\x00",
    "keys": {1: "one", (2, 3): None},
    "big": 2**70,
    "infinite": float("inf"),
    "enum": Tier.GOLD,
    "dataclass": Parcel((7, "b"), date(2030, 1, 2)),
    "model": Amount(euros=Decimal("1.10")),
}
"""What the frameworks' own serialisers lose, change or refuse."""


def fork(name="flow", /, options=None, **nodes):
    """Runs `nodes` in one step, and outputs their outputs by name."""
    edges = [edge for node in nodes for edge in (Edge(START, node), Edge(node, "both"))]
    return Graph(name, {**nodes, "both": Join()}, edges, **(options or {}))


def looping(laps, **options):
    async def lap(value, context):
        return Event(context.step, route="again" if context.step < laps else "done")

    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    return Graph("loop", {"lap": lap}, edges, **options)


def asking(calls, **pause):
    """A node that notes its path in `calls`, and pauses."""

    def ask(value, context):
        calls.append(context.node)
        return Pause(f"{value}?", **pause)

    return ask


def noting(calls):
    def note(value, context):
        calls.append(context.node)
        return value

    return note


def review(calls):
    """Pauses on each lap, until the answer is "ship"."""
    nodes = {
        "write": noting(calls),
        "ask": asking(calls, choices=["redo", "ship"]),
        "ship": lambda value: f"shipped {value}",
    }
    edges = [
        Edge(START, "write"),
        Edge("write", "ask"),
        Edge("ask", "write", "redo"),
        Edge("ask", "ship", "ship"),
    ]
    return Graph("review", nodes, edges)


def deep_pauses(calls):
    """Opens `top`, `inner/each[0]/ask` and `inner/each[1]/ask` at once, beside a finished task."""
    item = chain("item", ask=asking(calls, schema=int), double=lambda n: n * 2)
    inner = chain("inner", split=lambda text: text.split(), each=Map(item))
    return fork(top=asking(calls), inner=inner, plain=noting(calls))


def diary():
    """Appends each input to the state key `log`, then fails if it was "fail"."""

    def check(value, context):
        if value == "fail":
            raise ValueError("as asked")
        return " ".join(context.state["log"])

    def write(value):
        return Event(state_delta={"log": [value]})

    return chain(write=write, check=check, options={"reducers": {"log": operator.add}})


def talking():
    async def talk(value):
        yield Event(message="Hel", partial=True)
        yield Event(message="lo", partial=True)
        yield Event("said", message="Hello")

    return chain(inner=chain("inner", talk=talk))


class Stuck:
    """A graph that blocks inside a nested graph until it is cancelled."""

    def __init__(self):
        self.started, self.cancelled, self.calls = asyncio.Event(), asyncio.Event(), []
        inner = chain("inner", wait=self._wait, next=noting(self.calls))
        self.graph = chain(first=lambda value: value, inner=inner, last=noting(self.calls))

    async def _wait(self, value):
        self.started.set()
        try:
            yield Event(message="waiting")
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()
