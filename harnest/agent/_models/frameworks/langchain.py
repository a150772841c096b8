"""One request to a LangChain chat model."""

import asyncio
import json
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from contextvars import ContextVar, copy_context
from dataclasses import asdict
from functools import partial
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config

from harnest._model.calls import ModelRequest
from harnest.agent._client import Reply
from harnest.agent._errors import ModelError
from harnest.agent._models.frameworks.connection import (
    Connection,
    with_instruction,
    with_output_tool,
)
from harnest.agent._models.frameworks.copies import fresh_copy
from harnest.agent._models.frameworks.langchain_masking import with_masked_errors
from harnest.agent._models.frameworks.langchain_messages import (
    from_langchain,
    provider_of,
    to_langchain,
)
from harnest.agent._models.verdicts import reply_fault
from harnest.agent._spans import note

_ALIASES = {
    "max_tokens": ("max_output_tokens", "num_predict", "max_new_tokens"),
    "stop_sequences": ("stop",),
}
_REASON_KEYS = ("finish_reason", "stop_reason", "done_reason", "stopReason")

_closing: ContextVar[AsyncExitStack] = ContextVar("harnest_langchain_request")


def names_of(given: Runnable[Any, Any]) -> tuple[str, str]:
    """The provider's and the model's. Raises `TypeError` unless `given` is a chat model."""
    model, _, _ = _unbound(given)
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    name = next((each for each in names if each and isinstance(each, str)), type(model).__name__)
    return provider_of(model) or model._llm_type, name


def _unbound(given: Runnable[Any, Any]) -> tuple[BaseChatModel, dict[str, Any], RunnableConfig]:
    """The model under any `bind` and `with_config`, and what those gave."""
    arguments: dict[str, Any] = {}
    config: RunnableConfig = {}
    while isinstance(given, RunnableBinding):
        arguments, config = {**given.kwargs, **arguments}, merge_configs(given.config, config)
        given = given.bound
    if not isinstance(given, BaseChatModel):
        raise TypeError(
            f"model is a LangChain {type(given).__name__}, not a chat model. Give the chat model "
            "itself: an agent has its own retry, tools and output_schema."
        )
    if "tools" in arguments:
        raise TypeError("model has tools bound to it. Give them to the agent, which runs them.")
    return given, arguments, config


@asynccontextmanager
async def connect(given: Runnable[Any, Any]) -> AsyncGenerator[Connection, None]:
    model, arguments, config = _unbound(given)
    async with AsyncExitStack() as stack:
        match provider_of(model):
            case "openai":
                model = _own_openai(model, stack)
            case "anthropic":
                model = _own_anthropic(model, stack)
            case "google":
                arguments["max_retries"] = 1  # It counts attempts.
        yield _LangChain(model, names_of(given)[1], arguments, config)


def _own_openai(model: Any, stack: AsyncExitStack) -> Any:
    """A copy that does not retry, as the task does, and shares no connection with another loop."""
    fields = {"stream_usage": model.stream_usage is not False}
    if sdk := model.root_async_client:
        options: dict[str, Any] = {"max_retries": 0}
        # That is LangChain's or the SDK's default pool. Another is the user's, with its settings.
        if (
            type(sdk._client).__name__.endswith("AsyncHttpxClientWrapper")
            and not model.openai_proxy
        ):
            from openai import DefaultAsyncHttpxClient

            options["http_client"] = pool = DefaultAsyncHttpxClient()
            stack.push_async_callback(pool.aclose)
        sdk = sdk.with_options(**options)
        fields |= {"root_async_client": sdk, "async_client": sdk.chat.completions}
    return model.model_copy(update=fields)


def _own_anthropic(model: Any, stack: AsyncExitStack) -> Any:
    """As `_own_openai`."""
    if sdk := getattr(model, "async_client", None):
        return fresh_copy(model, async_client=sdk.with_options(max_retries=0))
    copy = fresh_copy(model, max_retries=0)
    sdk = copy._async_client  # Made now, so that the copies for each request share it.
    if not getattr(model, "http_async_client", None):
        stack.push_async_callback(sdk.close)
        sdk._client.event_hooks["response"].append(_close_with_request)
    return copy


async def _close_with_request(response: Any) -> None:
    """Cancelled between two reads, `ChatAnthropic` would leave the model writing until a GC."""
    _closing.get().push_async_callback(response.aclose)


class _LangChain(Connection):
    def __init__(
        self, model: BaseChatModel, name: str, arguments: dict[str, Any], config: RunnableConfig
    ) -> None:
        super().__init__([model, arguments], name)
        self._model, self._arguments, self._config = model, arguments, config
        # Another class's async client may belong to the user's loop. Its sync one belongs to none.
        has_own_pool = provider_of(model) in ("openai", "anthropic")
        self._is_threaded = not has_own_pool and type(model)._stream is not BaseChatModel._stream

    async def request(self, request: ModelRequest, hear: Callable[[str], None]) -> Reply:
        # Else a LangGraph host would stream the tokens too, even of an agent that does not speak.
        var_child_runnable_config.set(None)
        runnable, request = self._prepared(request)
        runnable = with_masked_errors(runnable, partial(self.fault_for, request))
        source = f"{type(self._model).__name__}:{self.name}"
        messages = to_langchain(request, self._model, self.name, source)
        pieces: list[AIMessage] = []

        def take(piece: AIMessage) -> None:
            pieces.append(piece)
            if piece.text:
                hear(str(piece.text))

        if self._is_threaded:
            await _read_in_thread(runnable.stream(messages, self._config), take)
        else:
            stream = cast(AsyncGenerator[AIMessage, None], runnable.astream(messages, self._config))
            async with AsyncExitStack() as stack, aclosing(stream):
                _closing.set(stack)
                async for piece in stream:
                    take(piece)
        return self._reply(_joined(pieces), source)

    def _prepared(self, request: ModelRequest) -> tuple[Runnable[Any, AIMessage], ModelRequest]:
        model = self._model
        fields = self.fields_for(request.settings, type(model).model_fields, _ALIASES)
        if fields:
            model = model.model_copy(update=fields)
        arguments = {key: value for key, value in self._arguments.items() if key not in fields}
        asked = with_output_tool(request)
        if not asked.tools:
            return model.bind(**arguments), request
        tools = [{"type": "function", "function": asdict(tool)} for tool in asked.tools.values()]
        can_force = (model.profile or {}).get("tool_choice") is not False
        choice: dict[str, Any] = (
            {"tool_choice": "any"} if can_force and self.must_call(asked) else {}
        )
        try:
            return model.bind_tools(tools, **choice).bind(**arguments), asked
        except NotImplementedError:
            if request.tools:
                raise ModelError(
                    f"Model {self.name!r} cannot call tools: it has no bind_tools."
                ) from None
        demand = f"Answer in JSON that fits this schema: {json.dumps(request.output_schema)}"
        return model.bind(**arguments), with_instruction(request, demand)

    def _reply(self, whole: AIMessage, source: str) -> Reply:
        metadata = whole.response_metadata
        note({"gen_ai.response.model": metadata.get("model_name")})
        given = next(filter(None, map(metadata.get, _REASON_KEYS)), None)
        reason = metadata.get("normalized_finish_reason")
        reason = {"other": None, "refusal": "content_filter"}.get(reason or "other", reason)
        may_omit = getattr(self._model, "require_finish_signal", None) is False
        ended = bool(given or reason or may_omit or not provider_of(self._model))
        fault = reply_fault(self.name, reason, given, ended=ended)
        return Reply(from_langchain(whole, source), _usage(whole), fault, reason)


async def _read_in_thread(stream: Any, take: Callable[[AIMessage], None]) -> None:
    """If this is cancelled, the thread hangs up at the next chunk, and holds up no exit."""
    done: Future[None] = Future()
    is_abandoned = threading.Event()

    def read() -> None:
        if not done.set_running_or_notify_cancel():
            return
        try:
            with closing(cast(Generator[AIMessage, None, None], stream)) as pieces:
                for piece in pieces:
                    if is_abandoned.is_set():
                        break
                    take(piece)
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    threading.Thread(target=copy_context().run, args=[read], daemon=True).start()
    try:
        await asyncio.wrap_future(done)
    finally:
        is_abandoned.set()


def _joined(pieces: list[AIMessage]) -> AIMessage:
    chunks = [piece for piece in pieces if isinstance(piece, AIMessageChunk)]
    return add_ai_message_chunks(*chunks) if chunks else pieces[-1]  # Or it does not stream.


def _usage(message: AIMessage) -> dict[str, int]:
    if not (usage := message.usage_metadata):
        return {}
    details = usage.get("input_token_details") or {}
    counts = {
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "cache_read_tokens": details.get("cache_read"),
        "cache_write_tokens": details.get("cache_creation"),
    }
    return {kind: amount for kind, amount in counts.items() if amount}
