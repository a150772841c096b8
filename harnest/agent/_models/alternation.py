"""A request's messages in the one shape that every provider accepts.

That is: the user's side speaks first and last, the sides take turns, no message is empty, only the
user's side holds files, and each call has an id of its own. The result for a chat is a prefix of
the result for that chat continued, as prompt caches and signed reasoning demand.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from hashlib import sha256

from harnest._model.chat import ChatMessage, ToolCall, with_native
from harnest.agent._models.files import with_files_in_text

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
"""Anthropic limits the characters of a call's id, and OpenAI its length."""

_BEGIN = ChatMessage("user", "Begin.")
_CONTINUE = ChatMessage("user", "Continue.")


def alternating(
    messages: Iterable[ChatMessage],
    *,
    files_in_results: bool,
    is_own: Callable[[ChatMessage], object],
) -> list[ChatMessage]:
    """Without `files_in_results`, the files of tools' results follow them in a user's message.

    So do those of a reply, unless it `is_own`: the provider gets that back as it gave it.
    """
    turns: list[ChatMessage] = []
    for message in _with_files_moved(map(with_files_in_text, messages), files_in_results, is_own):
        last = turns[-1] if turns else None
        if message.role != "tool" and not (
            message.calls or message.attachments or message.text.strip()
        ):
            continue
        if last is None:
            turns += [_BEGIN, message] if message.role == "assistant" else [message]
        elif last.role != message.role or message.role == "tool":
            turns.append(message)
        elif last.native or message.native:  # Reasoning goes back as it came, first in its message.
            turns += [_CONTINUE, message]
        else:
            text = "\n\n".join(filter(None, (last.text, message.text)))
            files = last.attachments + message.attachments
            turns[-1] = replace(message, text=text, attachments=files)
    if not turns or turns[-1].role == "assistant":
        turns.append(_CONTINUE if turns else _BEGIN)
    return turns


def _with_files_moved(
    messages: Iterable[ChatMessage], in_results: bool, is_own: Callable[[ChatMessage], object]
) -> Iterator[ChatMessage]:
    moved: list[ChatMessage] = []
    for message in messages:
        if message.role != "tool":  # Nothing may come between calls and their results.
            yield from moved
            moved = []
        # Anthropic takes only text in a result that is an error.
        is_good_result = message.role == "tool" and not message.failed
        may_hold = message.role == "user" or (is_good_result and in_results)
        if may_hold or not message.attachments or is_own(message):
            yield message
            continue
        source = f"the result of {message.tool!r}" if message.tool else "the assistant's message"
        moved.append(
            ChatMessage("user", f"The files of {source}:", attachments=message.attachments)
        )
        text = message.text or ("See the files that follow." if message.tool else "")
        yield with_native(replace(message, text=text, attachments=()), message.native)
    yield from moved


def with_distinct_ids(
    messages: Iterable[ChatMessage], fits: Callable[[ChatMessage, str], object]
) -> Iterator[ChatMessage]:
    """Replace each call's id that recurs or that `fits(message, id)` refuses, in its result too."""
    taken: set[str] = set()
    waiting: list[tuple[str, str]] = []
    for message in messages:
        if message.role == "tool" and waiting:
            index = next((i for i, (old, _) in enumerate(waiting) if old == message.call_id), 0)
            _, new = waiting.pop(index)
            yield message if new == message.call_id else replace(message, call_id=new)
            continue
        waiting = []
        for call in message.calls:
            new = call.id
            is_usable = new and fits(message, new)
            while not is_usable or new in taken:
                # Nine letters and digits, which is all that Mistral takes.
                seed = f"{len(taken)} {new}".encode(errors="replace")
                new, is_usable = sha256(seed).hexdigest()[:9], True
            taken.add(new)
            waiting.append((call.id, new))
        if all(old == new for old, new in waiting):
            yield message
            continue
        calls = tuple(
            ToolCall.of(call.name, call.unparsed or call.arguments, new)
            for call, (_, new) in zip(message.calls, waiting, strict=True)
        )
        yield with_native(replace(message, calls=calls), message.native)
