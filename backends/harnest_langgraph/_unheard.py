"""A short cut through LangGraph's wrapping of a node, for calls that have no callbacks.

LangGraph runs a node and the writer of its reply as a sequence, which prepares callbacks for each
even when there are none. That is about a quarter of a task's cost, and pays for Harnest's own.
"""

from collections.abc import AsyncIterator, Iterator
from contextvars import copy_context
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config


class Unheard(Runnable[Any, Any]):
    def __init__(self, sequence: Runnable[Any, Any], steps: list[Runnable[Any, Any]]) -> None:
        self._sequence = sequence
        self._node, *self._writers = steps

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if _is_heard(config):
            return await self._sequence.ainvoke(input, config, **options)
        token = var_child_runnable_config.set(config := config.copy())
        try:
            return self._write(await self._node.ainvoke(input, config), config)
        finally:
            var_child_runnable_config.reset(token)

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if _is_heard(config):
            return self._sequence.invoke(input, config, **options)
        context = copy_context()
        context.run(var_child_runnable_config.set, config := config.copy())
        return self._write(context.run(self._node.invoke, input, config), config)

    def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        return self._sequence.astream(input, config, **options)

    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        return self._sequence.stream(input, config, **options)

    def _write(self, reply: Any, config: RunnableConfig) -> Any:
        for writer in self._writers:
            reply = writer.invoke(reply, config)
        return reply


def _is_heard(config: RunnableConfig) -> bool:
    callbacks = config.get("callbacks")
    return bool(getattr(callbacks, "handlers", callbacks))
