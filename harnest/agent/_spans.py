"""Spans for model calls and tool calls, by OpenTelemetry's conventions for generative AI."""

import re
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from harnest._model.context import GraphContext
from harnest._model.replies import Event, Pause
from harnest._telemetry import tracing
from harnest._values.text import as_text
from harnest.agent._client import Client, Prompt, Reply, ToolSpec
from harnest.agent._context import TRANSCRIPT
from harnest.agent._messages import Message, Part, arguments_in, calls_in

if TYPE_CHECKING:
    from harnest._telemetry.spans import Span, Spans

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


def ask(client: Client, prompt: Prompt, context: GraphContext) -> AsyncGenerator[str | Reply, None]:
    """`client.stream`, in a span if tracing is on."""
    spans = None if client.has_own_spans else tracing()
    return _ask(spans, client, prompt, context) if spans else client.stream(prompt, context)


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
    spans: "Spans", client: Client, prompt: Prompt, context: GraphContext
) -> AsyncGenerator[str | Reply, None]:
    span = spans.open_request(f"chat {client.model_name}", _of_request(client, prompt))
    if span.has_content:
        if prompt.instruction:
            span.content("gen_ai.system_instructions", [_text(prompt.instruction)])
        span.content("gen_ai.input.messages", [*_input(prompt)])
        if prompt.tools:
            tools = [{"type": "function", **asdict(tool)} for tool in prompt.tools]
            span.content("gen_ai.tool.definitions", tools)
    with span.lasting():
        async with aclosing(client.stream(prompt, context)) as pieces:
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


def _of_request(client: Client, prompt: Prompt) -> dict[str, Any]:
    numbers = {name: prompt.settings.get(name) for name in _NUMBERS}
    return {
        "gen_ai.operation.name": "chat",
        **provider_attribute(client.provider_name),
        "gen_ai.request.model": client.model_name,
        "gen_ai.agent.name": prompt.agent,
        "gen_ai.output.type": "text" if prompt.output_schema is None else "json",
        **{f"gen_ai.request.{k}": v for k, v in numbers.items() if type(v) in (int, float)},
    }


def _record(span: "Span", reply: Reply) -> None:
    reason = reply.finish_reason or ("tool_call" if calls_in(reply.message) else "stop")
    span.set({_USAGE[kind]: amount for kind, amount in reply.usage.items() if kind in _USAGE})
    span.set({"gen_ai.response.finish_reasons": [reason]})
    if span.has_content:
        said = {"role": "assistant", "parts": _parts(reply.message), "finish_reason": reason}
        span.content("gen_ai.output.messages", [said])
    if reply.fault:
        span.fail(reply.fault)


def _input(prompt: Prompt) -> Iterator[dict[str, Any]]:
    for message in prompt.messages:
        parts = _parts(message)
        has_results = any(part["type"] == "tool_call_response" for part in parts)
        role = "assistant" if message["kind"] == "response" else "tool" if has_results else "user"
        yield {"role": role, "parts": parts}


def _parts(message: Message) -> list[Part]:
    return list(map(_part, message["parts"]))


def _part(part: Part) -> Part:
    match part["part_kind"]:
        case "text" | "user-prompt":
            return _text(part["content"])
        case "thinking":
            return {"type": "reasoning", "content": part.get("content", "")}
        case "tool-call":
            call = {"id": part["tool_call_id"], "name": part["tool_name"]}
            return {"type": "tool_call", **call, "arguments": arguments_in(part.get("args"))}
        case "tool-return":
            result = {"id": part["tool_call_id"], "response": part["content"]}
            return {"type": "tool_call_response", **result}
    return {"type": part["part_kind"]}


def _text(text: str) -> Part:
    return {"type": "text", "content": text}


@contextmanager
def tool_call(
    tool: ToolSpec, arguments: dict[str, Any], context: GraphContext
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
    if transcript := context.state.get(TRANSCRIPT):  # A document calls tools with no model.
        item = int(re.findall(r"\[(\d+)\]", context.node)[-1])
        attributes["gen_ai.tool.call.id"] = calls_in(transcript[-1])[item]["tool_call_id"]
    span = spans.open(f"execute_tool {tool.name}", attributes)
    span.content("gen_ai.tool.call.arguments", arguments)
    with span.lasting(), span.current():
        yield results
        (result,) = results
        if span.has_content and not isinstance(result, Pause):
            output = result.output if isinstance(result, Event) else result
            with suppress(ValueError, RecursionError):  # It is for the task to refuse such a value.
                span.content("gen_ai.tool.call.result", as_text(output))
