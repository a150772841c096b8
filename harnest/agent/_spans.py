"""Spans for model calls and tool calls, by OpenTelemetry's conventions for generative AI."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from harnest._model.attachments import summary_of
from harnest._model.calls import ModelRequest, ToolSpec
from harnest._model.chat import ChatMessage
from harnest._model.context import GraphContext
from harnest._model.replies import Event, Pause
from harnest._telemetry import tracing
from harnest._values.text import as_text
from harnest.agent._client import Client, Reply
from harnest.agent._tools.usable import NeedsApproval

if TYPE_CHECKING:
    from harnest._telemetry.spans import Span, Spans

Part = dict[str, Any]

_NUMBERS = (
    *("max_tokens", "temperature", "top_p", "top_k"),
    *("seed", "frequency_penalty", "presence_penalty"),
)
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
}
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock-mantle": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
    "xai": "x_ai",
}
"""The convention's names, where pydantic-ai's differ."""

_request: ContextVar["Span | None"] = ContextVar("harnest_request", default=None)


def ask(
    client: Client, request: ModelRequest, context: GraphContext
) -> AsyncGenerator[str | Reply, None]:
    """`client.stream`, in a span if tracing is on."""
    spans = None if client.has_own_spans else tracing()
    return _ask(spans, client, request, context) if spans else client.stream(request, context)


def is_traced() -> bool:
    """For a client: whether the request that it is making has a span."""
    return _request.get() is not None


def note(attributes: dict[str, Any]) -> None:
    """For a client: add what only it knows to the span of the request that it is making."""
    if span := _request.get():
        span.set({name: value for name, value in attributes.items() if value is not None})


def provider_attribute(name: str) -> dict[str, str]:
    return {"gen_ai.provider.name": _PROVIDERS.get(name, name)}


async def _ask(
    spans: "Spans", client: Client, request: ModelRequest, context: GraphContext
) -> AsyncGenerator[str | Reply, None]:
    span = spans.open_request(f"chat {client.model_name}", _of_request(client, request))
    if span.has_content:
        if request.instruction:
            span.content("gen_ai.system_instructions", [_text(request.instruction)])
        span.content("gen_ai.input.messages", _input(request))
        if request.tools:
            tools = [{"type": "function", **asdict(tool)} for tool in request.tools.values()]
            span.content("gen_ai.tool.definitions", tools)
    with span.lasting():
        async with aclosing(client.stream(request, context)) as pieces:
            while True:
                token = _request.set(span)
                try:
                    with span.current():  # Not across the `yield`, where our reader's code runs.
                        piece = await anext(pieces, None)
                finally:
                    _request.reset(token)
                if piece is None:
                    return
                if isinstance(piece, Reply):
                    _record(span, piece)
                yield piece


def _of_request(client: Client, request: ModelRequest) -> dict[str, Any]:
    numbers = {name: request.settings.get(name) for name in _NUMBERS}
    return {
        "gen_ai.operation.name": "chat",
        **provider_attribute(client.provider_name),
        "gen_ai.request.model": client.model_name,
        "gen_ai.agent.name": request.agent,
        "gen_ai.output.type": "text" if request.output_schema is None else "json",
        **{f"gen_ai.request.{k}": v for k, v in numbers.items() if type(v) in (int, float)},
    }


def _record(span: "Span", reply: Reply) -> None:
    reason = reply.finish_reason or ("tool_call" if reply.message.calls else "stop")
    span.set({_USAGE[kind]: amount for kind, amount in reply.usage.items() if kind in _USAGE})
    span.set({"gen_ai.response.finish_reasons": [reason]})
    if span.has_content:
        said = {"role": "assistant", "parts": _parts(reply.message), "finish_reason": reason}
        span.content("gen_ai.output.messages", [said])
    if reply.fault:
        span.fail(reply.fault)


def _input(request: ModelRequest) -> list[dict[str, Any]]:
    """The results of one turn's calls are one message."""
    shown: list[dict[str, Any]] = []
    for message in request.messages:
        if message.role == "tool" and shown and shown[-1]["role"] == "tool":
            shown[-1]["parts"] += _parts(message)
        else:
            shown.append({"role": message.role, "parts": _parts(message)})
    return shown


def _parts(message: ChatMessage) -> list[Part]:
    """A file is only named: its bytes would swamp the span."""
    files = [{"type": "attachment", **summary_of(each)} for each in message.attachments]
    if message.role == "tool":
        result = {"type": "tool_call_response", "id": message.call_id, "response": message.text}
        return [result, *files]
    native = (message.native or {}).get("pydantic_ai", {}).get("parts", ())
    thoughts = (part.get("content", "") for part in native if part["part_kind"] == "thinking")
    calls = (
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.unparsed or c.arguments}
        for c in message.calls
    )
    said = [_text(message.text)] if message.text else []
    return [*({"type": "reasoning", "content": each} for each in thoughts), *said, *files, *calls]


def _text(text: str) -> Part:
    return {"type": "text", "content": text}


@contextmanager
def tool_call(
    tool: ToolSpec, arguments: dict[str, Any], call_id: str | None
) -> Generator[list[Any], None, None]:
    """The block in which a tool runs. It is given a list, to which it adds the result."""
    results: list[Any] = []
    if not (spans := tracing()):
        yield results
        return
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.type": "function",
    }
    if call_id:  # A document calls tools with no model.
        attributes["gen_ai.tool.call.id"] = call_id
    span = spans.open(f"execute_tool {tool.name}", attributes)
    span.content("gen_ai.tool.call.arguments", arguments)
    with span.lasting(), span.current():
        yield results
        (result,) = results
        if span.has_content and not isinstance(result, Pause | NeedsApproval):
            output = result.output if isinstance(result, Event) else result
            with suppress(ValueError, RecursionError):  # It is for the task to refuse such a value.
                span.content("gen_ai.tool.call.result", as_text(output))
