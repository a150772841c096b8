"""Reading what format 1 kept of agents and conversations.

It had no transcript. Finished exchanges were in one state key, an exchange under way in a private
one, and a conversation's lines in a third. A run that began then keeps those keys to its end, and
they are read as the oldest part of its transcript. The session's next run starts without them.
"""

import json
import operator
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from harnest._core.appended import State, tree_of
from harnest._core.transcript import ChatEntry
from harnest._values import Tree, decode, encode

EXCHANGE = "_agent_transcript"
_AGENTS, _CONVERSATION = "agent_history", "conversation_history"

AGENT_REDUCERS = {EXCHANGE: operator.add, _AGENTS: operator.add}
CONVERSATION_REDUCERS = {_CONVERSATION: operator.add}
"""For the writes that such a run has yet to commit."""

ID = "format-1:"
"""How the ids of the entries made here begin."""

_FIELDS = {
    _AGENTS: {"agent", "run_id", "said", "messages"},
    _CONVERSATION: {"role", "text", "node"},
}
_CALL_EDGES = ["START -> check", "check -> run on 'yes'", "check -> decline on 'no'"]


def history_keys(state: State) -> list[str]:
    """Those of `state` that hold a history, and not something of the user's under that name."""
    return [key for key in _FIELDS if key in state and _is_history(tree_of(state[key]), key)]


def _is_history(items: Tree, key: str) -> bool:
    is_list = type(items) is list and bool(items)
    return is_list and all(type(each) is dict and each.keys() == _FIELDS[key] for each in items)


def history_in(state: State, run_id: str) -> list[ChatEntry]:
    """The entries of the histories in the state of the run `run_id`."""
    entries: list[ChatEntry] = []
    for key in history_keys(state):
        items = decode(tree_of(state[key]))
        entries += _of_agents(items, run_id) if key == _AGENTS else _of_conversation(items)
    return [{"id": f"{ID}{number}", **entry} for number, entry in enumerate(entries)]


def _of_agents(exchanges: list[dict[str, Any]], run_id: str) -> Iterator[ChatEntry]:
    run = None
    for exchange in exchanges:
        speaks = exchange["said"] is not None
        entries = exchange_entries(exchange["agent"], exchange["messages"], speaks)
        if exchange["run_id"] != run:
            run, asked = exchange["run_id"], entries[0].get("text")
            yield {"role": "user", "text": asked} if asked else {"role": "start"}
        yield from entries
    if run != run_id:
        yield {"role": "start"}


def _of_conversation(lines: list[dict[str, str]]) -> Iterator[ChatEntry]:
    for line in lines:
        if line["role"] == "user":
            yield {"role": "user", "text": line["text"]}
            yield {"role": "input", "text": line["text"], "speaks": True}
        else:
            yield {"role": "assistant", "author": line["node"], "text": line["text"]}


def exchange_entries(agent: str, messages: list[dict[str, Any]], speaks: bool) -> list[ChatEntry]:
    """The entries, beginning with its input, of an exchange in pydantic-ai's JSON form."""
    opening: ChatEntry = {"role": "input"} | ({"speaks": True} if speaks else {})
    entries = [opening]
    for message in messages:
        if message["kind"] == "response":
            entries.append(_reply(message, speaks))
            continue
        for part in message["parts"]:
            if part["part_kind"] == "tool-return":
                result = {"call": part["tool_call_id"], "tool": part["tool_name"]}
                failed = {"failed": True} if part.get("outcome") == "failed" else {}
                entries.append({"role": "tool", "text": part["content"], **result, **failed})
            elif message is messages[0]:
                opening["text"] = part["content"]
            else:
                entries.append({"role": "user", "text": part["content"], "hidden": True})
    return [entry | {"author": agent} for entry in entries]


def _reply(message: dict[str, Any], speaks: bool) -> ChatEntry:
    parts = message["parts"]
    text = "".join(part["content"] for part in parts if part["part_kind"] == "text")
    calls = [
        [part["tool_call_id"], part["tool_name"], _arguments(part.get("args"))]
        for part in parts
        if part["part_kind"] == "tool-call"
    ]
    entry: ChatEntry = {"role": "assistant", "text": text} | ({"calls": calls} if calls else {})
    if "provider_name" in message:
        entry["native"] = encode({"pydantic_ai": message})
    elif "metadata" in message:
        entry["native"] = message["metadata"]
    if speaks:
        return entry
    return entry | {"text": "", "unsaid": text} if calls else entry | {"hidden": True}


def _arguments(written: Any) -> Tree:
    with suppress(ValueError, RecursionError):
        if isinstance(written, str) and isinstance(parsed := json.loads(written), dict):
            written = parsed
    return encode(written or {})


def without_additions(was: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """The shape `now` of a generated graph, less the ways that it has gained since format 1: an
    approval's other answers, and a conversation's jumps to the node where it stood (D5)."""
    if was["edges"] == _CALL_EDGES and was["name"] == now["name"] == "call":
        return {**now, "edges": _CALL_EDGES}
    hubs = {name for name in now["nodes"] if name.rstrip("_") == "_jump"}
    if not hubs:
        return dict(now)
    nodes = {
        name: kind for name, kind in now["nodes"].items() if name not in hubs - {*was["nodes"]}
    }
    edges = [e for e in now["edges"] if e in was["edges"] or hubs.isdisjoint(e.split(" ")[:3])]
    return {**now, "nodes": nodes, "edges": edges}
