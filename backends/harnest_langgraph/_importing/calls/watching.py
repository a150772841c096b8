"""The model calls and tool calls of a node's own code: their tokens, usage and spans (H4)."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager, Callbacks
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from harnest import ChatMessage, Event, GraphContext, ToolCall, ValueTypeError
from harnest.backend import calls
from harnest_langgraph import _callbacks
from harnest_langgraph._importing.calls.guards import Guards
from harnest_langgraph._importing.calls.requests import call_of, request_of, result_in, shown
from harnest_langgraph._importing.internals import merge_configs
from harnest_langgraph._messages import from_langchain, plain

_RUN_IDS = Random()
"""`uuid4` would make a system call in each step."""


@dataclass
class _Run:
    """A call that is under way."""

    span: calls.CallSpan | None
    is_streamed: bool = False
    call: ToolCall | None = None


class Watcher(BaseCallbackHandler):
    """The handler of one attempt at a task. Make it with `watcher_for`."""

    raise_error = True
    ignore_chain = ignore_retriever = True

    def __init__(self, context: GraphContext, reporter: calls.Reporter, agent: str) -> None:
        self._context, self._reporter, self._agent = context, reporter, agent
        self._runs: dict[UUID, _Run] = {}
        hooks = reporter.hooks
        self.langgraph = hooks if isinstance(hooks, _callbacks.Callbacks) else None
        """A LangGraph host, whose own handlers are given the calls as they are."""
        self.guards = Guards(reporter, hooks, agent) if hooks and not self.langgraph else None
        self.run_inline = not self.guards  # They wait for the event loop.

    def beside(self, own: Callbacks) -> Callbacks:
        """The node's callbacks, given the program's `own`."""
        hosts = self.langgraph and self.langgraph.config.get("callbacks")
        # `dispatch_custom_event` needs a run to belong to, as a node is in LangGraph.
        run_id = UUID(int=_RUN_IDS.getrandbits(128))
        inside: Callbacks = [self] if hosts else CallbackManager([self], [self], run_id)
        if not (own or hosts):
            return inside
        every: list[Any] = [{"callbacks": each} for each in (hosts, inside, own)]
        return merge_configs(*every)["callbacks"]

    def write(self, data: Any) -> None:
        """The node's stream writer. It takes any object, and never fails the node for one."""
        if self.langgraph:
            self.langgraph.write(data)
            return
        try:
            self._context.emit([data] if isinstance(data, Event) else plain(data))
        except ValueTypeError:
            self._context.emit(f"<{type(data).__name__}>")

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        about = metadata or {}
        model = about.get("ls_model_name") or (serialized or {}).get("name") or "model"
        request = partial(request_of, self._agent, messages[0], more.get("invocation_params"))
        if self.guards:
            self.guards.before_model(request(), messages[0], model)
        span = self._reporter.model_span(request, model, about.get("ls_provider", "langchain"))
        self._runs[run_id] = _Run(span, is_streamed=TAG_NOSTREAM not in (tags or ()))

    def on_llm_start(self, serialized: dict[str, Any], prompts: list[str], **more: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], **more)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        run = self._runs.pop(run_id, None)
        first = next((each for batch in response.generations for each in batch), None)
        if not (run and first):
            return
        message = first.message if isinstance(first, ChatGeneration) else AIMessage(first.text)
        reply = from_langchain(message_chunk_to_message(message))
        if reply.usage:
            self._context.emit(Event(usage=reply.usage))
        if run.span:
            run.span.end(reply)
        if self.guards:
            self.guards.after_model(first, reply)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (run := self._runs.pop(run_id, None)) and run.span:
            run.span.end(error)
        if run and self.guards and isinstance(error, Exception):
            self.guards.on_model_error(error)

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        inputs: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        arguments = {"input": input_str} if inputs is None else inputs
        call = call_of(serialized["name"], arguments, more.get("tool_call_id") or str(run_id))
        if self.guards:
            self.guards.before_own_tool(call, serialized.get("description", ""))
        self._runs[run_id] = _Run(self._reporter.tool_span(call), call=call)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if not ((run := self._runs.pop(run_id, None)) and run.call):
            return
        message = result_in(output, run.call.id)
        if run.span:
            run.span.end(ChatMessage("tool", str(message.text if message else shown(output))))
        if self.guards:
            self.guards.after_own_tool(run.call, message, output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if not ((run := self._runs.pop(run_id, None)) and run.call):
            return
        is_failure = not isinstance(error, GraphBubbleUp)
        if run.span:
            run.span.end(error if is_failure else None)
        if self.guards and is_failure and isinstance(error, Exception):
            self.guards.on_own_tool_error(run.call, error)

    def close(self) -> None:
        """End the spans of calls that were cancelled, of which LangChain may say nothing."""
        while self._runs:
            if span := self._runs.popitem()[1].span:
                span.end(GeneratorExit())


class _StreamingWatcher(Watcher):
    """A chat model streams only for a handler that has the two `tap_` methods."""

    def tap_output_iter(self, run_id: UUID, output: Iterator[Any]) -> Iterator[Any]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return output

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        run = self._runs.get(run_id)
        if not (run and run.is_streamed and isinstance(chunk, ChatGenerationChunk)):
            return
        if (text := str(chunk.message.text)) and self.guards:
            text = self.guards.on_token(text)
        if text:
            self._reporter.token(chunk.message.id or str(run_id), text)


def watcher_for(context: GraphContext, agent: str, may_stream: bool) -> Watcher:
    """As in LangGraph, a model is asked to stream only if a caller reads the stream."""
    reporter = calls.Reporter(context)
    kind = _StreamingWatcher if may_stream and reporter.wants_tokens else Watcher
    return kind(context, reporter, agent)
