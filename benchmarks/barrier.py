"""What the step barrier costs on uneven branches, beside ADK, which has none.

One branch is slow and then quick, and the other is quick and then slow.
"""

import asyncio
from collections.abc import Callable, Iterator
from itertools import pairwise

import _adk
from _measure import Row, best_of
from google.adk import workflow as adk

from harnest import START, Edge, Graph, Join

SLOW_SECONDS, QUICK_SECONDS = 1.0, 0.1


def taking(seconds: float) -> Callable[..., object]:
    async def wait(node_input: object) -> int:
        await asyncio.sleep(seconds)
        return 1

    return wait


async def total(node_input: dict) -> int:
    return sum(node_input.values())


SLOW, QUICK = taking(SLOW_SECONDS), taking(QUICK_SECONDS)
BRANCHES = {"a": {"a1": SLOW, "a2": QUICK}, "b": {"b1": QUICK, "b2": SLOW}}


def joined(branches: list[dict[str, object]]) -> Graph:
    nodes = {name: node for branch in branches for name, node in branch.items()}
    edges = [Edge(*pair) for branch in branches for pair in pairwise([START, *branch, "both"])]
    return Graph(
        "uneven", nodes | {"both": Join(), "total": total}, [*edges, Edge("both", "total")]
    )


def nested(name: str, branch: dict[str, object]) -> dict[str, object]:
    return {name: Graph(name, branch, [Edge(*pair) for pair in pairwise([START, *branch])])}


def by_hand() -> adk.Workflow:
    both = adk.JoinNode(name="both")
    edges = [
        (adk.START, *(adk.node(wait, name=name) for name, wait in branch.items()), both)
        for branch in BRANCHES.values()
    ]
    return adk.Workflow(name="uneven", edges=[*edges, (both, total)])


def measure() -> Iterator[Row]:
    flat = joined(list(BRANCHES.values())).build("adk")
    apart = joined([nested(*named) for named in BRANCHES.items()]).build("adk")
    times = best_of(*(_adk.turn(each, 2) for each in (flat, apart, by_hand())), rounds=2)
    yield Row("Uneven branches in one graph", times[0], "ADK by hand", times[2], "ms")
    yield Row("Each branch a nested graph", times[1], "ADK by hand", times[2], "ms")
