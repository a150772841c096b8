"""An app's plugins and limits over one call of a workflow, and over each agent in it (H7)."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from harnest import BackendError
from harnest_adk import _state
from harnest_adk._events import StepEvent


class AnsweredInWords(BackendError):
    """A plugin's answer for an agent cannot be that agent's output, so no node may follow."""

    def __init__(self, agent: str, text: str) -> None:
        super().__init__(
            f"A plugin has answered for agent {agent!r}, whose output must fit a schema: {text}"
        )
        self.agent, self.text = agent, text


class Plugins:
    """Those of the app that makes this call.

    What a plugin or a limit raises is no task's failure, which a `Retry` or an `ERROR` edge could
    catch. It cancels the run, and the workflow then raises it.
    """

    def __init__(self, ctx: Context, stop_tasks: Callable[[], None]) -> None:
        self.manager = ctx.get_invocation_context().plugin_manager
        self._stop_tasks = stop_tasks
        self.error: Exception | None = None
        """What has stopped the run."""

    def have(self, *callbacks: str) -> bool:
        """Whether any plugin defines one of these."""
        return any(
            getattr(getattr(plugin, name), "__func__", None) is not getattr(BasePlugin, name)
            for plugin in self.manager.plugins
            for name in callbacks
        )

    @contextmanager
    def stopping_the_run(self) -> Iterator[None]:
        """Around whatever may stop the run by raising."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error
            self._stop_tasks()
            raise asyncio.CancelledError from None

    @contextmanager
    def raising_what_stopped_it(self) -> Iterator[None]:
        """Around the whole run."""
        try:
            yield
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if not self.error or (task and task.cancelling()):
                raise
        if self.error:
            raise self.error


class AgentRun:
    """One execution of an agent, within one call of the workflow.

    Attributes:
        is_tool: Whether it runs inside another agent's tool call.
        answer: What a plugin has answered in its place.
        has_given_answer: Whether that has been taken as its model's reply.
        tools: Those that plugins have left in its latest request, if they were shown one.
        key: Names the execution in every call that takes part in its run.
    """

    def __init__(self, name: str, description: str, is_tool: bool, key: str = "") -> None:
        self.name, self._description, self.is_tool, self.key = name, description, is_tool, key
        self.answer: types.Content | None = None
        self.has_given_answer = False
        self.tools: dict[str, BaseTool] | None = None
        self._shown: Any = None

    def shown(self, model: str | None = None) -> BaseAgent:
        """The `LlmAgent` that stands for it in callbacks. It is never run."""
        from google.adk.agents import LlmAgent  # It takes a second to import.

        if not self._shown:
            self._shown = LlmAgent.model_construct(name=self.name, description=self._description)
        if model:
            self._shown.model = _named_model()(model=model)
        shown: BaseAgent = self._shown
        return shown

    async def begin(self, plugins: Plugins, context: Context) -> None:
        with plugins.stopping_the_run():
            self.answer = await plugins.manager.run_before_agent_callback(
                agent=self.shown(), callback_context=context
            )

    async def end(
        self, plugins: Plugins, context: Context, error: Exception | None
    ) -> Event | None:
        """The event for what plugins add once the agent has replied, paused or failed."""
        manager, agent, content = plugins.manager, self.shown(), None
        if isinstance(error, AnsweredInWords):  # No agent has failed.
            return None
        if error:
            await manager.run_on_agent_error_callback(
                agent=agent, callback_context=context, error=error
            )
        elif not self.answer:
            with plugins.stopping_the_run():
                content = await manager.run_after_agent_callback(
                    agent=agent, callback_context=context
                )
        actions = context.actions
        if not (content or actions.state_delta or actions.artifact_delta):
            return None
        event = StepEvent(content=None if self.is_tool else content, actions=actions)
        _state.mark(event, by_plugin=True)
        return event


@cache
def _named_model() -> Any:
    from google.adk.models.base_llm import BaseLlm

    class NamedModel(BaseLlm):
        def generate_content_async(self, llm_request: Any, stream: bool = False) -> Any:
            raise TypeError(f"Only Harnest calls the model {self.model!r}. This has just its name.")

    return NamedModel
