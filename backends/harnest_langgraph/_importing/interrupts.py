"""`interrupt()` as a pause after which the task runs again (P4).

Until then the task's output is what it needs for that: its input, the answers that it has taken,
and the checkpoints of the graphs that it has called.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from harnest import GraphContext
from harnest_langgraph._importing.chat.approvals import pause_for, resume_value
from harnest_langgraph._importing.inner import TaskSaver
from harnest_langgraph._importing.internals import checkpoint_keys, is_own_interrupt
from harnest_langgraph._messages import plain

PAUSED = "(paused)"


class Interrupts:
    """Those of one task, which has been given `value`."""

    def __init__(self, value: Any, context: GraphContext) -> None:
        self._paused = paused = value.get(PAUSED) if type(value) is dict else None
        self.input = paused["input"] if paused else value
        self.answers: list[Any] = [*paused["answers"]] if paused else []
        """To the node's own calls of `interrupt`."""
        self._saver = TaskSaver(paused and paused["checkpoints"])
        self._by_id: dict[str, Any] | None = {} if paused else None
        self._context = context
        answer = paused and resume_value(paused["prompt"], context.answers[-1])
        if paused and paused["id"] is None:
            self.answers.append(answer)
        elif paused:
            self._by_id = {paused["id"]: answer}

    def config_keys(self) -> dict[str, Any]:
        return checkpoint_keys(self._saver, self._by_id)

    def pause(self, stop: GraphInterrupt, node: str, config: RunnableConfig) -> list[Any]:
        """A graph that the node has called may ask several things. The others come again."""
        if asked := next(iter(stop.args[0]), None):
            is_own = is_own_interrupt(asked, config, len(self.answers))
            prompt, id = plain(asked.value), None if is_own else asked.id
        else:
            prompt, id = {"breakpoint": node}, ""
        kept = {"input": self.input, "answers": self.answers, "prompt": prompt, "id": id}
        return [
            {PAUSED: kept | {"checkpoints": self._saver.kept()}},
            pause_for(prompt, self._context),
        ]

    def ask_again(self) -> list[Any] | None:
        """As before the last answer, if there has been one."""
        paused = self._paused
        return paused and [{PAUSED: paused}, pause_for(paused["prompt"], self._context)]
