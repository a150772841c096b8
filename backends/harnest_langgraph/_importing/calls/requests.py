"""LangChain's model calls and tool calls as a host is shown them, and the host's changes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langgraph.types import Command

from harnest import ChatMessage, Event, ToolCall, ValueTypeError
from harnest.backend import calls, trees
from harnest_langgraph._messages import from_langchain, plain, to_langchain


def request_of(agent: str, sent: Sequence[BaseMessage], params: Any) -> calls.ModelRequest:
    system = [*takewhile(lambda each: each.type == "system", sent)]
    messages = [*map(from_langchain, sent[len(system) :])]
    tools = {spec.name: spec for spec in _specs((params or {}).get("tools") or ())}
    return calls.ModelRequest(agent, "\n\n".join(each.text for each in system), messages, tools)


def _specs(tools: Any) -> Iterator[calls.ToolSpec]:
    """Each provider's package has its own form of them."""
    for tool in tools if isinstance(tools, list | tuple) else ():
        about = tool.get("function", tool) if isinstance(tool, dict) else {}
        if "name" in about:
            schema = about.get("parameters") or about.get("input_schema") or {}
            yield calls.ToolSpec(about["name"], about.get("description", ""), schema)
        yield from _specs(about.get("function_declarations"))


def messages_for(
    changed: calls.ModelRequest, request: calls.ModelRequest, sent: Sequence[BaseMessage]
) -> list[BaseMessage]:
    """What to send for `changed`. A message that is as it was keeps its provider's fields."""
    count = len(sent) - len(request.messages)
    own = dict(zip(map(id, request.messages), sent[count:], strict=True))
    system = [*sent[:count]]
    if changed.instruction != request.instruction:
        system = [SystemMessage(changed.instruction)] if changed.instruction else []
    return [*system, *(own.get(id(each)) or to_langchain(each) for each in changed.messages)]


def with_reply(message: BaseMessage, reply: ChatMessage) -> BaseMessage:
    """`message`, with the text and the calls of `reply`, and no other copy of its own."""
    new = to_langchain(replace(reply, role="assistant"))
    assert isinstance(new, AIMessage)
    parts = {"content", "tool_calls", "invalid_tool_calls", "additional_kwargs"}
    return message.model_copy(update={name: getattr(new, name) for name in parts})


def call_of(name: str, arguments: Mapping[str, Any], id: str) -> ToolCall:
    return ToolCall.of(name, {str(key): shown(arguments[key]) for key in arguments}, id)


def shown(value: Any) -> Any:
    """Code may give a tool any object. A host is shown only data, without hidden parts (V6)."""
    try:
        return trees.dump(trees.encode(plain(value)))
    except (ValueTypeError, RecursionError):
        return f"<{type(value).__name__}>"


def result_in(output: Any, call_id: str) -> ToolMessage | None:
    """The message that answers the call, wherever a tool has put it."""
    if isinstance(output, Command):
        output = output.update.get("messages") if isinstance(output.update, dict) else output.update
    if isinstance(output, list):
        return next(filter(None, (result_in(each, call_id) for each in output)), None)
    return output if isinstance(output, ToolMessage) and output.tool_call_id == call_id else None


def content_for(result: Any) -> str:
    """A result that a host has given, as a tool's message holds it."""
    result = result.output if isinstance(result, Event) else result
    return (
        result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
    )
