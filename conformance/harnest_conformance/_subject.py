"""What a case runs against: a backend under a `Runner`, or hosted by its own framework."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, TypeAlias

from harnest import (
    Graph,
    HarnestError,
    Message,
    OpenPause,
    Result,
    RunFinished,
    Runner,
    SchemaError,
    ValueTypeError,
)

HOSTS = "harnest.conformance_hosts"
"""The entry point group in which a backend names a list of hosted `Subject`s."""

Need: TypeAlias = Literal["runner", "hosted", "cancellation"]
"""`cancellation`: cancelling the asyncio task that awaits a run reaches the run."""

Heard: TypeAlias = Callable[[str, bool], None]
"""Called, from any thread, with each message's text as it streams, and whether it is partial."""


@dataclass(frozen=True)
class Seen:
    """As much of a `Result` as can also be seen of a hosted run."""

    status: str
    value: Any = None
    error: HarnestError | None = None
    state: dict[str, Any] = field(default_factory=dict)
    new_messages: list[str] = field(default_factory=list)
    pauses: list[OpenPause] = field(default_factory=list)

    @property
    def output(self) -> Any:
        if self.error:
            raise self.error
        assert self.status == "completed", f"the run is {self.status}"
        return self.value

    @property
    def messages(self) -> list[str]:
        """For a run that has not been resumed, all its messages are new."""
        return self.new_messages


class Session(ABC):
    """One conversation (T6). An error that ends a run, or refuses its input, is in `Seen.error`."""

    @abstractmethod
    async def run(
        self,
        graph: Graph,
        input: Any,
        state: Mapping[str, Any] | None,
        heard: Heard,
        **options: Any,
    ) -> Seen:
        """Start a run. `options` are those of `Graph.build`."""

    @abstractmethod
    async def answer(
        self, graph: Graph, answers: Mapping[str, Any], heard: Heard, **options: Any
    ) -> Seen:
        """Answer the paused run by pause id. A `ResumeError` is raised."""


@dataclass(frozen=True)
class Conversation:
    """A session as a case uses it. Each call builds anew, as if in another process."""

    session: Session
    graph: Graph
    options: Mapping[str, Any]

    async def run(
        self,
        input: Any = None,
        *,
        state: Mapping[str, Any] | None = None,
        heard: Heard = lambda text, partial: None,
        **options: Any,
    ) -> Seen:
        return await self.session.run(
            self.graph, input, state, heard, **{**self.options, **options}
        )

    async def answer(
        self,
        answers: Mapping[str, Any],
        *,
        heard: Heard = lambda text, partial: None,
        **options: Any,
    ) -> Seen:
        return await self.session.answer(self.graph, answers, heard, **{**self.options, **options})


class Subject(ABC):
    backend: str
    name: str
    offers: frozenset[Need]

    @abstractmethod
    def open_session(self, folder: Path | None) -> Session:
        """With a `folder`, everything that outlasts a call must be kept in files there."""

    async def run(self, graph: Graph, input: Any = None, **options: Any) -> Seen:
        """One run in a session of its own. Takes the options of `Conversation.run`."""
        return await Conversation(self.open_session(None), graph, {}).run(input, **options)

    @asynccontextmanager
    async def conversation(self, graph: Graph, **options: Any) -> AsyncIterator[Conversation]:
        with tempfile.TemporaryDirectory() as folder:
            yield Conversation(self.open_session(Path(folder)), graph, options)

    def runner(self, graph: Graph, **options: Any) -> Runner:
        return Runner(graph, self.backend, **options)


class _UnderRunner(Subject):
    offers = frozenset({"runner", "cancellation"})

    def __init__(self, backend: str) -> None:
        self.backend = self.name = backend

    def open_session(self, folder: Path | None) -> Session:
        return _RunnerSession(self.backend, f"sqlite:///{folder}/runs.db" if folder else None)


@dataclass
class _RunnerSession(Session):
    backend: str
    store: str | None
    run_id: str = ""

    async def run(
        self,
        graph: Graph,
        input: Any,
        state: Mapping[str, Any] | None,
        heard: Heard,
        **options: Any,
    ) -> Seen:
        runner = Runner(graph, self.backend, self.store, **options)
        session = {"session_id": "session"} if self.store else {}
        try:
            return await self._watch(runner.astream(input, state=state, **session), heard)
        except (SchemaError, ValueTypeError) as error:
            return Seen("failed", error=error)

    async def answer(
        self, graph: Graph, answers: Mapping[str, Any], heard: Heard, **options: Any
    ) -> Seen:
        runner = Runner(graph, self.backend, self.store, **options)
        return await self._watch(runner.astream_resume(self.run_id, answers), heard)

    async def _watch(self, events: Any, heard: Heard) -> Seen:
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Message):
                    heard(event.text, event.partial)
                elif isinstance(event, RunFinished):
                    result: Result = event.result
        self.run_id = result.run_id
        value = result.output if result.status == "completed" else None
        return Seen(
            result.status, value, result.error, result.state, result.new_messages, result.pauses
        )


def subjects(backend: str) -> list[Subject]:
    """The backend under a `Runner`, then hosted in each way that it declares."""
    hosted = [each for entry in entry_points(group=HOSTS, name=backend) for each in entry.load()]
    return [_UnderRunner(backend), *hosted]
