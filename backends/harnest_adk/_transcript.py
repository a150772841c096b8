"""Where the transcript is kept in an ADK session: on the events, so that a rewind takes it back.

It is in their public metadata, which a saved session file keeps too. It holds no hidden part (V6).

What the chat has is not stored again. In place of a text, or of a whole entry, is a number that
says which event has it. So what a plugin makes of an event is what agents are shown later.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from google.adk.events import Event

from harnest.interop.adk import from_usage, text_of
from harnest_adk import _repeats
from harnest_adk._state import mark, mark_of

_THIS_EVENT, _USERS_MESSAGE = 0, 1
"""The second is the latest in the same invocation that has text."""

_GONE = Event(author="user")
"""Stands for a user's message that has been erased from the session."""


def write(event: Event, owner: str, additions: Sequence[Any], users_message: Event) -> None:
    if not additions:
        return
    shown = {_THIS_EVENT: _entry_of(event), _USERS_MESSAGE: _entry_of(users_message)}

    def shortened(entry: Any, is_pending: bool) -> Any:
        for place, same in shown.items() if isinstance(entry, dict) else ():
            if same["text"] and same["text"] == entry.get("text"):
                # A pending entry is found again by its id, and some services change an event's.
                return place if entry == same and not is_pending else entry | {"text": place}
        return entry

    kept = [
        each | {"entries": [shortened(entry, "at" in each) for entry in each["entries"]]}
        if "entries" in each
        else each
        for each in additions
    ]
    # As text, which no depth of a value can keep ADK from storing.
    mark(event, transcript={owner: json.dumps(kept, separators=(",", ":"))})


def read(events: Sequence[Event], owner: str) -> list[Any]:
    additions: list[Any] = []
    users_messages: dict[str, Event] = {}
    for at, event in enumerate(events):
        # ADK copies a caller's `RunConfig.custom_metadata` to all events, the user's included.
        if not event.node_info.path:
            if event.author == "user" and text_of(event.content):
                users_messages[event.invocation_id] = event
        elif (kept := mark_of(event).get("transcript")) and owner in kept:
            additions += (new := json.loads(kept[owner]))
            with suppress(AttributeError, LookupError, TypeError):  # The `Session` reports damage.
                places = event, users_messages.get(event.invocation_id) or _GONE
                _restore(new, places, partial(_back_from, events, at))
    return additions


def _back_from(events: Sequence[Event], at: int) -> Iterator[Event]:
    return map(events.__getitem__, range(at, -1, -1))


def _restore(additions: Any, places: tuple[Event, Event], newest: _repeats.Newest) -> None:
    for addition in additions:
        for index, entry in enumerate(entries := addition.get("entries", ())):
            if type(entry) is int:
                entries[index] = _entry_of(places[entry])
            elif type(entry) is dict:
                if type(place := entry.get("text")) is int:
                    entry["text"] = text_of(places[place].content)
                _repeats.restore(entry, newest)


def _entry_of(event: Event) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": event.id, "role": "user", "text": text_of(event.content)}
    if event.author != "user":
        entry |= {"role": "assistant", "author": event.author}
    if event.usage_metadata:
        entry["usage"] = from_usage(event.usage_metadata)
    return entry


def root_of(path: str) -> str:
    return path.partition("/")[0].partition("@")[0]


def owner_at(path: str) -> str:
    """Whose transcript the workflow at `path` has. The root's is the session's, by any name.

    Each one inside a larger workflow has its own, as a node between two may rewrite the user's
    words (M2).
    """
    return "/".join(part.partition("@")[0] for part in path.split("/")[1:])


def users_files(events: Sequence[Event]) -> Iterator[bytes]:
    """Those that the session has stored with the user's messages."""
    for event in events:
        if event.author == "user" and event.content and not event.branch:
            blobs = (part.inline_data for part in event.content.parts or ())
            yield from (blob.data for blob in blobs if blob and blob.data)
