"""An agent's model calls and tool calls, each in its span."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from harnest._model.calls import ModelRequest, ToolSpec
from harnest._model.context import GraphContext
from harnest._model.replies import Event, Pause
from harnest._telemetry import tracing
from harnest._telemetry.calls import open_model_span, open_tool_span, record_reply
from harnest._values.text import as_text
from harnest.agent._client import Client, Reply
from harnest.agent._tools.usable import NeedsApproval

if TYPE_CHECKING:
    from harnest._telemetry.spans import Span, Spans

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


async def _ask(
    spans: "Spans", client: Client, request: ModelRequest, context: GraphContext
) -> AsyncGenerator[str | Reply, None]:
    span = open_model_span(spans, request, client.model_name, client.provider_name)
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
                    record_reply(span, piece.message, piece.usage, piece.finish_reason)
                    if piece.fault:
                        span.fail(piece.fault)
                yield piece


@contextmanager
def tool_call(
    tool: ToolSpec, arguments: dict[str, Any], call_id: str | None
) -> Generator[list[Any], None, None]:
    """The block in which a tool runs. It is given a list, to which it adds the result."""
    results: list[Any] = []
    if not (spans := tracing()):
        yield results
        return
    span = open_tool_span(spans, tool.name, arguments, call_id)
    with span.lasting(), span.current():
        yield results
        (result,) = results
        if span.has_content and not isinstance(result, Pause | NeedsApproval):
            output = result.output if isinstance(result, Event) else result
            with suppress(ValueError, RecursionError):  # It is for the task to refuse such a value.
                span.content("gen_ai.tool.call.result", as_text(output))
