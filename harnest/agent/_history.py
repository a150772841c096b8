"""What an agent is shown of the transcript (M2, M3).

It is shown *exchanges*. Each is a message from the user's side and what followed, so any number of
the oldest can be left out and the rest is still a chat that a provider accepts.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from harnest._core.transcript import ChatEntry, as_message, read_message
from harnest._core.turns import Turn, is_users, turns_in, users_side
from harnest._model.chat import ChatMessage, ToolCall
from harnest._support.wording import brief, listed

Exchange: TypeAlias = list[ChatMessage]

NO_RESULT = "The turn ended before this call gave a result. It may or may not have acted."


def from_session(
    agent: str, newest: Iterable[ChatEntry], *, has_this_turn: bool = False
) -> Iterator[Exchange]:
    """The exchanges in a transcript, the newest first.

    Of the latest turn the agent sees only its own, unless it `has_this_turn` whole.
    """
    turns = turns_in(newest)
    if not has_this_turn:
        yield from reversed(own_exchanges(agent, next(turns, [])))
    for turn in turns:
        side = users_side(turn, agent)
        opening = _from_user(side or {})
        if any(entry["role"] == "input" for entry in turn):  # Else nothing has vetted the files.
            opening = with_files(opening, turn)
        yield from reversed(_exchanges(agent, turn, opening, side, with_others=True))


def own_exchanges(agent: str, entries: Sequence[ChatEntry]) -> list[Exchange]:
    return _exchanges(agent, entries, [], None, with_others=False)


def with_files(exchange: Exchange, turn: Turn) -> Exchange:
    """`exchange`, opening with the attachments of the user's message in that turn (M4)."""
    if not (turn and is_users(turn[0]) and "attachments" in turn[0]):
        return exchange
    if not exchange or exchange[0].role != "user":
        exchange = [ChatMessage("user"), *exchange]
    first, files = exchange[0], read_message(turn[0]).attachments
    more = [each for each in files if each not in first.attachments]
    return [replace(first, attachments=(*first.attachments, *more)), *exchange[1:]]


def _exchanges(
    agent: str,
    entries: Sequence[ChatEntry],
    opening: Exchange,
    side: ChatEntry | None,
    with_others: bool,
) -> list[Exchange]:
    exchanges, results = [opening], _results_by_reply(agent, entries)
    for entry in entries:
        role, is_own = entry["role"], entry.get("author", agent) == agent
        if role == "input":
            is_shown = entry is side or (not exchanges[-1][1:] and _same_input(entry, side))
            if entry.get("author") == agent and not is_shown:
                exchanges.append(_from_user(entry))
        elif role == "assistant" and is_own:
            reply = read_message(entry | {"text": entry["unsaid"]} if "unsaid" in entry else entry)
            found = results[id(entry)]
            exchanges[-1] += [reply, *(_result(call, found.get(call.id)) for call in reply.calls)]
        elif role == "assistant":
            if with_others and entry.get("text", "").strip() and "hidden" not in entry:
                exchanges[-1].append(ChatMessage(role, entry["text"], author=entry["author"]))
        elif role == "user" and "hidden" in entry and is_own:  # A correction.
            exchanges[-1].append(read_message(entry))
        elif role == "user" and "aside" in entry and with_others | bool(exchanges[-1]):
            exchanges[-1] += _from_user({"attachments": entry.get("attachments", ())})
    return [each for each in exchanges if each]


def _same_input(entry: ChatEntry, side: ChatEntry | None) -> bool:
    return side is not None and all(entry.get(k) == side.get(k) for k in ("text", "attachments"))


def _from_user(entry: ChatEntry) -> Exchange:
    """Nothing for a blank input, as providers refuse a blank message."""
    message = read_message({**entry, "role": "user"})
    return [message] if message.text.strip() or message.attachments else []


def _results_by_reply(agent: str, entries: Sequence[ChatEntry]) -> dict[int, dict[str, ChatEntry]]:
    """By the identity of each of the agent's replies, its results by their calls' ids."""
    found: dict[int, dict[str, ChatEntry]] = {}
    latest: dict[str, ChatEntry] = {}
    for entry in entries:
        if entry.get("author", agent) == agent:
            if entry["role"] == "assistant":
                latest = found[id(entry)] = {}
            elif entry["role"] == "tool":
                latest[entry.get("call", "")] = entry
    return found


def _result(call: ToolCall, entry: ChatEntry | None) -> ChatMessage:
    if entry is None:
        return ChatMessage("tool", NO_RESULT, tool=call.name, failed=True, call_id=call.id)
    if "unkept" in entry:
        lost = (
            f"This call ran, but its write to {listed(entry['unkept'])} was not kept, as an "
            "earlier call of the same turn wrote there too."
        )
        entry = entry | {"text": f"{entry.get('text', '')}\n\n{lost}"}
    return read_message(entry)


def from_function(returned: object) -> list[Exchange]:
    """The exchanges in what a history function returned, the newest first."""
    if not isinstance(returned, Sequence) or isinstance(returned, str):
        raise TypeError(f"the history function must return a list, not {brief(returned)}")
    try:
        messages = list(map(as_message, returned))
    except TypeError as error:
        raise TypeError(f"in what the history function returned, {error}") from None
    exchanges: list[Exchange] = [[]]
    for index, message in enumerate(messages):
        if message.rewritten is not None:
            message = replace(message, text=message.rewritten, rewritten=None)
        if message.role == "tool" or not (
            message.text.strip() or message.calls or message.attachments
        ):
            continue
        if message.role == "user":
            exchanges.append([])
        exchanges[-1] += [
            message,
            *(_result_after(call, messages, index) for call in message.calls),
        ]
    return [each for each in reversed(exchanges) if each]


def _result_after(call: ToolCall, messages: Sequence[ChatMessage], index: int) -> ChatMessage:
    later = (messages[at] for at in range(index + 1, len(messages)))
    results = (each for each in later if each.role == "tool" and each.call_id == call.id)
    return next(results, None) or _result(call, None)
