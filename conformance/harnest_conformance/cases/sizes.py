"""D6: how much a store grows."""

import operator
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from harnest import (
    Event,
    Graph,
    GraphContext,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    chain,
    loop,
    sqlite_store,
)


def _noise(size: int, seed: int = 0) -> str:
    """`size` characters that compression can no more than halve."""
    return random.Random(seed).randbytes(size // 2).hex()


async def _bytes_stored(subject: Subject, graph: Graph, value: Any) -> int:
    with sqlite_store() as store:
        assert (await subject.runner(graph, store=store).arun(value)).status == "completed"
        file = Path(store.removeprefix("sqlite:///"))
        with closing(sqlite3.connect(file)) as database:
            (pages,) = database.execute("PRAGMA page_count").fetchone()
            (size,) = database.execute("PRAGMA page_size").fetchone()
    return int(pages * size)


@case("D6", needs="runner")
async def a_large_value_is_stored_once_wherever_it_goes(subject: Subject) -> None:
    async def rewrap(value: dict[str, Any]) -> Event:
        changed = {"lap": value["lap"] + 1, "large": value["large"]}
        return Event(output=changed, state_delta={"copy": [changed]})

    graph = loop(chain({"rewrap": rewrap}), 3)
    assert await _bytes_stored(subject, graph, {"lap": 0, "large": _noise(1_000_000)}) < 1_500_000


@case("D6", needs="runner")
async def an_appended_list_is_not_stored_again_whole(subject: Subject) -> None:
    def batch(lap: int) -> list[str]:
        return [_noise(50, lap * 100 + n) for n in range(100)]

    async def by_reducer(lap: int) -> Event:
        return Event(output=lap + 1, state_delta={"log": batch(lap)})

    async def by_hand(lap: int, context: GraphContext) -> Event:
        return Event(output=lap + 1, state_delta={"log": context.state.get("log", []) + batch(lap)})

    # The list ends at 200 kB. Stored whole in each lap, it would take 4 MB.
    for graph in (loop(by_reducer, 40, reducers={"log": operator.add}), loop(by_hand, 40)):
        assert await _bytes_stored(subject, graph, 0) < 1_200_000
