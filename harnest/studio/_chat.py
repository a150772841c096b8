"""A run's transcript as a chat, in which each reply leads to the task that made it."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pydantic import Base64Bytes, BaseModel

from harnest._core.formats import Data, read_messages
from harnest._core.sessions import whole_transcript
from harnest._core.turns import Transcript, newest_in
from harnest._model.attachments import Attachment, summary_of
from harnest._model.chat import ChatMessage
from harnest._storage.listing import newest_runs
from harnest._storage.log import Log
from harnest._storage.stores.protocol import RunInfo, Store
from harnest._support.ids import new_run_id
from harnest._values import Tree, encode
from harnest.conversation._records import CUE
from harnest.errors import RunNotFoundError, StoreError
from harnest.studio._errors import NotFoundError, StudioError
from harnest.studio._replies import Reply, Value, preview

_MOST_RUNS_TRACED = 50
"""How many of a session's earlier runs are read for the tasks behind their messages."""


class Upload(BaseModel):
    name: str
    media_type: str
    data: Base64Bytes


def attachments_of(uploads: Sequence[Upload]) -> list[Attachment]:
    try:
        return [
            Attachment(each.data, media_type=each.media_type, name=each.name) for each in uploads
        ]
    except ValueError as error:
        raise StudioError(str(error)) from None


def message_reply(message: ChatMessage, name: str) -> Reply:
    """`name` tells its values from those of the other messages in a reply."""
    calls = [
        {"id": call.id, "name": call.name}
        | {"arguments": Value(f"{name}.{number}", encode(call.unparsed or call.arguments))}
        for number, call in enumerate(message.calls)
    ]
    return {
        "id": message.id,
        "role": message.role,
        "author": message.author,
        "text": Value(name, message.text),
        "attachments": list(map(summary_of, message.attachments)),
        "calls": calls,
        "tool": message.tool,
        "failed": message.failed,
    }


def transcript_of(log: Log) -> Transcript:
    """With what has been said in the step that is under way."""
    loaded, info = log.load(), log.info
    status = "paused" if info.status == "running" else info.status
    with log.checking():
        pages = whole_transcript(loaded.progress, info.run_id, status, loaded.ended.output)
    return Transcript(lambda: newest_in(pages))


def file_in(log: Log, message: str, index: int) -> bytes:
    found = next((each for each in reversed(transcript_of(log)) if each.id == message), None)
    files = found.attachments[index:] if found else ()
    if not files or files[0].data is None:
        raise NotFoundError("That file is not in the chat.")
    return files[0].data


@dataclass
class _Trace:
    """What one run's records say of its messages. A call is known by its reply's id and its own."""

    info: RunInfo
    records: int = 0
    found: dict[str | tuple[str, str], Reply] = field(default_factory=dict)
    _replies: dict[str, str] = field(default_factory=dict)
    """By a call's id, the latest reply that made such a call."""
    _questions: dict[str, Data] = field(default_factory=dict)

    def catch_up(self, log: Log) -> None:
        records = log.parse(log.raw(self.records), self.records)
        with log.checking():
            parts = list(filter(None, map(_traced_part, records)))
            log.fetch(parts)
            for record in map(log.unpack, parts):
                if record["kind"] == "enter":
                    self._about(record["input"]).update(self._link(record["at"]))
                else:
                    self._add_outcome(record)
        self.records += len(records)

    def _add_outcome(self, record: Data) -> None:
        link = self._link([*record.get("at", ()), record["step"], record["index"]])
        if "pause" in record:
            self._questions[link["task"]] = record["pause"]
        question = self._questions.get(link["task"], {}) if record["kind"] == "answer" else {}
        if "call" in question:
            self._about(question["call"])["answer"] = next(iter(record.get("routes", ())), None)
        for said in read_messages(record):
            entry = said.entry or {}
            if question and entry.get("role") == "user":
                self.found[said.id] = {
                    "question": _asked(question),
                    "is_approval": "call" in question,
                }
            elif said.id not in self.found:  # The graphs around a task repeat its messages.
                self.found[said.id] = link
                self._replies |= {call[0]: said.id for call in entry.get("calls", ())}

    def _about(self, call: Tree) -> Reply:
        id = str(call.get("id", "")) if isinstance(call, dict) else ""
        return self.found.setdefault((self._replies.get(id, ""), id), {})

    def _link(self, address: Sequence[int]) -> Reply:
        return {"run": self.info.run_id, "task": ".".join(map(str, address))}


def _traced_part(record: Data) -> Data:
    """The fields that a trace reads, so that no other large value has to be fetched."""
    fields: tuple[str, ...] = ()
    if record["kind"] in ("task", "answer"):
        fields = "kind", "at", "step", "index", "routes", "pause", "messages"
    elif record["kind"] == "enter" and "tools[" in str(record["node"]).split("/")[-1]:
        fields = "kind", "at", "input"
    return {name: record[name] for name in fields if name in record}


def _asked(question: Data) -> str | None:
    return None if question["prompt"] in (None, CUE) else preview(question["prompt"])


class Chats:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._traces: dict[tuple[str, float], _Trace] = {}

    def of(self, log: Log, limit: int) -> Reply:
        """The latest `limit` messages. A tool's result goes with its call."""
        rows: list[Reply] = []
        results: dict[tuple[str, str], Reply] = {}
        newest = reversed(transcript_of(log))
        for message in newest:
            row = message_reply(message, f"chat.{message.id}")
            if message.role == "tool":
                results[message.author, message.call_id] = row
                continue
            for call in row["calls"]:
                call["result"] = results.pop((message.author, call["id"]), None)
            rewritten = message.rewritten and Value(f"shown.{message.id}", message.rewritten)
            rows.append(row | {"rewritten": rewritten or None})
            if len(rows) == limit:
                break
        with self._lock:
            self._trace(rows, log)
        rows = [row for row in rows[::-1] if not row.pop("is_approval", False)]
        return {"messages": rows, "has_earlier": any(newest)}

    def _trace(self, rows: Sequence[Reply], log: Log) -> None:
        untraced = {row["id"] for row in rows if row["role"] == "assistant"}
        for trace in self._traces_of(log):
            for row in rows:
                row |= trace.found.get(row["id"], {})
                for call in row["calls"]:
                    call |= trace.found.get((row["id"], call["id"]), {})
            untraced -= {*trace.found, f"{trace.info.run_id}:end"}
            if not untraced:
                break

    def _traces_of(self, log: Log) -> Iterator[_Trace]:
        """The run's own, and then those of the turns before it."""
        yield self._caught_up(log)
        session, created = log.info.session_id, log.info.created
        turns = newest_runs(self._store, session_id=session) if session else []
        earlier = (each for each in turns if each.created < created)
        for info in islice(earlier, _MOST_RUNS_TRACED):
            try:
                yield self._caught_up(Log(self._store, info))
            except (RunNotFoundError, StoreError):  # Its messages are shown all the same.
                continue

    def _caught_up(self, log: Log) -> _Trace:
        key = log.info.run_id, log.info.created
        trace = self._traces[key] = self._traces.pop(key, _Trace(log.info))
        if len(self._traces) > 2 * _MOST_RUNS_TRACED:
            del self._traces[next(iter(self._traces))]
        if trace.records < log.info.records:
            trace.catch_up(log)
        return trace


def new_session_id() -> str:
    return f"chat-{new_run_id()}"


def going_on_from(log: Log) -> dict[str, Any]:
    """The options of a run that is to be the turn after that of `log`."""
    user = {"user_id": log.load().progress.caller.user_id}
    if session := log.info.session_id:
        return user | {"session_id": session}
    result = log.result()
    earlier = {"transcript": result.transcript, "state": dict(result.state)}
    return user | earlier | {"session_id": new_session_id()}
