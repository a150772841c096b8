"""Runs the conformance suite's cases under LangGraph's own `astream` and `stream`."""

import asyncio
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harnest import Attachment, HarnestError, OpenPause, ResumeError
from harnest.backend import trees
from harnest_conformance import Heard, Need, Seen, Session, Subject

__all__ = ["hosts"]

_CALL = {
    "config": {"configurable": {"thread_id": "session"}},
    "stream_mode": ["values", "updates", "custom"],
    "subgraphs": True,
}


@dataclass
class _Watcher:
    heard: Heard
    keys: dict[str, Any] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    pauses: list[OpenPause] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)

    def see_all(self, chunks: Iterable[tuple[tuple[str, ...], str, Any]]) -> None:
        for chunk in chunks:
            self.see(*chunk)

    def see(self, namespace: tuple[str, ...], mode: str, chunk: Any) -> None:
        if mode == "custom":
            self.heard(chunk.text, chunk.partial)
        elif mode == "values":
            self.keys |= {} if namespace else chunk
        elif "__interrupt__" in chunk:
            for each in chunk["__interrupt__"]:
                asked = each.value | {"prompt": trees.adopt(each.value["prompt"])}
                self.pauses.append(OpenPause(each.id, **asked))
        else:
            for node, update in chunk.items():
                if update and node != "__metadata__":
                    messages = update.get("messages", ())
                    self.messages += [each.content for each in messages if each.type == "ai"]
                    self.tasks += [node] if "value" in update and node[0] != "_" else []


@dataclass
class _Thread(Session):
    folder: Path | None
    is_sync: bool

    async def run(
        self, graph: Any, input: Any, state: Mapping[str, Any] | None, heard: Heard, **options: Any
    ) -> Seen:
        given = {"value": input}
        if files := options.pop("attachments", ()):
            blocks = [{"type": "text", "text": input}, *map(_block, files)]
            given = {"messages": [{"role": "user", "content": blocks}]}
        given |= {} if state is None else {"state": state}
        return await self._call(lambda **more: graph.build(**options, **more), given, heard)

    async def answer(
        self,
        graph: Any,
        answers: Mapping[str, Any],
        heard: Heard,
        state: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Seen:
        update = None if state is None else {"state": state}
        given: Command[Any] = Command(resume=dict(answers), update=update)
        return await self._call(lambda **more: graph.build(**options, **more), given, heard)

    async def recover(self, graph: Any, heard: Heard, **options: Any) -> Seen:
        return await self._call(lambda **more: graph.build(**options, **more), None, heard)

    async def _call(self, build: Callable[..., Any], given: Any, heard: Heard) -> Seen:
        watcher, error = _Watcher(heard), None
        async with AsyncExitStack() as stack:
            built = build(backend="langgraph", checkpointer=await self._checkpointer(stack))
            try:
                if self.is_sync:
                    await asyncio.to_thread(watcher.see_all, built.stream(given, **_CALL))
                else:
                    async with aclosing(built.astream(given, **_CALL)) as chunks:
                        async for chunk in chunks:
                            watcher.see(*chunk)
            except ResumeError:
                raise
            except HarnestError as raised:
                error = raised
        status = "failed" if error else "paused" if watcher.pauses else "completed"
        output = watcher.keys.get("value") if status == "completed" else None
        state = watcher.keys.get("state", {})
        return Seen(status, output, error, state, watcher.messages, watcher.pauses, watcher.tasks)

    async def _checkpointer(self, stack: AsyncExitStack) -> Any:
        if not self.folder:  # Between the two subjects, single runs are tried with and without.
            return InMemorySaver() if self.is_sync else None
        from langgraph.checkpoint.sqlite import SqliteSaver
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        file = str(self.folder / "threads.db")
        if self.is_sync:
            return stack.enter_context(SqliteSaver.from_conn_string(file))
        saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(file))
        stack.push_async_callback(_until_idle, saver)
        return saver


async def _until_idle(saver: Any) -> None:
    """LangGraph does not wait for its write about a cancelled task. To close the connection in the
    middle of that would leave the database locked."""
    await asyncio.sleep(0)
    async with saver.lock:
        pass


def _block(file: Attachment) -> dict[str, Any]:
    kind = "image" if file.media_type.startswith("image/") else "file"
    source = {"url": file.url} if file.data is None else {"base64": b64encode(file.data).decode()}
    return {"type": kind, "mime_type": file.media_type, "extras": {"filename": file.name}, **source}


class _Hosted(Subject):
    backend = "langgraph"

    def __init__(self, name: str, *offers: Need) -> None:
        self.name = name
        self.offers = frozenset(offers)

    def open_session(self, folder: Path | None) -> Session:
        return _Thread(folder, is_sync="cancellation" not in self.offers)


hosts = [
    _Hosted("langgraph-hosted", "hosted", "cancellation", "recovery", "tasks", "attachments"),
    _Hosted("langgraph-hosted-sync", "hosted", "recovery", "tasks", "attachments"),
]
