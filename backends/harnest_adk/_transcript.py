"""Where the transcript is kept in an ADK session: on the events, so that a rewind takes it back.

It is in their public metadata, which a saved session file keeps too. It holds no hidden part (V6).

A text that the chat has is not stored again. In its place is a number that says where it is, so
what a plugin makes of an event's text is what agents are shown in later turns.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from google.adk.events import Event

from harnest.interop.adk import text_of
from harnest_adk._state import mark, mark_of

_IN_THIS_EVENT, _IN_THE_USERS_MESSAGE = 0, 1


def write(event: Event, owner: str, additions: Sequence[Any], users_text: str) -> None:
    """`users_text` is that of the latest message of the user in the event's invocation."""
    places = {users_text: _IN_THE_USERS_MESSAGE, text_of(event.content): _IN_THIS_EVENT}

    def shortened(entry: Any) -> Any:
        text = entry.get("text") if isinstance(entry, dict) else None
        return entry | {"text": places[text]} if text and text in places else entry

    kept = [
        a | {"entries": [*map(shortened, a["entries"])]} if "entries" in a else a for a in additions
    ]
    if kept:  # As text, which no depth of a value can keep ADK from storing.
        mark(event, transcript={owner: json.dumps(kept, separators=(",", ":"))})


def read(events: Sequence[Event], owner: str) -> list[Any]:
    additions, users_texts = [], {}
    for event in events:
        # ADK copies a caller's `RunConfig.custom_metadata` to all events, the user's included.
        if not event.node_info.path:
            if event.author == "user" and (text := text_of(event.content)):
                users_texts[event.invocation_id] = text
        elif (kept := mark_of(event).get("transcript")) and owner in kept:
            additions += (new := json.loads(kept[owner]))
            for entry in _entries_in(new):
                if entry.get("text") == _IN_THIS_EVENT:
                    entry["text"] = text_of(event.content)
                elif entry.get("text") == _IN_THE_USERS_MESSAGE:
                    entry["text"] = users_texts.get(event.invocation_id, "")
    return additions


def _entries_in(additions: Any) -> list[dict[str, Any]]:
    """None of additions that are damaged, which the `Session` reports."""
    try:
        return [e for each in additions for e in each.get("entries", ()) if type(e) is dict]
    except (AttributeError, TypeError):
        return []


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
