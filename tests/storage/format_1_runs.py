"""The runs kept in `format_1/`. Running this file makes them.

They stand for the runs that users have stored, so they are never made again: a change that stops
them from being read needs a new format, with a folder of its own, and a reader for this one.
"""

import operator
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePosixPath
from uuid import UUID

from common import chain
from durable_tools import Place, close
from pydantic import BaseModel

from harnest import END, START, Edge, Event, Graph, Join, Map, Node, Pause, Runner

FOLDER = Path(__file__).with_name("format_1")


class Size(Enum):
    SMALL = "s"


@dataclass(frozen=True)
class Line:
    name: str
    price: Decimal


class Discount(BaseModel):
    off: Decimal


ODDS = {
    "tuple": (1, "größe"),
    "set": {1},
    "bytes": b"\x00\xff",
    "keys": {(1, 2): None},
    "numbers": [2**70, float("inf"), Decimal("1.10")],
    "times": [date(2026, 1, 2), datetime(2026, 1, 2, 3, tzinfo=UTC), timedelta(days=3)],
    "names": [UUID(int=7), PurePosixPath("a/b"), Size.SMALL],
    "marks": {"$stored": "mine", "$harnest": "mine too"},
    "text": "".join(f"§{n} " for n in range(1500)),
    "rows": [{"row": n} for n in range(300)],
}


def take(prices):
    lines = [Line(name, Decimal(price)) for name, price in prices.items()]
    return Event(lines, message="Taken.", state_delta={"log": [list(prices)], "odds": ODDS})


def check(line):
    if line.price < 0:
        raise ValueError(f"{line.name} has no price")
    if line.price > 100:
        return Pause(line, choices={"accept": None, "reduce": Discount})
    return line


def settle(value, context):
    return context.input.price - (value.off if isinstance(value, Discount) else 0)


def graph():
    item = chain("item", check=check, settle=settle)
    nodes = {
        "take": take,
        "lines": Map(Node(item, timeout=600)),
        "sort": lambda lines: sorted(lines, key=lambda line: line.name),
        "count": lambda lines: len(lines),
        "both": Join(),
        "total": lambda both: (both["count"], sum(both["lines"])),
    }
    edges = [
        *(Edge(START, "take"), Edge("take", "sort"), Edge("take", "count"), Edge("sort", "lines")),
        *(Edge("lines", "both"), Edge("count", "both"), Edge("both", "total"), Edge("total", END)),
    ]
    return Graph("order", nodes, edges, reducers={"log": operator.add})


def make(place):
    # A failed run keeps its traceback, which would name this machine's folders.
    check.__code__ = check.__code__.replace(co_filename=Path(__file__).name)
    runner = Runner(graph(), store=place.open(), label="format 1")
    runner.run({"pen": "2"}, run_id="completed", session_id="customer 7")
    runner.run({"desk": "250", "ink": "5"}, run_id="paused", session_id="customer 7")
    runner.run({"gift": "-1"}, run_id="failed")
    close(runner.runs.store)
    for locks in place.folder.glob("*locks"):
        locks.unlink()


if __name__ == "__main__":
    if FOLDER.exists():
        sys.exit(f"{FOLDER} exists, and must stay as it is.")
    import format_1_runs  # So that the classes are stored under this name, not `__main__`.

    for kind in ("directory", "sqlite"):
        format_1_runs.make(Place(kind, FOLDER / kind))
