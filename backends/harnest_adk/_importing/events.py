"""An ADK session's events, kept in the transcript (M6).

An event that users see is noted beside its message, without its content if the message has all of
that. So a host's edit of the chat is what later requests have (H8), and a message that no ADK agent
made, such as one given as `transcript=`, becomes an event too.

What is noted is a dict, with the `session` that it belongs to and some of:

    event, content   as JSON
    values           the arguments and results in `content`, with their types
    role, ids        what the message lacks of a `content` that is left out
    delta, output    the event's
    is_result        it is one tool call's. ADK makes one event of those that follow one another.
    drops_results    those that come just before are no event after all
    is_input         it is an agent's input as a node, which only that run of it is shown
    asked            a model was called for it
    reply            the digest of the output, which M1 may add as a message that ADK does not have
    error            that of a tool call
    has_ended        a tool call has set `end_invocation`
    writes           what a task inside an `AgentTool` wrote
    artifact         the arguments with which one was saved
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias
from zlib import crc32

from google.adk.events import Event
from google.genai import types
from pydantic_core import to_jsonable_python

from harnest import ChatMessage, GraphContext, HarnestError, ToolCall
from harnest.agent import flows
from harnest.backend import trees
from harnest.interop import adk
from harnest_adk._importing import internals

Noted: TypeAlias = dict[str, Any]

_APART: Any = {"content": True, "output": True, "actions": {"state_delta"}}


def as_data(value: Any) -> Any:
    """`value` as the transcript may have it: with no hidden part (V6), and if it is no data, as
    ADK's own stored sessions keep it."""
    try:
        tree = trees.encode(value)
    except HarnestError:
        return to_jsonable_python(value, serialize_unknown=True)
    return trees.dump(tree) if any(trees.hidden_in(tree)) else value


def is_data(value: Any) -> bool:
    try:
        trees.encode(value)
    except HarnestError:
        return False
    return True


def digest(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def message_of(event: Event, calls: Sequence[ToolCall] = ()) -> ChatMessage | None:
    """What users see of an event that has no tool's result."""
    said = [m for m in adk.from_content(event.content) if m.role != "tool"] if event.content else []
    if not (said and (said[0].text or said[0].attachments or calls)):
        return None
    usage = adk.from_usage(event.usage_metadata) if event.usage_metadata else {}
    return replace(said[0], role="assistant", calls=tuple(calls), author=event.author, usage=usage)


def result_of(event: Event) -> Any:
    """The output of the tool call that has `event`."""
    response = event.get_function_responses()[0].response or {}
    is_text = list(response) == ["result"] and isinstance(response["result"], str)
    return response["result"] if is_text else as_data(response)


def noted(event: Event, message: ChatMessage | None = None) -> Noted:
    text = event.model_dump_json(exclude=_APART, exclude_none=True, fallback=str)
    data: Noted = {"event": text, "delta": as_data(event.actions.state_delta)}
    if event.output is not None:
        data["output"] = as_data(event.output)
    if not (content := event.content):
        return data
    data |= {"role": content.role, "ids": [each.id for each in _calls_and_results(content)]}
    if message and _content(message, content.role, data["ids"]) == content:
        return data
    values = [as_data(getattr(each, _field(each))) for each in _calls_and_results(content)]
    bare: Any = {"__all__": {"function_call": {"args"}, "function_response": {"response"}}}
    text = content.model_dump_json(exclude={"parts": bare}, exclude_none=True)
    return data | {"content": text, "values": values}


def _event(record: flows.Record, recall: Callable[[str], Any]) -> Event:
    data, event = record.native, Event.model_validate_json(record.native["event"])
    event.actions.state_delta, event.output = data["delta"], data.get("output")
    if "content" in data and not record.is_changed:
        event.content = types.Content.model_validate_json(data["content"])
        values = recall(event.id) or data["values"]
        for each, value in zip(_calls_and_results(event.content), values, strict=True):
            setattr(each, _field(each), value)
    elif record.message:
        event.content = _content(record.message, data["role"], data["ids"])
    return event


def _content(message: ChatMessage, role: str | None, ids: Sequence[str | None]) -> types.Content:
    content = adk.to_content([message])
    content.role = role
    for each, id in zip(_calls_and_results(content), ids, strict=False):
        each.id = id
    return content


def _calls_and_results(content: types.Content) -> list[types.FunctionCall | types.FunctionResponse]:
    parts = content.parts or ()
    return [each for part in parts if (each := part.function_call or part.function_response)]


def _field(each: object) -> str:
    return "args" if isinstance(each, types.FunctionCall) else "response"


def _program_of(session: str) -> str:
    return session.partition("/")[0]


@dataclass(frozen=True)
class Entry:
    event: Event | None
    data: Noted


class History:
    """One session's events, as the step began.

    Args:
        agents: The names of the program's agents, the root's first. Only they have tool calls.
        input_id: The event of the input that the task's agent has as a workflow's node.
        recall: By an event's id, its tool results that are no data, if this process has them.
    """

    def __init__(
        self,
        context: GraphContext,
        session: str,
        agents: Sequence[str],
        input_id: str = "",
        recall: Callable[[str], Any] = lambda id: None,
    ) -> None:
        self._recall = recall
        self.artifacts: list[dict[str, Any]] = []
        self.entries: list[Entry] = []
        self.results: list[Entry] = []
        """Those of the calls of the last event, which are not yet among `events`."""
        self.events: list[Event] = []
        self._calls: dict[str, tuple[Event, str | None]] = {}
        """By a call's id in the transcript, its event and its id there."""
        program = _program_of(session)
        for record in flows.records(context, lambda data: _program_of(data["session"]) == program):
            if record.native and "artifact" in record.native:
                self.artifacts.append(record.native["artifact"])
            elif (entry := self._entry(record, session, agents)) and (
                "is_input" not in entry.data or (entry.event and entry.event.id == input_id)
            ):
                self._add(entry)

    def _entry(self, record: flows.Record, session: str, agents: Sequence[str]) -> Entry | None:
        data, message = record.native, record.message
        if data is None:
            assert message
            entry = self._foreign(message, session, agents)
        elif data["session"] == session:
            entry = Entry(_event(record, self._recall) if "event" in data else None, data)
        else:
            return None
        if entry and entry.event and message:
            for shown, call in zip(message.calls, entry.event.get_function_calls(), strict=False):
                self._calls[shown.id] = entry.event, call.id
        return entry

    def _foreign(self, message: ChatMessage, session: str, agents: Sequence[str]) -> Entry | None:
        if message.role == "tool":  # A host may have answered in a tool's place.
            if not (found := self._calls.get(message.call_id)):
                return None
            call, content = found[0], _content(message, "user", [found[1]])
            event = Event(id=message.id, author=call.author, content=content, branch=call.branch)
            event.invocation_id, event.node_info = call.invocation_id, call.node_info
            return Entry(event, {"is_result": True})
        if self.entries and self.entries[-1].data.get("reply") == digest(message.text):
            return Entry(None, {})
        author = message.author or agents[0]
        if message.role == "assistant" and author not in agents:
            message = replace(message, calls=())
        is_in_tool = session != _program_of(session)
        if is_in_tool or not (message.text or message.calls or message.attachments):
            return None
        author = "user" if message.role == "user" else author
        return Entry(Event(id=message.id, author=author, content=adk.to_content([message])), {})

    def _add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if "is_result" in entry.data:
            self.results.append(entry)
        elif "drops_results" in entry.data:
            self.results = []
        elif entry.event:
            self.close_results()
            self.events.append(entry.event)

    def merged_results(self) -> Event | None:
        """ADK's one event for `results`. After a failure it has only those with no other action."""
        events = [each.event for each in self.results if each.event]
        last = self.events[-1] if self.events else Event()
        due = len(last.get_function_calls()) - len(last.long_running_tool_ids or ())
        if len(events) < due:
            events = [*filter(internals.is_plain_result, events)]
        if not events:
            return None
        merged = internals.merge_parallel_function_response_events(events)
        merged.id, merged.node_info = events[0].id, events[0].node_info
        return merged

    def close_results(self) -> None:
        if self.results and (merged := self.merged_results()):
            self.events.append(merged)
        self.results = []

    def of(self, invocation: str) -> Iterator[Entry]:
        return (e for e in self.entries if e.event and e.event.invocation_id == invocation)


def final_reply(events: Sequence[Event], invocations: Collection[str]) -> str | None:
    """The last text that is an agent's or a node's whole response."""
    for event in reversed(events):
        is_reply = event.invocation_id in invocations and event.author != "user"
        if is_reply and event.is_final_response() and (text := adk.text_of(event.content)):
            return text
    return None
