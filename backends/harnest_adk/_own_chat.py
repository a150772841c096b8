"""The session's events as one of ADK's own nodes sees them (M2).

ADK's agents read the chat from the events, which hold the user's words as they were typed. So the
node gets a view of the session, in which each such message is what the transcript shows to agents.

The transcript does not know that node for an agent. What it is given is therefore noted on an event
of its task, and in its view that event is the user's message, in this turn and in later ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.genai import types

from harnest import Attachment, ChatMessage
from harnest.backend import Task, trees
from harnest.interop import adk
from harnest_adk import _state
from harnest_adk._events import StepEvent
from harnest_adk._internals import send, without_rewound
from harnest_adk._transcript import owner_at, root_of

_LEFT_OUT = ChatMessage("user", rewritten="")
"""Stands for a message that the transcript lacks, such as one that was refused."""


class ChatView:
    """What the own node of `task` is shown in place of each event.

    Attributes:
        prompt: Its value as a message from the user, with the user's files (M4).
    """

    def __init__(
        self, ctx: Context, task: Task, value: Any, transcript: Sequence[ChatMessage]
    ) -> None:
        self._ctx, self._key, self._node = ctx, task.key, f"{owner_at(ctx.node_path)}:{task.path}"
        self._messages = {each.id: each for each in transcript if each.role == "user"}
        self._latest = latest = next(reversed(self._messages.values()), _LEFT_OUT)
        given = trees.as_message(trees.encode("" if value is None else value))
        files = [each for each in given.attachments if each not in latest.attachments]
        self.prompt = _content(given.text, [*latest.attachments, *files])
        if isinstance(value, types.Content):
            self.prompt = types.Content(role="user", parts=value.parts)
        self._sides: dict[str, types.Content | None] = {}
        """By an event's id: what the user says in it."""
        self._summaries: set[str] = set()
        """The ids of the compactions that may quote words which the node must not see."""
        self._hidden_calls: set[str | None] = set()
        self._shown: dict[int, tuple[Event, Event]] = {}
        """By `id()` of an event: itself, so that no other gets that number, and what is shown."""

    async def note_input(self, author: str) -> None:
        """Store what the node is given, unless an earlier attempt or call has."""
        ctx, text = self._ctx, adk.text_of(self.prompt)
        if any(_note_on(event).get("key") == self._key for event in ctx.session.events):
            return
        note: dict[str, Any] = {"node": self._node, "key": self._key}
        if self._latest.rewritten != "":  # An agent that speaks has come sooner.
            note["is_later"] = True
        opening = next(filter(_is_users, reversed(ctx.session.events)), None)
        if not opening or text != adk.text_of(opening.content):
            note["text"] = text
        _state.mark(event := StepEvent(), given=note)
        await send(ctx, event, author, ctx.node_path)

    def read_chat(self, has_prompt: bool) -> None:
        """Find the user's side of each turn. Without `has_prompt`, this turn's is left out."""
        turns: list[tuple[Event, list[Event]]] = []
        for event in without_rewound(self._ctx.session.events):
            if _is_users(event):
                turns.append((event, []))
            elif turns:
                turns[-1][1].append(event)
        if not turns:
            return
        notes = ((at, e) for at, (_, later) in enumerate(turns) for e in later)
        this_turn, place = next(
            ((at, event) for at, event in notes if _note_on(event).get("key") == self._key),
            (len(turns) - 1, turns[-1][0]),
        )
        is_rewritten = False
        for at, (opening, later) in enumerate(turns):
            if at < this_turn:
                is_rewritten |= self._read_turn(opening, later) != adk.text_of(opening.content)
            else:
                self._sides[opening.id] = None
                is_rewritten |= adk.text_of(opening.content) not in ("", adk.text_of(self.prompt))
            if is_rewritten:
                self._summaries.update(event.id for event in later if event.actions.compaction)
        self._sides[place.id] = self.prompt if has_prompt else None

    def _read_turn(self, opening: Event, later: Sequence[Event]) -> str:
        """Find the user's side of an earlier turn, and give its text."""
        message = self._messages.get(opening.id, _LEFT_OUT)
        side = message.text if message.rewritten is None else message.rewritten
        if message.rewritten is not None:
            self._sides[opening.id] = _content(side, message.attachments if side else ())
        if noted := next((e for e in later if _note_on(e).get("node") == self._node), None):
            note = _note_on(noted)
            given: str = note.get("text", adk.text_of(opening.content))
            if not note.get("is_later"):
                self._sides |= {opening.id: None, noted.id: _content(given, message.attachments)}
                return given
            if given != side:
                self._sides[noted.id] = _content(given, ())
        return side

    def shown(self, event: Event) -> Event:
        """Call it for the events in their order, as a response follows its call."""
        if id(event) not in self._shown:
            changes = self._changes(event)
            self._shown[id(event)] = event, event.model_copy(update=changes) if changes else event
        return self._shown[id(event)][1]

    def _changes(self, event: Event) -> dict[str, Any]:
        if event.id in self._summaries:
            return {"actions": event.actions.model_copy(update={"compaction": None})}
        if event.id in self._sides and not _is_users(event):
            as_users = {"author": "user", "node_info": Event().node_info}
            return {"content": side, **as_users} if (side := self._sides[event.id]) else {}
        if not (event.content and event.content.parts):
            return {}
        # Of other nodes it sees what they said. Their calls, and the answers to their pauses, may
        # hold the words that a later node has rewritten.
        path, ctx = event.node_info.path, self._ctx
        if event.branch == ctx.branch and root_of(path) == root_of(ctx.node_path):
            self._hidden_calls.update(call.id for call in event.get_function_calls())
        parts = [part for part in event.content.parts if not self._is_hidden(part)]
        if event.id in self._sides:
            said = (side := self._sides[event.id]) and side.parts
            parts = [*(part for part in parts if part.function_response), *(said or ())]
        if parts == event.content.parts:
            return {}
        return {"content": types.Content(role=event.content.role, parts=parts) if parts else None}

    def _is_hidden(self, part: types.Part) -> bool:
        call = part.function_call or part.function_response
        return bool(call and call.id in self._hidden_calls)


def last_given(events: Sequence[Event], reply: Event) -> str:
    """The text that was noted as the input of the own node which has made `reply`."""
    note: Mapping[str, Any] = {}
    for event in reversed(events):
        path = event.node_info.path
        if not note and event.invocation_id == reply.invocation_id:
            note = _note_on(event) if reply.node_info.path.startswith(f"{path}/") else {}
        if "text" in note or (note and _is_users(event)):
            return str(note.get("text", adk.text_of(event.content)))
    return ""


def fill_scratch_session(ctx: Context, transcript: Sequence[ChatMessage]) -> None:
    """A `Runner`'s session begins with a blank message. Put the chat so far before that, once."""
    events = ctx.session.events
    if events[0].invocation_id != ctx.invocation_id:
        return
    latest = next((each for each in reversed(transcript) if each.role == "user"), None)
    said = (
        ChatMessage(
            each.role, each.text, attachments=each.attachments, author=each.author, id=each.id
        )
        for each in transcript
        if each.role != "tool" and (each.text or each.attachments)
        if not (latest and each.id == latest.id)
    )
    events[:0] = (
        Event(id=each.id, author=each.author or "model", content=adk.to_content([each]))
        for each in said
    )


def _is_users(event: Event) -> bool:
    """An event with a path is a node's: its input, or what closes a request."""
    return event.author == "user" and bool(event.content) and not event.node_info.path


def _note_on(event: Event) -> Mapping[str, Any]:
    """ADK copies a caller's `RunConfig.custom_metadata` to the user's events too."""
    return (event.node_info.path and _state.mark_of(event).get("given")) or {}


def _content(text: str, files: Sequence[Attachment]) -> types.Content | None:
    if not (text or files):
        return None
    return adk.to_content([ChatMessage("user", text, attachments=tuple(files))])
