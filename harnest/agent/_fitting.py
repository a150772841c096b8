"""Sending less, once a model has refused a request. The transcript itself stays whole.

Sizes are in characters. They need only rank requests, since the model says when one fits.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from harnest._model.chat import ChatMessage
from harnest.agent._history import Exchange, without_unanswered
from harnest.agent._reports import is_report

_OLD_RESULT = 1_000
"""How much is kept of a tool result that the model has read before."""

_ATTACHMENT = 4_000


class Fitted(NamedTuple):
    messages: list[ChatMessage]
    results: int
    """How many tool results were cut."""
    exchanges: int
    """How many exchanges were left out."""


def size_of(messages: Sequence[ChatMessage]) -> int:
    return (
        sum(len(each.text) for each in messages)
        + sum(len(str(call.arguments)) for each in messages for call in each.calls)
        + sum(max(_ATTACHMENT, len(f.data or b"") // 100) for m in messages for f in m.attachments)
    )


def fitted(exchanges: Sequence[Exchange], budget: int) -> Fitted:
    """As near to `budget` as can be. The last exchange is the one under way, and always stays."""
    whole = [message for exchange in exchanges for message in exchange]
    messages, excess = list(whole), size_of(whole) - budget
    unread = len(messages)
    while unread and messages[unread - 1].role == "tool":
        unread -= 1
    # The results that the model is waiting for may have half of the request between them.
    share = max(budget // 2 // max(len(messages) - unread, 1), _OLD_RESULT)
    is_swamped = size_of(messages[unread:]) > budget // 2
    limits = [(at, share) for at in range(unread, len(messages)) if is_swamped]
    read = (at for at in range(unread) if messages[at].role == "tool" or is_report(messages[at]))
    limits += [(at, _OLD_RESULT) for at in read]
    for at, limit in limits:
        if excess > 0 and size_of([messages[at]]) > limit * 1.2:
            messages[at] = _cut(messages[at], limit)
            excess -= size_of([whole[at]]) - size_of([messages[at]])

    first = left_out = 0
    while excess > 0 and left_out < len(exchanges) - 1:
        end = first + len(exchanges[left_out])
        excess, first, left_out = excess - size_of(messages[first:end]), end, left_out + 1
    cut = sum(new is not old for new, old in zip(messages[first:], whole[first:], strict=True))
    return Fitted(messages[first:], cut, left_out)


def _cut(result: ChatMessage, limit: int) -> ChatMessage:
    """Its two ends are kept, since a log's last lines matter as much as a table's first."""
    text, end = result.text, limit // 4
    if len(text) > limit:
        gap = f"[{len(text) - limit:,} characters are left out here, to fit the context window.]"
        text = f"{text[: limit - end]}\n{gap}\n{text[-end:]}"
    if result.attachments:
        text += "\n[Its attachments are left out, to fit the context window.]"
    return replace(result, text=text, attachments=())


def without_suspects(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """Without what, of earlier turns, a model may refuse each time that it is sent: their files,
    and messages that got no reply."""
    earlier = [list(map(_without_files, each)) for each in without_unanswered(exchanges[:-1])]
    return [*earlier, exchanges[-1]]


def _without_files(message: ChatMessage) -> ChatMessage:
    if not message.attachments:
        return message
    notice = "[Its attachments are left out, as a request that had them was refused.]"
    return replace(message, text=f"{message.text}\n{notice}".strip(), attachments=())


def notice_of(left_out: int) -> str:
    """What the model is told of the exchanges that it is not sent."""
    are = "exchange is" if left_out == 1 else f"{left_out} exchanges are"
    return f"The oldest {are} left out of this chat, to fit the context window."
