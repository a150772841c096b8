"""Spans for model calls and tool calls, by OpenTelemetry's conventions for generative AI."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from harnest._model.attachments import summary_of
from harnest._model.calls import ModelRequest
from harnest._model.chat import ChatMessage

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


def provider_attribute(name: str) -> dict[str, str]:
    return {"gen_ai.provider.name": _PROVIDERS.get(name, name)}


def open_model_span(spans: "Spans", request: ModelRequest, model: str, provider: str) -> "Span":
    numbers = {name: request.settings.get(name) for name in _NUMBERS}
    attributes = {
        "gen_ai.operation.name": "chat",
        **provider_attribute(provider),
        "gen_ai.request.model": model,
        "gen_ai.agent.name": request.agent,
        "gen_ai.output.type": "text" if request.output_schema is None else "json",
        **{f"gen_ai.request.{k}": v for k, v in numbers.items() if type(v) in (int, float)},
    }
    span = spans.open_request(f"chat {model}", attributes)
    if span.has_content:
        if request.instruction:
            span.content("gen_ai.system_instructions", [_text(request.instruction)])
        span.content("gen_ai.input.messages", _input(request))
        if request.tools:
            tools = [{"type": "function", **asdict(tool)} for tool in request.tools.values()]
            span.content("gen_ai.tool.definitions", tools)
    return span


def record_reply(
    span: "Span", reply: ChatMessage, usage: Mapping[str, int], finish_reason: str | None = None
) -> None:
    reason = finish_reason or ("tool_call" if reply.calls else "stop")
    span.set({_USAGE[kind]: amount for kind, amount in usage.items() if kind in _USAGE})
    span.set({"gen_ai.response.finish_reasons": [reason]})
    if span.has_content:
        said = {"role": "assistant", "parts": _parts(reply), "finish_reason": reason}
        span.content("gen_ai.output.messages", [said])


def open_tool_span(
    spans: "Spans", tool: str, arguments: dict[str, Any], call_id: str | None
) -> "Span":
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.type": "function",
    }
    if call_id:  # A document calls tools with no model.
        attributes["gen_ai.tool.call.id"] = call_id
    span = spans.open(f"execute_tool {tool}", attributes)
    span.content("gen_ai.tool.call.arguments", arguments)
    return span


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
