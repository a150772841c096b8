"""Runs the conformance suite's cases under pydantic-graph's own `run`, with no `Runner`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harnest_conformance as kit
from harnest import HarnestError, ResumeError, RunBusyError
from harnest_pydantic_graph import Input, Thread


@dataclass
class Calls(kit.Session):
    file: Path | None

    async def run(self, graph: Any, input: Any, state: Any, heard: Any, **options: Any) -> kit.Seen:
        return await self.call(graph, Input(input, state), heard, options)

    async def answer(
        self, graph: Any, answers: Any, heard: Any, state: Any = None, **options: Any
    ) -> kit.Seen:
        return await self.call(graph, Input(None, state, answers), heard, options)

    async def recover(self, graph: Any, heard: Any, **options: Any) -> kit.Seen:
        return await self.answer(graph, {}, heard, **options)

    async def call(self, graph: Any, given: Input, heard: kit.Heard, options: Any) -> kit.Seen:
        thread = Thread(on_message=lambda said: heard(said.text, said.partial), id=id(self))
        if self.file and self.file.exists():
            thread.saved = json.loads(self.file.read_text())
        given.attachments = options.pop("attachments", ())
        built, output, error = graph.build("pydantic-graph", **options), None, None
        try:
            output = await built.run(inputs=given, state=thread)
        except (ResumeError, RunBusyError):
            raise
        except HarnestError as raised:
            error = raised
        finally:
            if self.file:
                self.file.write_text(json.dumps(thread.saved))
        status = "failed" if error else "paused" if thread.pauses else "completed"
        return kit.Seen(status, output, error, thread.state, thread.messages, thread.pauses)


NO_AGENTS = "pydantic-graph has no events, hooks or limits for models and tools."
NO_CHAT = "pydantic-graph has no chat."
NO_STORAGE = "pydantic-graph has no persistence."
LACKS: dict[kit.HostCapability, str] = {
    **dict.fromkeys(("calls", "guards", "changing_guards", "call_limits"), NO_AGENTS),
    **dict.fromkeys(("chat", "given_messages", "message_edits", "withdrawal"), NO_CHAT),
    **dict.fromkeys(("state_edits", "breakpoints", "rewind"), NO_STORAGE),
    "tasks": "iter() yields the top graph's steps, and none inside a nested graph or a Map.",
    "context": "A Thread has no session id or user id, and the plugin sets no context.host.",
    "caller_options": "pydantic-graph has no remote callers.",
}


class Hosted(kit.Subject):
    backend, name = "pydantic-graph", "pydantic-graph-hosted"
    offers = frozenset({"hosted", "cancellation", "recovery", "attachments"})
    lacks = LACKS

    def open_session(self, folder: Path | None) -> kit.Session:
        return Calls(folder / "thread.json" if folder else None)


hosts = [Hosted()]
