"""The ways to really run a trial: under a `Runner`, hosted, and as a relay between backends."""

import shutil
import tempfile
import uuid
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import Any

from harnest import (
    HarnestError,
    NodeError,
    Result,
    RunFinished,
    StateConflictError,
    StoreError,
    StreamEvent,
    TaskFinished,
)
from harnest.backend import capabilities_of, load_backend
from harnest.stores import RunInfo, SqliteStore
from harnest_conformance._running import set_up
from harnest_conformance._subject import Seen, Subject, subjects
from harnest_conformance.generated._builder import Call, build, plain
from harnest_conformance.generated._expected import Expected, Turn, describe
from harnest_conformance.generated._reference import Error
from harnest_conformance.generated._specs import Trial


@dataclass
class Leg:
    """A stretch of a run that has no stop within it."""

    calls: list[Call] = field(default_factory=list)
    finished: Counter[str] = field(default_factory=Counter)
    """In a relay, how many tasks of each node were heard to finish well."""


@dataclass
class Actual:
    turns: list[Turn] = field(default_factory=list)
    legs: list[Leg] = field(default_factory=lambda: [Leg()])

    def note(self, result: Result | Seen, expected: Expected) -> dict[str, Any] | None:
        """Add a turn, and give the answers to resume with, if the run is to go on."""
        turn, number = _turn(result), len(self.turns)
        self.turns.append(turn)
        if number == len(expected.answers) or turn["pauses"] != expected.turns[number]["pauses"]:
            return None
        return {result.pauses[at].id: answer for at, answer in expected.answers[number].items()}


class Way(ABC):
    name: str
    subjects: Sequence[Subject]

    @asynccontextmanager
    async def set_up(self) -> AsyncIterator[None]:
        """Whatever servers and workers a case of the suite would be given."""
        async with AsyncExitStack() as stack:
            for subject in self.subjects:
                set_up(subject)
                await stack.enter_async_context(subject.set_up_case())
            yield

    @abstractmethod
    async def run(self, trial: Trial, expected: Expected, actual: Actual) -> None:
        """Fill in `actual`."""


def ways(backends: Sequence[str]) -> list[Way]:
    """For each backend: its subjects, and a relay with the next one, or with `native` if alone."""
    found: list[Way] = []
    for backend, partner in zip(backends, [*backends[1:], "native"], strict=False):
        for subject in subjects(backend):
            found.append(_Driven(subject) if "runner" in subject.offers else _Hosted(subject))
        found.append(_Relay(backend, partner))
    return found


def _under_runner(backend: str) -> Subject:
    return next(each for each in subjects(backend) if "runner" in each.offers)


def way_named(name: str) -> Way:
    """The way whose `name` is this. That of a subject starts with its backend's."""
    if " > " in name:
        return _Relay(*name.split(" > "))
    backend, _, subject = name.partition(": ")
    for way in ways([backend]):
        if way.name == name:
            return way
    raise ValueError(f"Backend {backend!r} has no subject {subject!r}.")


class _OnOneSubject(Way):
    def __init__(self, subject: Subject) -> None:
        is_plain = subject.name == subject.backend
        self.name = subject.name if is_plain else f"{subject.backend}: {subject.name}"
        self._subject, self.subjects = subject, [subject]


class _Driven(_OnOneSubject):
    async def run(self, trial: Trial, expected: Expected, actual: Actual) -> None:
        runner = self._subject.runner(build(trial.graph, actual.legs[0].calls))
        result = await runner.arun(trial.input, state=trial.state)
        while answers := actual.note(result, expected):
            result = await runner.aresume(result.run_id, answers)


class _Hosted(_OnOneSubject):
    async def run(self, trial: Trial, expected: Expected, actual: Actual) -> None:
        def note(seen: Seen) -> dict[str, Any] | None:
            # What the caller put in the host's own state under a private key may stay there.
            kept = [(key, trial.state[key]) for key in trial.graph.private if key in trial.state]
            state = dict(item for item in seen.state.items() if item not in kept)
            messages = seen.new_messages
            if seen.error or expected.features & {"ERROR edge", "collected failure"}:
                # A host's chat also has what failed work had said (M1, H8).
                listed = expected.turns[len(actual.turns)]["new_messages"]
                rest = iter(messages)
                messages = listed if all(text in rest for text in listed) else messages
            return actual.note(replace(seen, state=state, new_messages=messages), expected)

        graph, state = build(trial.graph, actual.legs[0].calls), trial.state or None
        if not expected.answers:
            note(await self._subject.run(graph, trial.input, state=state))
            return
        async with self._subject.conversation(graph) as conversation:
            seen = await conversation.run(trial.input, state=state)
            while answers := note(seen):
                seen = await conversation.answer(answers)


@dataclass
class _Stop:
    """A stream that is closed after so many events, or a crash after so many writes."""

    how: str
    left: int


class _MortalStore(SqliteStore):
    """After a crash it keeps nothing more, which is all that a killed process leaves to be seen."""

    crash: _Stop | None = None
    _spares_next = False

    def revive(self, stop: _Stop | None) -> None:
        self.crash = stop if stop and stop.how == "crash" else None
        self._spares_next = True  # The write that starts a run, or takes its answers.

    def write(self, info: RunInfo, records: Sequence[Any], values: Mapping[str, str]) -> bool:
        if self.crash and not self._spares_next:
            self.crash.left = max(0, self.crash.left - 1)
            if not self.crash.left:
                raise StoreError("The process is dead.")
        self._spares_next = False
        return super().write(info, records, values)


class _Relay(Way):
    """After each stop and each pause, the other backend goes on, from the store alone (D3)."""

    def __init__(self, first: str, second: str) -> None:
        self.name = f"{first} > {second}"
        self._turns = (_under_runner(first), _under_runner(second))
        self.subjects = self._turns[:1] if first == second else self._turns
        self._dies_with_its_caller = not any(
            "caller_context" in capabilities_of(load_backend(name)).gaps for name in (first, second)
        )

    @cached_property
    def _store(self) -> _MortalStore:
        """One for all trials: making and closing a database costs more than a run."""
        folder = tempfile.mkdtemp()
        store = _MortalStore(f"{folder}/runs.db", sync=False)
        weakref.finalize(self, _remove, store, folder)
        return store

    async def run(self, trial: Trial, expected: Expected, actual: Actual) -> None:
        calls, steps = expected.allowed.total(), expected.turns[-1]["steps"]
        length = {"close": 2 * calls + steps, "crash": calls + steps + 2}
        stops = [
            _Stop(how, 1 + length[how] * share // 100)
            for how, share in trial.stops
            if how == "close" or self._dies_with_its_caller
        ]
        store, run_id = self._store, uuid.uuid4().hex
        answers: dict[str, Any] | None = None
        for number, subject in enumerate(cycle(self._turns)):
            stop = next((each for each in stops if each.left), None)
            store.revive(stop)
            runner = subject.runner(build(trial.graph, actual.legs[-1].calls), store=store)
            if number:
                stream = runner.astream_resume(run_id, answers)
            else:
                stream = runner.astream(trial.input, state=trial.state, run_id=run_id)
            result = await _follow(stream, stop, actual.legs[-1])
            stored = runner.get(run_id)

            answers = None
            if not result:
                actual.legs.append(Leg())
                if stored.status == "running":
                    continue
            answers = actual.note(result or stored, expected)
            if not result:  # It ended while its stream was behind, so no one got its result.
                del actual.turns[-1]["new_messages"]
            read_back = {k: v for k, v in _turn(stored).items() if k != "new_messages"}
            actual.turns[-1] |= {f"stored {name}": value for name, value in read_back.items()}
            if not answers:
                break
        store.delete(run_id)


def _remove(store: SqliteStore, folder: str) -> None:
    store.close()
    shutil.rmtree(folder, ignore_errors=True)


async def _follow(
    stream: AsyncGenerator[StreamEvent, None], stop: _Stop | None, leg: Leg
) -> Result | None:
    """Read `stream` to its result, or until `stop`."""
    try:
        async with aclosing(stream):
            async for event in stream:
                if isinstance(event, RunFinished):
                    return event.result
                if isinstance(event, TaskFinished) and not event.error:
                    leg.finished[event.node] += 1
                if stop and stop.how == "close":
                    stop.left -= 1
                    if not stop.left:
                        return None
    except StoreError:
        if stop and not stop.left:
            return None
        raise
    raise AssertionError("The stream ended with no result.")


def _turn(result: Result | Seen) -> Turn:
    turn = {
        "status": result.status,
        "error": result.error and _describe(result.error),
        "output": plain(result.output) if result.status == "completed" else None,
        "pauses": [(p.node, p.prompt) for p in result.pauses if result.status == "paused"],
        "state": dict(sorted(result.state.items())),
        "new_messages": result.new_messages,
    }
    if isinstance(result, Result):
        outputs = dict(sorted(plain(result.outputs).items()))
        turn |= {"messages": result.messages, "steps": result.steps, "outputs": outputs}
    return turn


def _describe(error: HarnestError) -> str:
    cause = type(error.__cause__).__name__ if isinstance(error, NodeError) else ""
    conflict = (error.key, *error.nodes) if isinstance(error, StateConflictError) else ()
    return describe(Error(type(error).__name__, error.node or "", cause, conflict=conflict))
