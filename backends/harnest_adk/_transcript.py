"""Where the transcript is kept in an ADK session: on the events, so that a rewind takes it back.

It is in their public metadata, which a saved session file keeps too. It holds no hidden part (V6).
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from google.adk.events import Event

from harnest_adk._state import mark, mark_of


def write(event: Event, owner: str, additions: Sequence[Any]) -> None:
    if additions:  # As text, which no depth of a value can keep ADK from storing.
        mark(event, transcript={owner: json.dumps(additions, separators=(",", ":"))})


def read(events: Sequence[Event], owner: str) -> list[Any]:
    # ADK copies a caller's `RunConfig.custom_metadata` to the events, that of the message included.
    marks = (mark_of(event).get("transcript") for event in events if event.node_info.path)
    return [each for kept in marks if kept and owner in kept for each in json.loads(kept[owner])]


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
