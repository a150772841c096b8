"""How a run adds to its session's transcript (M1, M3).

A transcript is a list of *entries*, which are plain JSON. A run's own travel with its messages, so
they commit in step and task order and need no saving of their own. Each has an `id` and a `role`:

    user        A message from the user. Unless it is an `aside`, it begins a turn. One that
                answers a pause `resumes` its run.
    assistant   What a node said, or an agent's reply with its `calls`. A quiet agent's text is
                `unsaid`. Calls made inside another agent's call are `within` that agent and id,
                and their results are `withheld` from it if it has a hook to review its own.
    tool        The result of the `call` with that id. It has the `routes` that the tool gave, the
                keys that it `wrote`, and those that were `unkept` for an earlier call's write.
    input       What an agent, or the task that ended a turn, was given. If it `speaks`, it stands
                for the user's words to every agent (M2).
    done        A quiet agent has answered, and that answer is not kept.
    start       The beginning of a turn that has no message from the user, or no longer has.
    erased      What is left of an aside, or of an entry marked `raw`, after a prune.
    undone      The `keys` whose writes were lost to a failure, and the ids of the results that
                this is true `of`.
    event       A framework's `native` data for an imported agent, with any unsaid `message` (M6).
    budget      How much an agent's model can be sent, after it has refused a request.

Users see the first three, except those marked `hidden`. One marked `passing` serves an exchange
that is under way, and goes no further than its graph. The calls of a transcript that a caller
has kept are marked `copied`. In a store's session, a user's message and a `raw` entry name their
`run`, so that a prune can find them.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from harnest._core.ledger import Said
from harnest._model.attachments import Attachment
from harnest._model.chat import ChatMessage, ToolCall
from harnest._model.structure import AgentTraits
from harnest._support.ids import new_message_id
from harnest._support.wording import brief
from harnest._values import Tree, decode, encode
from harnest._values.content import content_of
from harnest._values.text import as_text

ChatEntry: TypeAlias = dict[str, Any]

Pages: TypeAlias = Sequence[list[ChatEntry]]
"""A transcript, in pieces that never change. Adding to it copies only the last, so each turn of a
session shares the others with the turn before: in memory, in a store, and on the way to a worker.
"""

PAGE = 32
PUBLIC_ROLES = ("user", "assistant", "tool")
NO_RESULT = "The turn ended before this call gave a result. It may or may not have acted."


def extended(pages: Pages, entries: Sequence[ChatEntry]) -> Pages:
    if not entries:
        return pages
    if pages and len(pages[-1]) < PAGE:
        pages, entries = pages[:-1], [*pages[-1], *entries]
    return [*pages, *([*entries[at : at + PAGE]] for at in range(0, len(entries), PAGE))]


def entry_of(said: Said) -> ChatEntry:
    assert said.entry is not None
    if said.text is None:
        return {"id": said.id, **said.entry}
    return {"id": said.id, "role": "assistant", "author": said.node, "text": said.text} | said.entry


def entries_of(messages: Iterable[Said]) -> list[ChatEntry]:
    """Those that outlast the graph in which they were made."""
    return [entry_of(each) for each in messages if each.entry is not None and _stays(each)]


def is_public(entry: ChatEntry) -> bool:
    return entry["role"] in PUBLIC_ROLES and "hidden" not in entry


def without_passing(messages: list[Said]) -> list[Said]:
    return list(filter(_stays, messages))


def _stays(said: Said) -> bool:
    return not (said.entry and said.entry.get("passing"))


def spoken(messages: Iterable[Said]) -> list[str]:
    return [said.text for said in messages if said.text is not None]


def lasting(messages: Iterable[Said]) -> list[Said]:
    """What stays of work that is to be done again: the user's side and the tool calls."""
    acts = (
        each for each in messages if each.entry and (each.text is None or "calls" in each.entry)
    )
    return as_entries(acts)


def as_entries(messages: Iterable[Said]) -> list[Said]:
    """Those that stay in the transcript, no longer as messages of the run."""
    return [
        said if said.text is None else Said(said.id, said.node, None, entry_of(said))
        for said in messages
        if said.entry is not None and _stays(said)
    ]


def undone(id: str, entries: Iterable[ChatEntry], kept: Collection[str]) -> list[Said]:
    """The note that the writes of those tool calls are lost, but for the keys that are `kept`."""
    results = [each for each in entries if "wrote" in each]
    keys = {key: None for each in results for key in each["wrote"] if key not in kept}
    entry = {"role": "undone", "keys": [*keys], "of": [each["id"] for each in results]}
    return [Said(id, "", None, entry)] if keys else []


def user_message(id: str, text: str, attachments: Sequence[Tree], mark: str = "") -> Said:
    entry: ChatEntry = {"role": "user", "text": text}
    if attachments:
        entry["attachments"] = attachments
    if mark:
        entry[mark] = True
    return Said(id, "", None, entry)


def agent_input(id: str, agent: AgentTraits, value: Tree) -> Said:
    """It is noted as the agent is entered, so that it is there even if no task of it finishes."""
    text, attachments = ("", []) if value is None else content_of(value)
    entry = {"role": "input", "author": agent.name} | _filled(text=text, attachments=attachments)
    if not agent.remembers:
        entry["passing"] = True
    elif agent.speaks and value is not None:
        entry["speaks"] = True
    return Said(id, "", None, entry)


def last_input(id: str, text: str) -> Said:
    """What the task that ended a turn was given."""
    return Said(id, "", None, {"role": "input", "text": text})


def attachment_trees(attachments: object) -> list[Tree]:
    if not isinstance(attachments, list | tuple) or any(
        type(each) is not Attachment for each in attachments
    ):
        raise TypeError(f"attachments must be a list of Attachment, not {brief(attachments)}.")
    return [encode(each) for each in attachments]


def write_message(message: ChatMessage) -> ChatEntry:
    """The fields of a message's entry, without its id."""
    entry: ChatEntry = {"role": message.role}
    if message.author:
        entry["author"] = message.author
    if text := as_text(message.text):
        entry["text"] = text
    if message.attachments != () and (files := attachment_trees(message.attachments)):
        entry["attachments"] = files
    if message.calls:
        entry["calls"] = [[c.id, c.name, encode(c.unparsed or c.arguments)] for c in message.calls]
    if message.call_id or message.tool or message.failed:
        entry |= _filled(call=message.call_id, tool=message.tool, failed=message.failed)
    if message.usage:
        entry["usage"] = dict(message.usage)
    if message.native:
        entry["native"] = encode(dict(message.native))
    return entry


def read_message(entry: ChatEntry, rewritten: str | None = None) -> ChatMessage:
    """Each model call reads the whole history, and a frozen dataclass is slow to initialise."""
    message, role, get = object.__new__(ChatMessage), entry["role"], entry.get
    calls, files, native = get("calls"), get("attachments"), get("native")
    vars(message).update(
        role=role,
        text=get("text", ""),
        calls=tuple([ToolCall.of(name, decode(a), id) for id, name, a in calls]) if calls else (),
        tool=get("tool"),
        failed=get("failed", False),
        attachments=tuple(map(decode, files)) if files else (),
        author="user" if role == "user" else get("author", ""),
        id=get("id", ""),
        call_id=get("call", ""),
        rewritten=rewritten,
        usage=dict(get("usage", ())),
        native=native and decode(native),
    )
    return message


def as_message(given: object) -> ChatMessage:
    """A message that a user has written as a `ChatMessage`, or as a dict of its fields."""
    try:
        message = ChatMessage(**given) if isinstance(given, dict) else given
    except TypeError:
        message = None
    if not (
        isinstance(message, ChatMessage)
        and message.role in PUBLIC_ROLES
        and isinstance(message.text, str)
        and all(isinstance(call, ToolCall) for call in message.calls)
    ):
        raise TypeError(
            "a message is a ChatMessage, or {'role': 'user' or 'assistant', 'text': ...}, "
            f"not {brief(given)}"
        )
    return message


def given_entries(messages: object) -> list[ChatEntry]:
    """Those of a chat that the caller has kept. Agents are shown its users' words as they are,
    unless a message says how the graph once rewrote them (M2)."""
    if not isinstance(messages, Sequence) or isinstance(messages, str):
        raise TypeError(f"a transcript is a list of messages, not {brief(messages)}")
    entries: list[ChatEntry] = []
    chat = list(map(as_message, messages))
    for index, message in enumerate(chat):
        id = message.id or new_message_id()
        entries.append({"id": id, **write_message(message), **_filled(copied=bool(message.calls))})
        if message.role == "user" and _precedes_a_result(chat, index):  # It answers an approval.
            entries[-1]["aside"] = True
        elif message.role == "user" and message.rewritten != "":
            text = message.text if message.rewritten is None else message.rewritten
            shown = {"role": "input", "text": as_text(text), "speaks": True}
            entries.append({"id": f"{id}:input", **shown})
    return entries


def _precedes_a_result(chat: Sequence[ChatMessage], index: int) -> bool:
    roles = (chat[at].role for at in range(index, len(chat)))
    return next((role for role in roles if role != "user"), None) == "tool"


def _filled(**fields: Any) -> ChatEntry:
    return {name: value for name, value in fields.items() if value}
