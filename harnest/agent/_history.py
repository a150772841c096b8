"""What an agent sees of the past, besides its input."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from harnest._model.context import GraphContext
from harnest._support.wording import brief
from harnest.agent._messages import Message, from_assistant, from_user, text_in

HISTORY_KEY: Final = "agent_history"
"""The state key that lists the session's finished exchanges, of all its agents."""

Exchange = list[Message]


def record(agent: str, run_id: str, messages: Exchange, said: str | None) -> dict[str, Any]:
    """The write that keeps a finished exchange."""
    return {HISTORY_KEY: [{"agent": agent, "run_id": run_id, "said": said, "messages": messages}]}


def from_session(agent: str, context: GraphContext) -> Iterator[Exchange]:
    """The agent's own exchanges, whole; and of earlier runs, what other agents said aloud."""
    run_id, shown = None, set[str | None]()
    for entry in context.state.get(HISTORY_KEY, ()):
        if entry["run_id"] != run_id:
            run_id, shown = entry["run_id"], set()
        first = entry["messages"][0]
        asked = text_in(first) if first["kind"] == "request" else None
        if entry["agent"] == agent:
            yield entry["messages"]
        elif entry["said"] and run_id != context.run_id:
            # Along a chain, an agent's input is often what the last one was given, or said.
            opening = [from_user(asked)] if asked and asked not in shown else []
            yield [*opening, from_assistant(entry["said"])]
        else:
            continue
        shown |= {asked, entry["said"]}


def from_lines(lines: object) -> list[Exchange]:
    """The exchanges in what a history function returned. Each begins where the user speaks."""
    if not isinstance(lines, Sequence) or isinstance(lines, str):
        raise TypeError(f"the history function must return a list, not {brief(lines)}")
    exchanges: list[Exchange] = []
    for line in lines:
        fields = line if isinstance(line, Mapping) else {}
        role, text = fields.get("role"), fields.get("text")
        if role not in ("user", "assistant") or not isinstance(text, str):
            raise TypeError(
                "each item of history must be {'role': 'user' or 'assistant', 'text': ...}, "
                f"not {brief(line)}"
            )
        if not text.strip():  # Providers refuse a blank message.
            continue
        if role == "user" or not exchanges:
            exchanges.append([])
        exchanges[-1].append(from_user(text) if role == "user" else from_assistant(text))
    return exchanges
