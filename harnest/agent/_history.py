"""What an agent is shown of the transcript (M2, M3).

It is shown *exchanges*. Each is a message from the user's side and what followed, so any number of
the oldest can be left out and the rest is still a chat that a provider accepts.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TypeAlias

from harnest._core.transcript import ChatEntry, as_message, read_message
from harnest._core.turns import Turn, has_opening_message, turns_in, users_side
from harnest._model.chat import ChatMessage, ToolCall
from harnest._support.wording import brief
from harnest.agent._reports import calls_at, cut_short, is_report
from harnest.agent._results import no_result, outcomes

Exchange: TypeAlias = list[ChatMessage]


def from_session(
    agent: str,
    newest: Iterable[ChatEntry],
    team: Collection[str] = (),
    *,
    has_this_turn: bool = False,
) -> Iterator[Exchange]:
    """The exchanges in a transcript, the newest first.

    Of the latest turn the agent sees only its own, unless it `has_this_turn` whole. Of the others
    it also sees the tool calls of its `team`.
    """
    turns = _with_later_failures(turns_in(newest))
    if not has_this_turn:
        yield from reversed(own_exchanges(agent, next(turns, [])))
    known = {agent, *team}
    for age, turn in enumerate(turns, 0 if has_this_turn else 1):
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
        exchanges = _exchanges(agent, turn, opening, later, with_others=True, team=team)
        if reports := cut_short(turn, known, may_be_inside=age == 0):
            last = exchanges.pop() if exchanges else []
            exchanges.append([*last, *reports] if age else [*reports, *last])
        yield from reversed(exchanges)


def _with_later_failures(newest: Iterable[Turn]) -> Iterator[Turn]:
    """A run may have several turns, and its failure undoes the writes of them all."""
    notes: list[ChatEntry] = []
    for turn in newest:
        yield [*turn, *notes] if notes and any("wrote" in each for each in turn) else turn
        notes += (each for each in turn if each["role"] == "undone")


def own_exchanges(agent: str, entries: Sequence[ChatEntry]) -> list[Exchange]:
    inputs = [each for each in entries if each["role"] == "input" and each.get("author") == agent]
    return _exchanges(agent, entries, [], inputs, with_others=False)


def without_unanswered(exchanges: Iterable[Exchange]) -> list[Exchange]:
    """Of an exchange that has no reply, only what other agents did in it stays."""
    kept = (
        each if any(m.role == "assistant" for m in each) else list(filter(is_report, each))
        for each in exchanges
    )
    return list(filter(None, kept))


def with_files(exchange: Exchange, turn: Turn, answers: Iterable[ChatEntry] = ()) -> Exchange:
    """`exchange`, opening with the files of that turn's message from the user, and of `answers`."""
    given = [*turn[: has_opening_message(turn)], *answers]
    files = [
        file for each in given if "attachments" in each for file in read_message(each).attachments
    ]
    if not files:
        return exchange
    if not exchange or exchange[0].role != "user":
        exchange = [ChatMessage("user"), *exchange]
    first = exchange[0]
    more = [each for each in files if each not in first.attachments]
    return [replace(first, attachments=(*first.attachments, *more)), *exchange[1:]]


def answers_before(agent: str, turn: Turn) -> list[ChatEntry]:
    """The answers to pauses that began no turn, and that no exchange of the agent has (M4)."""
    before = takewhile(lambda each: each["role"] != "input" or each.get("author") != agent, turn)
    return [each for each in before if "aside" in each]


def _exchanges(
    agent: str,
    entries: Sequence[ChatEntry],
    opening: Exchange,
    inputs: Sequence[ChatEntry],
    with_others: bool,
    team: Collection[str] = (),
) -> list[Exchange]:
    """Each of `inputs` begins an exchange. `with_others` adds what other nodes have said."""
    exchanges, openers = [opening], {each["id"] for each in inputs if "id" in each}
    for index, entry in enumerate(entries):
        role, is_own, latest = entry["role"], entry.get("author", agent) == agent, exchanges[-1]
        if role == "input" and ("id" not in entry or entry["id"] in openers):
            exchanges.append(_from_user(entry))
        elif role == "assistant" and is_own:
            reply = read_message(entry | {"text": entry["unsaid"]} if "unsaid" in entry else entry)
            latest.append(reply)
            if reply.calls:
                latest += [result for _, result in outcomes(agent, entries, index, reply.calls)]
        elif role == "assistant" and with_others:
            if entry.get("text", "").strip() and "hidden" not in entry:
                latest.append(ChatMessage(role, entry["text"], author=entry["author"]))
            if entry["author"] in team:
                latest += calls_at(entries, index)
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
        if message.role == "user" and not is_report(message):
            exchanges.append([])
        exchanges[-1] += [
            message,
            *(_result_after(call, messages, index) for call in message.calls),
        ]
    return [each for each in reversed(exchanges) if each]


def _result_after(call: ToolCall, messages: Sequence[ChatMessage], index: int) -> ChatMessage:
    later = (messages[at] for at in range(index + 1, len(messages)))
    results = (each for each in later if each.role == "tool" and each.call_id == call.id)
    return next(results, None) or no_result(call)
