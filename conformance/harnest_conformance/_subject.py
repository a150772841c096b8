"""What a case runs against: a backend under a `Runner`, or hosted by its own framework."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    aclosing,
    asynccontextmanager,
    nullcontext,
)
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from harnest import (
    BackendError,
    ChatMessage,
    Graph,
    HarnestError,
    Message,
    OpenPause,
    Result,
    RunFinished,
    Runner,
    SchemaError,
    TaskFinished,
    UnsupportedError,
    ValueTypeError,
)
from harnest.backend import Capability, load_backend
from harnest_conformance._assertions import Mismatch
from harnest_conformance._hosts import HOST_CAPABILITIES, HostCapability
from harnest_conformance._watch import DEFAULT_TIMEOUT, note_ending, noting

HOSTS = "harnest.conformance_hosts"
"""The entry point group in which a backend names a list of `Subject`s."""

_NOT_HOSTED = "The backend lists no hosted subject."

Way: TypeAlias = Literal["runner", "hosted", "cancellation"]
"""How a subject runs. With `cancellation`, an asyncio task awaits the run, and can be cancelled."""

Need: TypeAlias = Way | HostCapability | Capability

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
    """As in N4. If they are read from a host's chat, those of failed work may be among them."""
    pauses: list[OpenPause] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    """For `"tasks"`: the authored node of each task that this call's events showed as finished, at
    any depth and in any order (H4). A `Map` over three items is here four times."""
    shown: list[ChatMessage] = field(default_factory=list)
    """For `"calls"` and `"withdrawal"`: the replies and tool results that a client of this call's
    events is left with. Tokens are a message until they are withdrawn, or their whole one comes."""

    @property
    def output(self) -> Any:
        if self.error:
            raise self.error
        if self.status != "completed":
            raise Mismatch("a completed run", f"a {self.status} run")
        return self.value

    @property
    def messages(self) -> list[str]:
        """For a run that has not been resumed, all its messages are new."""
        return self.new_messages


class Session(ABC):
    """One conversation (T6). An error that ends a run, or refuses its input, is in `Seen.error`.

    The `RunBusyError` of a second call at once (H9) may be there too, or be raised. An error of
    the framework's own is raised. A subject needs each optional method and option only if it offers
    the capability that is named there.
    """

    session_id, user_id = "session", "user"
    """For `"context"`: the ids that the framework is given, in its own way."""

    @abstractmethod
    async def run(
        self,
        graph: Graph,
        input: Any,
        state: Mapping[str, Any] | None,
        heard: Heard,
        **options: Any,
    ) -> Seen:
        """Send the user's next turn. `options` are those of `Graph.build`, and these:

        attachments: For `"attachments"`, the files to send with the user's message.
        earlier: For `"chat"`, send the input as a chat message. For `"given_messages"`, this has
            the `ChatMessage`s to put in the framework's chat before it.
        guard: For `"guards"`, a `Guard` to install. `answer` and `recover` take it too.
        max_model_calls: For `"call_limits"`. Set the limit that holds the framework's own agent
            to so many.
        stop_before: For `"breakpoints"`, a node of the top graph. `recover` goes on from there.
        caller_options: For `"caller_options"`, a dict to pass as a remote client's configuration.
        """

    @abstractmethod
    async def answer(
        self,
        graph: Graph,
        answers: Mapping[str, Any],
        heard: Heard,
        state: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Seen:
        """Answer the paused run by pause id, and send `state` with the answers (T7).

        A `ResumeError` is raised.
        """

    async def recover(self, graph: Graph, heard: Heard, **options: Any) -> Seen:
        """For `"recovery"`: go on with a run that was cancelled or has failed (H5)."""
        raise self._missing("recovery", "recover")

    async def edit_state(self, graph: Graph, state: Mapping[str, Any]) -> list[str]:
        """For `"state_edits"`: overwrite those keys in the framework's storage, with no run (H6).

        Returns the ids of the pauses that the framework then shows as open.
        """
        raise self._missing("state_edits", "edit_state")

    async def rewind(self, graph: Graph) -> None:
        """For `"rewind"`: have the next turn begin where the latest one did (H6)."""
        raise self._missing("rewind", "rewind")

    async def read_chat(self, graph: Graph) -> list[ChatMessage]:
        """For `"chat"`: the messages in the framework's storage, with its ids (H8)."""
        raise self._missing("chat", "read_chat")

    async def edit_chat(self, graph: Graph, texts: Mapping[str, str | None]) -> None:
        """For `"message_edits"`: by id, a stored message's new text, or `None` to delete it."""
        raise self._missing("message_edits", "edit_chat")

    def session_id_in(self, host: Any) -> str | None:
        """For `"context"`: read the session's id from a `context.host`, by the framework's API."""
        raise self._missing("context", "session_id_in")

    def _missing(self, capability: HostCapability, method: str) -> NotImplementedError:
        name = type(self).__name__
        return NotImplementedError(f"{name} has no {method}(), which {capability!r} needs.")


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
        options = {**self.options, **options}
        with noting(self.graph, input):
            seen = await self.session.run(self.graph, input, state, heard, **options)
            if isinstance(seen.error, UnsupportedError) and seen.error.capability:
                raise seen.error
        note_ending(seen.error)
        return seen

    async def answer(
        self,
        answers: Mapping[str, Any],
        *,
        state: Mapping[str, Any] | None = None,
        heard: Heard = lambda text, partial: None,
        **options: Any,
    ) -> Seen:
        options = {**self.options, **options}
        seen = await self.session.answer(self.graph, answers, heard, state=state, **options)
        note_ending(seen.error)
        return seen

    async def recover(self, *, heard: Heard = lambda text, partial: None, **options: Any) -> Seen:
        seen = await self.session.recover(self.graph, heard, **{**self.options, **options})
        note_ending(seen.error)
        return seen

    async def say(self, text: str, *earlier: ChatMessage, **options: Any) -> Seen:
        """Send a turn as a chat client does."""
        return await self.run(text, earlier=earlier, **options)

    async def edit_state(self, **state: Any) -> list[str]:
        return await self.session.edit_state(self.graph, state)

    async def rewind(self) -> None:
        await self.session.rewind(self.graph)

    async def read_chat(self) -> list[ChatMessage]:
        return await self.session.read_chat(self.graph)

    async def edit_chat(self, texts: Mapping[str, str | None]) -> None:
        await self.session.edit_chat(self.graph, texts)


class Subject(ABC):
    """One way of running graphs on a backend."""

    backend: str
    name: str
    offers: frozenset[Need]
    """Its `Way`s, and each `HostCapability` that it has."""
    lacks: Mapping[HostCapability, str] = MappingProxyType({})
    """Why it does not offer each of the others. Their cases are unsupported, reason or not."""
    known_failures: Mapping[str, str] = MappingProxyType({})
    """By a case's exact id, why it fails. Each must still fail."""
    timeout: float = DEFAULT_TIMEOUT
    """Seconds for one case. A node that waits for another gives up after a quarter of it."""

    def set_up_process(self) -> AbstractContextManager[object]:
        """Entered before a process's first case, and left as the process ends. For a server."""
        return nullcontext()

    def set_up_case(self) -> AbstractAsyncContextManager[object]:
        """Around each case, on its event loop. For a client or a worker."""
        return nullcontext()

    def runner_options(self) -> Mapping[str, Any]:
        """Keywords for each `Runner` that a case makes."""
        return {}

    def prepare(self, runner: Runner) -> None:  # noqa: B027
        """Called with each `Runner` that a case makes. For a worker that must serve its graph."""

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
        with noting(graph):
            return _runner(self, graph, options)


def _runner(subject: Subject, graph: Graph, options: Mapping[str, Any]) -> Runner:
    runner = Runner(graph, subject.backend, **{**subject.runner_options(), **options})
    subject.prepare(runner)
    return runner


class UnderRunner(Subject):
    """The backend under a `Runner`, which is given `options`. The rest are as in `Subject`."""

    offers = frozenset({"runner", "cancellation", "recovery", "tasks", "attachments"})

    def __init__(
        self,
        backend: str,
        *,
        name: str | None = None,
        options: Mapping[str, Any] | None = None,
        known_failures: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        self.backend = backend
        self.name = name or backend
        self.known_failures = known_failures or self.known_failures
        self.timeout = timeout or self.timeout
        self._options = options or {}

    def runner_options(self) -> Mapping[str, Any]:
        return self._options

    def open_session(self, folder: Path | None) -> Session:
        return _RunnerSession(self, f"sqlite:///{folder}/runs.db" if folder else None)


@dataclass
class _RunnerSession(Session):
    subject: Subject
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
        files, session = options.pop("attachments", ()), "session" if self.store else None
        runner = _runner(self.subject, graph, {"store": self.store, **options})
        try:
            events = runner.astream(input, state=state, session_id=session, attachments=files)
            return await self._watch(events, heard)
        except (SchemaError, ValueTypeError) as error:
            return Seen("failed", error=error)

    async def answer(
        self,
        graph: Graph,
        answers: Mapping[str, Any],
        heard: Heard,
        state: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Seen:
        runner = _runner(self.subject, graph, {"store": self.store, **options})
        return await self._watch(runner.astream_resume(self.run_id, answers, state=state), heard)

    async def recover(self, graph: Graph, heard: Heard, **options: Any) -> Seen:
        return await self.answer(graph, {}, heard, **options)

    async def _watch(self, events: Any, heard: Heard) -> Seen:
        tasks = []
        async with aclosing(events):
            async for event in events:
                self.run_id = event.run_id
                if isinstance(event, Message):
                    heard(event.text, event.partial)
                elif isinstance(event, TaskFinished) and not (event.error or event.paused):
                    tasks.append(event.node.rpartition("/")[2].partition("[")[0])
                elif isinstance(event, RunFinished):
                    result: Result = event.result
        value = result.output if result.status == "completed" else None
        shown = (result.state, result.new_messages, result.pauses, tasks)
        return Seen(result.status, value, result.error, *shown)


def subjects(backend: str) -> list[Subject]:
    """The backend under a `Runner`, then hosted in each way that it declares."""
    framework = load_backend(backend).framework
    declared: list[Subject] = []
    for entry in entry_points(group=HOSTS, name=backend):
        try:
            declared += entry.load()
        except Exception as error:
            raise BackendError(
                f"The subjects of backend {backend!r} failed to load from {entry.value}: "
                f"{type(error).__name__}: {error}"
            ) from error
    for each in declared:
        if not isinstance(each, Subject) or each.backend != backend:
            raise BackendError(f"{each!r} is listed for {backend!r}, but is no Subject of it.")
    if not any("runner" in each.offers for each in declared):
        declared.insert(0, UnderRunner(backend))
    if framework and not any("hosted" in each.offers for each in declared):
        # Else a backend that ignores its framework would have no gap to show for it.
        for each in declared:
            untried = (name for name in HOST_CAPABILITIES if name not in each.offers)
            each.lacks = {**dict.fromkeys(untried, _NOT_HOSTED), **each.lacks}
    return declared
