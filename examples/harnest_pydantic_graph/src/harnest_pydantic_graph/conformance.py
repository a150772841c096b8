"""Runs the conformance suite's cases under pydantic-graph's own `run`, with no `Runner`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harnest_conformance as kit
from harnest.backend import HarnestError, ResumeError
from harnest_pydantic_graph import Input, Session


@dataclass
class Calls(kit.Session):
    file: Path | None

    async def run(self, graph: Any, input: Any, state: Any, heard: Any, **options: Any) -> kit.Seen:
        return await self.call(graph, Input(input, state), heard, options)

    async def answer(self, graph: Any, answers: Any, heard: Any, **options: Any) -> kit.Seen:
        return await self.call(graph, Input(answers=answers), heard, options)

    async def call(self, graph: Any, given: Input, heard: kit.Heard, options: Any) -> kit.Seen:
        saved = json.loads(self.file.read_text()) if self.file and self.file.exists() else {}
        session = Session(saved, lambda message: heard(message.text, message.partial))
        built, output, error = graph.build("pydantic-graph", **options), None, None
        try:
            output = await built.run(inputs=given, state=session)
        except ResumeError:
            raise
        except HarnestError as raised:
            error = raised
        if self.file:
            self.file.write_text(json.dumps(session.saved))
        status = "failed" if error else "paused" if session.pauses else "completed"
        return kit.Seen(status, output, error, session.state, session.messages, session.pauses)


class Hosted(kit.Subject):
    backend, name = "pydantic-graph", "pydantic-graph-hosted"
    offers = frozenset({"hosted", "cancellation"})

    def open_session(self, folder: Path | None) -> kit.Session:
        return Calls(folder / "session.json" if folder else None)


hosts = [Hosted()]
