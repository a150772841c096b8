"""A hosted run. pydantic-graph has no persistence, so the caller keeps a `Thread`."""

from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic_graph import Graph

from harnest import Attachment, Message, OpenPause, ResumeError
from harnest.backend import Plan, Session, trees
from harnest_pydantic_graph._steps import Advance, Lowered, StepDriver


@dataclass
class Input:
    value: Any = None
    state: Mapping[str, Any] | None = None
    answers: Mapping[str, Any] | None = None
    attachments: Sequence[Attachment] = ()


@dataclass
class Thread:
    """The `state=` of a call. All that must outlast the process is in `saved`, which is JSON."""

    saved: dict[str, Any] = field(default_factory=lambda: {"record": None, "state": {}, "chat": []})
    on_message: Callable[[Message], None] = lambda message: None
    id: Hashable = field(default_factory=object)
    messages: list[str] = field(default_factory=list, init=False)
    pauses: list[OpenPause] = field(default_factory=list, init=False)

    @property
    def state(self) -> dict[str, Any]:
        return {key: trees.decode(tree) for key, tree in self.saved["state"].items()}

    def save(self, session: Session) -> None:
        changed, unset = session.take_changes()
        state = {key: tree for key, tree in self.saved["state"].items() if key not in unset}
        self.messages = [message.text for message in session.take_messages()]
        self.pauses = session.pauses if session.status == "paused" else []
        chat = [*self.saved["chat"], *session.take_transcript()]
        self.saved = {"state": state | changed, "chat": chat, "record": session.save()}


class HostedGraph(Graph):
    """The top graph. `run` and `run_sync` call `iter`, which puts a `Session` around the run."""

    def __init__(self, plan: Plan, lowered: dict[Plan, Lowered], deps: Any) -> None:
        vars(self).update(vars(lowered[plan].graph))
        self._plan, self._lowered, self._deps = plan, lowered, deps

    @asynccontextmanager
    async def iter(
        self, *, state: Thread | None = None, deps: Any = None, inputs: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        thread, given = state or Thread(), inputs if isinstance(inputs, Input) else Input(inputs)
        deps = self._deps if deps is None else deps
        with Session.exclusive(thread.id):
            saved, files = thread.saved, given.attachments
            session = Session(self._plan, saved["record"], saved["state"], saved["chat"], deps=deps)
            if given.answers is None:
                execution = session.start(given.value, given.state, attachments=files)
            else:
                execution = session.resume(given.answers, given.state, attachments=files)
            first = Advance(StepDriver(self._lowered, thread.on_message), execution)
            try:
                async with super().iter(inputs=first, **options) as run:
                    yield run
            finally:
                session.close()
                thread.save(session)
        if execution.error:
            raise execution.error
        if thread.pauses and not state:
            raise ResumeError("The run paused, but nothing keeps it. Pass state=Thread().")
