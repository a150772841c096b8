"""What an agent's tool loop costs beside other frameworks', and what a chat's length costs."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import uuid4

import _tool_loops
from _measure import Row, best_of

from harnest import Runner
from harnest.agent import Agent, ModelRequest
from harnest.testing import ScriptedModel

EARLY, LATE = 30, 300
HISTORY = 10
AROUND = 5
"""The turns on each side are timed too, since some turns of a chat write more than others."""
ROUNDS = 5

PEERS = {
    "pydantic-ai's `Agent`": _tool_loops.pydantic,
    "LangChain's `create_agent`": _tool_loops.langchain,
    "ADK's `LlmAgent`": _tool_loops.adk,
}
STORES: dict[str, Callable[[Path], str | None]] = {
    "in memory": lambda place: None,
    "on SQLite": lambda place: f"sqlite:///{place}.db",
    "in a directory": str,
}


def tool_loop() -> Iterator[Row]:
    with asyncio.Runner() as events:

        def checked(loop: _tool_loops.Loop) -> Callable[[], None]:
            def work() -> None:
                assert events.run(loop()) == _tool_loops.ANSWER

            return work

        loops = [make() for make in (_tool_loops.harnest, *PEERS.values())]
        ours, *theirs = best_of(*map(checked, loops), rounds=25)
    (peer, seconds), *others = zip(PEERS, theirs, strict=True)
    yield Row(f"A loop of {_tool_loops.CALLS} tool calls", ours, peer, seconds, "ms", 0.5)
    yield from (Row("The same", ours, peer, seconds, "ms") for peer, seconds in others)


async def echo(request: ModelRequest) -> str:
    return f"You said, as message {len(request.messages)}: {request.input}"


def chat_near(turn: int, store: str | None) -> Callable[[], None]:
    """A chat that is about to reach `turn`, and the work of the turns around that one."""
    runner = Runner(Agent("chat", ScriptedModel(echo), max_history=HISTORY), store=store)

    def say(numbers: range) -> None:
        for number in numbers:
            text = f"This is turn {number}, and a sentence of the length that people type."
            place = 2 * min(number - 1, HISTORY) + 1
            reply = runner.run(text, session_id="chat").output
            assert reply == f"You said, as message {place}: {text}"

    say(range(1, turn - AROUND))
    return lambda: say(range(turn - AROUND, turn + AROUND + 1))


def long_chat(where: str, folder: Path) -> Row:
    def rounds_near(turn: int) -> Callable[[], None]:
        """A turn happens only once, so each round has a chat and a store of its own."""
        chats = [chat_near(turn, STORES[where](folder / uuid4().hex)) for _ in range(ROUNDS + 1)]
        remaining = iter(chats)  # Not popped, or a round would pay for freeing its store.
        return lambda: next(remaining)()

    times = best_of(rounds_near(LATE), rounds_near(EARLY), rounds=ROUNDS)
    late, early = (seconds / (2 * AROUND + 1) for seconds in times)
    return Row(f"Turn {LATE} of a chat, {where}", late, f"turn {EARLY}", early, "µs", 1.3)


def measure() -> Iterator[Row]:
    yield from tool_loop()
    with tempfile.TemporaryDirectory() as folder:
        yield from (long_chat(where, Path(folder)) for where in STORES)
