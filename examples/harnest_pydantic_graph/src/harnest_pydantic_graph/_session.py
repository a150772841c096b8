"""A hosted run. pydantic-graph has no persistence, so the caller keeps a `Session`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harnest.backend import Message, OpenPause, Plan, ResumeError, Run, decode, decode_state


@dataclass
class Input:
    value: Any = None
    state: Mapping[str, Any] | None = None
    answers: Mapping[str, Any] | None = None


@dataclass
class Session:
    """The `state=` of a call. All that must outlast the process is in `saved`, which is JSON."""

    saved: dict[str, Any] = field(default_factory=dict)
    on_message: Callable[[Message], None] = lambda message: None
    is_kept: bool = True
    state: dict[str, Any] = field(default_factory=dict, init=False)
    messages: list[str] = field(default_factory=list, init=False)
    pauses: list[OpenPause] = field(default_factory=list, init=False)

    def open(self, plan: Plan, given: Input, deps: Any) -> Run:
        if paused := self.saved.get("paused"):
            run = Run.restore(plan, paused, deps=deps)
            run.reply(given.value) if given.answers is None else run.answer(given.answers)
            return run
        if given.answers is not None:
            raise ResumeError("This session has no paused run to answer.")
        settled = decode_state(self.saved.get("state", {}))
        return Run.start(plan, given.value, {**settled, **(given.state or {})}, deps=deps)

    def close(self, run: Run) -> Any:
        scope = run.scope
        self.state = decode_state(run.state)
        self.messages = [said.text for said in run.take_messages()]
        self.pauses = run.pauses if scope.status == "paused" else []
        self.saved["paused"] = run.snapshot() if self.pauses else None
        if scope.error:
            raise scope.error
        if self.pauses and not self.is_kept:
            raise ResumeError("The run paused, but nothing keeps it. Pass state=Session().")
        if scope.status == "completed":  # Only then does the next run start from it (T6).
            self.saved["state"] = run.state
        return decode(scope.output)
