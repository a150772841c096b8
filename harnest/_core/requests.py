"""What a model was asked, as a run's history keeps it. Part of the stored format.

A request repeats the whole chat, so its record points into the transcript that the task saw. Its
`messages` hold *spans*, `[offset, count]`: move by `offset` entries from the end of the span
before, or at first from the end of the transcript, and take `count` messages. A span passes over
entries that are no messages, and over the user's own words, as an `input` stands for those.

Only a message that no entry has, such as one that a hook changed, is written out. Those and
the instruction are the record's *own texts*. They are `withheld` if they may quote `deps`, and
otherwise have their secrets hidden. If they may quote the user's raw words, the record is marked
`quotes`, so that a prune can erase them.

No record has a reply, as a hook or a node may take something out of that. It is among the task's
entries, if anywhere. A call that a node's own code made has the `inner` id and usage of its reply.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, TypeAlias

from harnest._core.formats import Data, filled
from harnest._core.scoped_keys import has_secrets
from harnest._core.task import View
from harnest._core.transcript import ChatEntry, read_message, write_message
from harnest._core.turns import is_users, newest_seen
from harnest._model.attachments import summary_of
from harnest._model.calls import ModelRequest
from harnest._model.chat import ChatMessage
from harnest._values import dump, encode
from harnest.errors import ValueTypeError

Source: TypeAlias = Literal["deps", "transcript"]
"""A part of the context that the code which made a request has read."""

WITHHELD = {
    "answered": "A hook answered in the model's place, so nothing was sent.",
    "memory": "It is not recorded, as it could quote a temp: value or a context variable.",
    "data": "It is not recorded, as part of it is not data.",
    "size": "It is not recorded, as it was too large to send back from the worker.",
    "deps": "What a function wrote is not recorded, as it could quote deps.",
    "pruned": "What a function wrote is erased, as it could quote a turn that has been pruned.",
    "secrets": "${NAME} stands for an environment variable's value, and *** for a likely key.",
}
"""Why a record lacks its request, or in the last three cases only some of its texts."""

_NOT_RECORDED = "[not recorded]"

_ROLES = {"user": "user", "input": "user", "assistant": "assistant", "tool": "tool"}
"""The role of the message that an entry is sent as."""

_ENTRIES_PER_MESSAGE = 16
"""How far back a request's messages are sought, so that a short request costs little."""


@dataclass
class _Secrets:
    hide_in_text: Callable[[str], str]
    were_found: bool = False

    def hide(self, data: Any) -> Any:
        """A copy of JSON data, without the secrets in any of its texts."""
        if isinstance(data, dict):
            return {key: self.hide(item) for key, item in data.items()}
        if isinstance(data, list):
            return list(map(self.hide, data))
        if isinstance(data, str) and (hidden := self.hide_in_text(data)) != data:
            data, self.were_found = hidden, True
        return data


def write_request(
    request: ModelRequest,
    model: str,
    view: View,
    sources: Collection[Source],
    hide_secrets: Callable[[str], str],
) -> Data:
    names, secrets = {"agent": request.agent, "model": model}, _Secrets(hide_secrets)
    if has_secrets(view.memory):
        return withheld(names, "memory")
    hide, tools = secrets.hide, request.tools.values()
    try:
        # As one value, which a store keeps once for all the calls that have the same (D6).
        setup = filled(
            instruction=hide(request.instruction),
            tools=[[t.name, hide(t.description), hide(t.parameters)] for t in tools],
            output_schema=hide(request.output_schema),
            # Any other may be a key, or a header.
            settings={k: v for k, v in request.settings.items() if isinstance(v, int | float)},
        )
        record = names | {"setup": encode(setup)} | _write_messages(request.messages, view, secrets)
    except ValueTypeError:
        return withheld(names, "data")
    if "deps" in sources:
        return _without_own_texts(record, "deps")
    why = "secrets" if secrets.were_found else None
    return record | filled(quotes="transcript" in sources, withheld=why)


def withheld(record: Data, why: str) -> Data:
    names = {key: record[key] for key in ("agent", "model", "inner") if key in record}
    return names | {"withheld": why}


def as_inner(record: Data, reply: ChatMessage | None) -> Data:
    """For a call that a node's own code has made. Without a `reply`, it has failed."""
    return record | {"inner": filled(reply=reply.id, usage=dict(reply.usage)) if reply else {}}


def after_prune(record: Data) -> Data:
    """The record, or a copy without whatever may hold the words of an earlier turn."""
    return _without_own_texts(record, "pruned") if "quotes" in record else record


def _without_own_texts(record: Data, why: str) -> Data:
    setup = record["setup"] | {"instruction": _NOT_RECORDED}
    messages = [
        {"role": part["role"], "text": _NOT_RECORDED} if isinstance(part, dict) else part
        for part in record["messages"]
    ]
    kept = {key: record[key] for key in record if key != "quotes"}
    return kept | {"setup": setup, "messages": messages, "withheld": why}


def _write_messages(messages: Sequence[ChatMessage], view: View, secrets: _Secrets) -> Data:
    entries = [*islice(newest_seen(view), _ENTRIES_PER_MESSAGE * (len(messages) + 1))][::-1]
    parts: list[Any] = []
    end, size = len(entries), 0
    for message, place in zip(messages, _places(messages, entries), strict=True):
        if place is None:
            parts.append(_written_out(message, secrets))
            continue
        if parts and type(parts[-1]) is list and _next_in_span(entries, end) == place:
            parts[-1][1] += 1
        else:
            parts.append([place - end, 1])
        end, size = place + 1, size + len(message.text)
    return {"messages": parts, "size": size}


def _places(messages: Sequence[ChatMessage], entries: Sequence[ChatEntry]) -> list[int | None]:
    """For each message, an entry that has it: the nearest before that of the next message."""
    by_text: dict[str, list[int]] = {}
    places: list[int | None] = []
    limit = len(entries)
    for message in reversed(messages):
        if limit and _has(entries[limit - 1], message):
            found: int | None = limit - 1
        elif limit > 1 and _has(entries[limit - 2], message):
            found = limit - 2
        else:
            by_text = by_text or _by_text(entries)
            alike = by_text.get(message.text, [])
            end = bisect_left(alike, limit) or len(alike)
            nearest = reversed(alike[max(end - _ENTRIES_PER_MESSAGE, 0) : end])
            found = next((at for at in nearest if _has(entries[at], message)), None)
        places.append(found)
        limit = limit if found is None else found
    return places[::-1]


def _by_text(entries: Sequence[ChatEntry]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, entry in enumerate(entries):
        places[_text_of(entry)].append(place)
    return places


def _has(entry: ChatEntry, message: ChatMessage) -> bool:
    """Whether `_as_sent(entry) == message`. Each call asks this of the whole chat, so the entry
    is decoded only if its fields cannot tell."""
    get = entry.get
    if _ROLES.get(entry["role"]) != message.role or _text_of(entry) != message.text:
        return False
    if get("tool") != message.tool or get("failed", False) != message.failed:
        return False
    calls = message.calls and [[each.id, each.name, each.arguments] for each in message.calls]
    is_plain = not message.attachments and "attachments" not in entry
    return (is_plain and get("calls", ()) == calls) or _as_sent(entry) == message


def _text_of(entry: ChatEntry) -> str:
    text: str = entry.get("unsaid") or entry.get("text", "")
    return text


def _as_sent(entry: ChatEntry) -> ChatMessage:
    role = _ROLES.get(entry["role"], "user")
    return read_message(entry | {"role": role, "text": _text_of(entry), "native": None})


def _next_in_span(entries: Sequence[ChatEntry], start: int) -> int | None:
    for place in range(start, len(entries)):
        if entries[place]["role"] in _ROLES and not is_users(entries[place]):
            return place
    return None


def _written_out(message: ChatMessage, secrets: _Secrets) -> Data:
    """Without the bytes of its files, or what is hidden of a call's arguments (V6)."""
    entry = write_message(replace(message, attachments=(), usage={}))
    calls = [
        [id, name, encode(secrets.hide(dump(given)))] for id, name, given in entry.get("calls", ())
    ]
    files = [f"[{', '.join(map(str, summary_of(each).values()))}]" for each in message.attachments]
    text = "\n".join(filter(None, [entry.get("text"), *files]))
    return entry | filled(calls=calls, text=secrets.hide(text))


def read_messages(record: Data, newest: Iterable[ChatEntry]) -> tuple[list[ChatMessage], bool]:
    """The request's messages, given the entries that its task saw, and whether they are as they
    were sent. A prune may have changed those entries since."""
    entries = [*newest][::-1]
    messages: list[ChatMessage] = []
    end, size = len(entries), 0
    for part in record.get("messages", ()):
        if isinstance(part, dict):
            messages.append(read_message(part))
            continue
        for place in islice(_span_from(entries, end + part[0]), part[1]):
            messages.append(_as_sent(entries[place]))
            end, size = place + 1, size + len(messages[-1].text)
    return messages, size == record.get("size", 0)


def _span_from(entries: Sequence[ChatEntry], start: int | None) -> Iterator[int]:
    while start is not None and 0 <= start < len(entries):
        yield start
        start = _next_in_span(entries, start + 1)


def reply_in(entries: Iterable[ChatEntry]) -> ChatMessage | None:
    """The model's reply among a task's entries: as the hooks left it, for no other is kept."""
    return next((_as_sent(each) for each in entries if each["role"] == "assistant"), None)
