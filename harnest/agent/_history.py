"""What an agent is shown of the transcript (M2, M3).

It is shown *exchanges*. Each is a message from the user's side and what followed, so any number of
the oldest can be left out and the rest is still a chat that a provider accepts.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TypeAlias

from harnest._core.transcript import NO_RESULT, ChatEntry, as_message, read_message
from harnest._core.turns import Turn, is_users, turns_in, users_side
from harnest._model.chat import ChatMessage, ToolCall
from harnest._support.wording import brief, listed

Exchange: TypeAlias = list[ChatMessage]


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
        # A conversation that is a tool hears the user within another's turn.
        listeners = (agent, None) if has_this_turn and side and "speaks" in side else (agent,)
        inputs = [e for e in turn if e["role"] == "input" and e.get("author") in listeners]
        later = [each for each in inputs if each is not side]
        if later and side and side.get("author") != agent and _same_input(later[0], side):
            del later[0]
        yield from reversed(_exchanges(agent, turn, opening, later, with_others=True))


def own_exchanges(agent: str, entries: Sequence[ChatEntry]) -> list[Exchange]:
    inputs = [each for each in entries if each["role"] == "input" and each.get("author") == agent]
    return _exchanges(agent, entries, [], inputs, with_others=False)


def is_answered(exchange: Exchange) -> bool:
    return any(message.role == "assistant" for message in exchange)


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
    inputs: Sequence[ChatEntry],
    with_others: bool,
) -> list[Exchange]:
    """Each of `inputs` begins an exchange. `with_others` adds what other nodes have said."""
    exchanges, openers = [opening], {each["id"] for each in inputs if "id" in each}
    undone = {key for each in entries if each["role"] == "undone" for key in each["keys"]}
    for index, entry in enumerate(entries):
        role, is_own, latest = entry["role"], entry.get("author", agent) == agent, exchanges[-1]
        if role == "input" and ("id" not in entry or entry["id"] in openers):
            exchanges.append(_from_user(entry))
        elif role == "assistant" and is_own:
            reply = read_message(entry | {"text": entry["unsaid"]} if "unsaid" in entry else entry)
            results = results_after(agent, entries, index) if reply.calls else {}
            latest += [
                reply,
                *(_result(call, results.get(call.id), undone) for call in reply.calls),
            ]
        elif role == "assistant" and with_others:
            if entry.get("text", "").strip() and "hidden" not in entry:
                latest.append(ChatMessage(role, entry["text"], author=entry["author"]))
        elif role == "user" and "hidden" in entry and is_own:  # A correction.
            latest.append(read_message(entry))
        elif role == "user" and "aside" in entry and latest:  # Its text is in a tool's result.
            latest += _from_user({"attachments": entry.get("attachments", ())})
    return [each for each in exchanges if each]


def _same_input(one: ChatEntry, other: ChatEntry) -> bool:
    return all(one.get(key) == other.get(key) for key in ("text", "attachments"))


def _from_user(entry: ChatEntry) -> Exchange:
    """Nothing for a blank input, as providers refuse a blank message."""
    message = read_message({**entry, "role": "user"})
    return [message] if message.text.strip() or message.attachments else []


def results_after(agent: str, entries: Sequence[ChatEntry], index: int) -> dict[str, ChatEntry]:
    """Those of the calls of the reply at `index`, by id."""
    later = (entries[at] for at in range(index + 1, len(entries)))
    own = (each for each in later if each.get("author", agent) == agent)
    before_next = takewhile(lambda each: each["role"] != "assistant", own)
    return {each.get("call", ""): each for each in before_next if each["role"] == "tool"}


def _result(call: ToolCall, entry: ChatEntry | None, undone: Collection[str] = ()) -> ChatMessage:
    if entry is None:
        return ChatMessage("tool", NO_RESULT, tool=call.name, failed=True, call_id=call.id)
    keys, why = entry.get("unkept"), "an earlier call of the same turn wrote there too"
    if not keys:
        keys, why = [key for key in entry.get("wrote", ()) if key in undone], "the turn then failed"
    if keys:
        lost = f"This call ran, but its write to {listed(keys)} was not kept, as {why}."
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
        if message.rewritten == "":
            continue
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
