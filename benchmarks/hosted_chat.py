"""What a long chat with one agent costs on each host's SQLite, beside that host's own."""

import gc
import time
from collections.abc import Iterator
from statistics import median
from types import ModuleType

import _adk_chat
import _langgraph_chat
from _measure import Row

TURNS = (100, 300)
AROUND = 10
"""A turn happens only once, so its time is the median of those on each side of it too."""
TARGET = 2

QUESTION = (
    "Where is my order, please? It was due on Monday, and the tracking page has not changed since."
)
REPLY = " ".join(
    ["It left our warehouse this morning, and the carrier expects to bring it tomorrow."] * 5
)

HOSTS = {"LangGraph": (_langgraph_chat, "a one-node graph"), "ADK": (_adk_chat, "an `LlmAgent`")}


def chat_on(host: str, sides: ModuleType, peer: str) -> Iterator[Row]:
    with sides.built(lambda: REPLY) as ours, sides.by_hand(lambda: REPLY) as theirs:
        gc.collect()
        gc.freeze()  # As in `best_of`.
        times: tuple[list[float], list[float]] = [], []
        sizes = {}
        for turn in range(1, max(TURNS) + AROUND + 1):
            for chat, taken in zip((ours, theirs), times, strict=True):
                began = time.perf_counter()
                assert chat.say(QUESTION) == REPLY
                taken.append(time.perf_counter() - began)
            if turn in TURNS:
                sizes[turn] = ours.stored_bytes(), theirs.stored_bytes()
        gc.unfreeze()
    for turn in TURNS:
        own, other = (median(each[turn - AROUND - 1 : turn + AROUND]) for each in times)
        is_excused = (host, turn) == ("LangGraph", 100)
        yield Row(f"Turn {turn} of a chat on {host}", own, peer, other, "ms", TARGET, is_excused)
        own, other = sizes[turn]
        unit = "MB" if other > 1e6 else "kB"
        yield Row(f"Stored after {turn} turns on {host}", own, peer, other, unit, TARGET)


def measure() -> Iterator[Row]:
    for host, (sides, peer) in HOSTS.items():
        yield from chat_on(host, sides, peer)
