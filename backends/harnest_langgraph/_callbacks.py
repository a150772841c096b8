"""An agent's model calls and tool calls, as runs that LangChain's callback handlers see (H7)."""

import asyncio
import json
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import asdict, replace
from typing import Any, TypeAlias, TypeVar

from langchain_core.callbacks import (
    AsyncCallbackManager,
    AsyncCallbackManagerForLLMRun,
    AsyncCallbackManagerForToolRun,
)
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    var_child_runnable_config,
)
from langchain_core.tracers import LangChainTracer
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphInterrupt

from harnest import ChatMessage, Message, ToolCall
from harnest.backend import Task, calls, trees
from harnest_langgraph._internals import channels_of, without_ambient_handlers
from harnest_langgraph._messages import last_chunks, name_of, to_langchain
from harnest_langgraph._streams import Stream

T = TypeVar("T")

ToolRuns: TypeAlias = dict[tuple[int, ...], AsyncCallbackManagerForToolRun]
"""Those that are open, by the place of their call. That of a graph outlasts its first task."""


class Callbacks(calls.CallHooks):
    """For one task, whose node was given `config`. Call `finish` once the task has ended."""

    def __init__(
        self,
        task: Task,
        config: RunnableConfig,
        stream: Stream,
        tool_runs: ToolRuns,
        resumed_chat: Sequence[BaseMessage],
    ) -> None:
        self._task, self._config, self._tool_runs = task, config, tool_runs
        self.resumed_chat = resumed_chat
        self._model: AsyncCallbackManagerForLLMRun | None = None
        self._stream, self._model_name = stream, ""
        self._reply: ChatMessage | None = None
        self._sending: asyncio.Future[None] | None = None
        self._muted = ExitStack()
        self._is_guarded = self._has_result = False
        self.agent: str | None = None
        """Whose model the task has called, if it has."""
        self.refusal: Exception | None = None
        """What a handler with `raise_error` has raised. It ends the call, as it would LangChain's
        own agent's."""

    @property
    def config(self) -> RunnableConfig:
        """An imported node has the caller's keys, and reports its calls to their handlers."""
        return self._config

    def write(self, data: Any) -> None:
        self._stream.write(data)

    def chat(self) -> dict[str | None, BaseMessage]:
        """The thread's messages by id, for a task of the top graph."""
        return {each.id: each for each in channels_of(self._config)["messages"].get()}

    def on_chat(self, messages: Sequence[ChatMessage]) -> None:
        self._stream.expect(each.id for each in messages)

    async def before_model(self, request: calls.ModelRequest, model: str) -> calls.ModelRequest:
        await self._end_model(TimeoutError())  # An attempt that timed out was only cancelled.
        self.agent, self._model_name = request.agent, model
        self._stream.finish(request.results)  # A failure becomes a result only in this task.
        if not (manager := self._manager(request.agent)).handlers:
            return request
        manager.add_tags([TAG_NOSTREAM], inherit=False)  # `Stream` does that, from any depth.
        manager.add_metadata({"ls_model_name": model, "ls_model_type": "chat"}, inherit=False)
        system = [SystemMessage(request.instruction)] if request.instruction else []
        tools = [{"type": "function", "function": asdict(each)} for each in request.tools.values()]
        starting = manager.on_chat_model_start(
            {"name": model, "id": ["harnest", model]},
            [[*system, *map(to_langchain, request.messages)]],
            invocation_params={"model": model, "tools": tools},
            name=model,
            batch_size=1,
        )
        [self._model] = await self._guarded(starting)
        # A model that is LangChain's own would report the call to these a second time.
        self._muted.enter_context(without_ambient_handlers())
        return request

    def stream(self, token: Message) -> None:
        """Only what users are shown comes here, as clients show every token of `astream_events`."""
        if self._model:
            chunk = AIMessageChunk(content=token.text, id=token.id, name=name_of(self.agent or ""))
            self._sending = asyncio.ensure_future(self._send(self._model, chunk))

    async def on_token(self, text: str) -> str:
        await self._sent()
        return text

    async def after_model(self, reply: ChatMessage) -> ChatMessage:
        """The run ends with the task, when the reply has the id under which it is stored."""
        self._muted.close()
        await self._sent()
        self._reply = reply
        return reply

    async def on_model_error(self, error: Exception) -> None:
        self._muted.close()
        await self._end_model(error)

    async def before_tool(self, use: calls.ToolUse) -> ToolCall | calls.Answer:
        self._is_guarded = True
        return use.call

    async def on_tool_start(self, use: calls.ToolUse) -> None:
        manager = self._manager(use.agent)
        if not manager.handlers:
            return
        # A LangChain tool adds the ambient tracer to its handlers, so its own run serves that one.
        is_own = use.own is not None
        theirs = [each for each in manager.handlers if is_own and isinstance(each, LangChainTracer)]
        manager.handlers = [each for each in manager.handlers if each not in theirs]
        run = await self._start_tool(manager, use)
        inner: RunnableConfig = {**self._config, "callbacks": run.get_child()}
        if is_own:  # Its run takes this one's id, and only what it calls is reported.
            (silent := manager.copy()).handlers = [*theirs]
            inner |= {"callbacks": silent, "run_id": run.run_id}
        var_child_runnable_config.set(inner)

    async def after_tool(self, use: calls.ToolUse, result: Any) -> Any:
        """The run ends with what the model is sent, which the agent's own hooks may yet change."""
        self._has_result = True
        if not self._is_guarded and self._task.kind != "tool":  # A graph, after a pause in it.
            await self._reopen(use)
        return result

    async def on_tool_wait(self, use: calls.ToolUse) -> None:
        await self._end_tool(GraphInterrupt())

    async def on_tool_error(self, use: calls.ToolUse, error: Exception) -> None:
        if use.spec and not self.refusal:
            await self._reopen(use)
        await self._end_tool(error)

    async def finish(self, chat: Sequence[ChatMessage], output: trees.Tree, is_done: bool) -> None:
        replies = (each for each in chat if each.role == "assistant")
        await self._end_model(asyncio.CancelledError(), next(replies, None))
        if not is_done:
            await self._end_tool(asyncio.CancelledError())
        elif self._has_result and (run := self._tool_runs.pop(self._task.id[:-2], None)):
            results = (to_langchain(each) for each in chat if each.role == "tool")
            await self._guarded(run.on_tool_end(next(results, None) or trees.redact(output)))

    def _manager(self, agent: str) -> AsyncCallbackManager:
        if self.refusal:
            raise self.refusal
        manager = get_async_callback_manager_for_config(self._config)
        manager.add_metadata({"lc_agent_name": agent} if agent else {})
        return manager

    async def _send(self, run: AsyncCallbackManagerForLLMRun, chunk: AIMessageChunk) -> None:
        await run.on_llm_new_token(str(chunk.text), chunk=ChatGenerationChunk(message=chunk))

    async def _sent(self) -> None:
        sending, self._sending = self._sending, None
        if sending:
            await self._guarded(sending)

    async def _end_model(self, error: BaseException, stored: ChatMessage | None = None) -> None:
        """With the model's reply if it gave one, and else with `error`."""
        run, reply, self._model, self._reply = self._model, self._reply, None, None
        if not run:
            return
        copy_context().run(self._muted.close)  # If it is open, its context has been cancelled.
        await self._sent()
        if not reply:
            await self._guarded(run.on_llm_error(error))
            return
        id = stored.id if stored else f"lc_run--{run.run_id}"
        message = to_langchain(replace(reply, role="assistant", author=self.agent or "", id=id))
        shown = to_langchain(stored or replace(reply, calls=(), id=id))
        assert isinstance(shown, AIMessage)
        for chunk in last_chunks(shown):
            await self._guarded(self._send(run, chunk))
        message.response_metadata["model_name"] = self._model_name
        result = LLMResult(generations=[[ChatGeneration(message=message)]])
        await self._guarded(run.on_llm_end(result))

    async def _start_tool(
        self, manager: AsyncCallbackManager, use: calls.ToolUse
    ) -> AsyncCallbackManagerForToolRun:
        call = use.call
        starting = manager.on_tool_start(
            {"name": call.name, "description": use.spec.description if use.spec else ""},
            call.unparsed or json.dumps(call.arguments, ensure_ascii=False, default=str),
            name=call.name,
            inputs=dict(call.arguments),
            tool_call_id=call.id or None,
        )
        run = self._tool_runs[self._task.id[:-2]] = await self._guarded(starting)
        return run

    async def _reopen(self, use: calls.ToolUse) -> None:
        if self._task.id[:-2] not in self._tool_runs:
            await self._start_tool(self._manager(use.agent), use)

    async def _end_tool(self, error: BaseException) -> None:
        if run := self._tool_runs.pop(self._task.id[:-2], None):
            await self._guarded(run.on_tool_error(error))

    async def _guarded(self, event: Awaitable[T]) -> T:
        try:
            return await event
        except Exception as error:
            self.refusal = self.refusal or error
            raise
