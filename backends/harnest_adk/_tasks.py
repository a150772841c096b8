"""Running each task as its authored node, at any depth (H4), and saving it there (H5).

A task's node emits its messages, then one event with its output. That event also saves the task.
The last task of a step commits the step, and its event saves that instead.

Clients often stop reading at a whole message, which cancels the turn. So the message with which a
task ends is part of the event that saves it. If the task ends its graph too, the message moves out
to the graph's event, and at last to the one that completes the run.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.workflow import BaseNode
from pydantic import Field

from harnest import GraphContext, Message
from harnest.backend import Driver, Execution, Plan, Suspended, Task, aio, trees
from harnest_adk import _chat, _internals, _own, _state
from harnest_adk._session import HostedSession

_ENDING_CHECKS, _ENDING_SECONDS = 10, 0.002
"""How often, and how long each time, a whole message waits to see if its task ends with it. One
longer wait would run out whenever the event loop stalled."""


@dataclass(frozen=True)
class AuthoredMessage:
    text: str
    partial: bool
    author: str
    """The graph or agent that it came from."""

    def add_to(self, event: Event, ctx: Context) -> None:
        """Make this the content of `event`, which the node of `ctx` yields next."""
        ctx.event_author = self.author
        event.content = _chat.text_event(self.text).content
        _state.mark(event, has_message=True)


class Layout:
    """The nodes of one graph. Not a dataclass, which pydantic would open."""

    def __init__(self, plan: Plan, nodes: Mapping[str, "TaskNode"], last: str | None) -> None:
        self.plan = plan
        self.nodes = nodes
        self.last = last
        """The node whose output is always the graph's, if there is one."""

    def __deepcopy__(self, memo: object) -> "Layout":
        return self


class TaskNode(BaseNode):
    """An authored node. Each of its tasks, and each item of a `Map`, is one run of it."""

    rerun_on_resume: bool = True
    inner: Layout | None = Field(default=None, exclude=True, repr=False)
    """That of its nested graph."""
    graph: _internals.DrawnGraph | None = Field(default=None, repr=False)
    """The same graph, under the name by which ADK's drawing opens a nested workflow."""

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        loop, task = node_input
        driver = _TaskDriver(ctx, loop, task, self.inner)
        work = asyncio.create_task(loop.execution.run(task, driver))
        work.add_done_callback(driver.end)
        try:
            while message := await driver.messages.get():
                if isinstance(message, Event):
                    assert loop.host
                    loop.host.add_transcript(message)
                    if message.custom_metadata:
                        ctx.event_author = loop.layout.plan.name
                        yield message
                    continue
                if loop.host and not message.partial and await driver.ends_now(work):
                    break
                if not message.partial or _chat.wants_tokens(ctx):
                    ctx.event_author = message.author
                    yield _chat.text_event(message.text, partial=message.partial)
        finally:
            await aio.cancel(work)
        ctx.event_author = loop.layout.plan.name
        assert not isinstance(message, Event)
        event = await loop.finish(task, work.result(), message)
        if event and loop.host:
            loop.host.add_transcript(event)
        if event and message and message is not loop.last_message:
            message.add_to(event, ctx)
        yield event


@dataclass(eq=False)
class StepLoop:
    """Takes the steps of one graph or `Map`, under the context of the node that runs it."""

    ctx: Context
    execution: Execution
    layout: Layout
    """For a `Map`, that of the graph that it is in."""
    host: HostedSession | None
    """`None` under a `Runner`, which saves and shows the run by itself."""
    parent: "StepLoop | None" = None

    def __post_init__(self) -> None:
        self.interrupt_ids: set[str] = set()
        """Those that ADK's own nodes wait for."""
        self.last_message: AuthoredMessage | None = None
        """The one with which the execution has completed. The event that says so shows it."""
        self._is_map = bool(self.execution.task and self.execution.task.kind == "map")
        self._is_saved = not self.parent
        self._next: Sequence[Task] = ()
        self._unfinished = 0
        self._published: dict[str, trees.Tree] = {}

    async def run(self, tasks: Sequence[Task]) -> None:
        """Run `tasks`, which `advance` has given, and the steps after them."""
        self._next = tasks
        while tasks := self._next:
            self._next, self._unfinished, waiting = (), len(tasks), iter(tasks)
            # A task keeps its slot until it is saved, so saves never fall behind the work.
            width = min(len(tasks), self.execution.limit or len(tasks))
            if width == 1:
                await self._run_each(waiting)
                continue
            workers = [asyncio.create_task(self._run_each(waiting)) for _ in range(width)]
            try:
                await asyncio.gather(*workers)
            except BaseException:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)
                raise

    async def _run_each(self, tasks: Iterator[Task]) -> None:
        for task in tasks:
            node = self.layout.nodes[task.node]
            child = await _internals.run_afresh(self.ctx, node, (self, task), self._run_id(task))
            if child.error:
                raise _internals.without_an_event(child, child.error)
            if _internals.is_aborted(child):
                raise asyncio.CancelledError

    def _run_id(self, task: Task) -> str:
        """An item's index, or a node's step. The same on a resume, as own nodes need."""
        step, index = task.id[-2:]
        if self._is_map:
            return str(index)
        if task.kind == "own" and (earlier := _own.earlier_run_id(self.ctx, task)):
            return earlier
        return f"{step}-{index}" if index else str(step)

    async def finish(
        self, task: Task, output: trees.Tree, message: AuthoredMessage | None
    ) -> Event | None:
        """Commit the step if this was its last task, and make the task's event."""
        execution, host = self.execution, self.host
        status = execution.status_of(task)
        has_outcome = status in ("completed", "paused")
        patch = host.session.patch(task) if host and host.is_resumable and has_outcome else None
        self._unfinished -= 1
        is_last = not self._unfinished
        may_end = bool(message) and is_last and not self._is_map
        if host and has_outcome and not may_end:
            host.session.keep(task)
        if is_last:
            self._next = await execution.advance()
        if not host or status == "running":  # It was skipped, or something inside it waits.
            return None

        event = Event(output=self._shown(task, output))
        _state.mark(event, task=task.path, status=status)
        if not has_outcome:
            return event
        if may_end and execution.status == "completed":
            self.last_message = message  # Saved only with it, or a crash could lose the message.
            return event
        if may_end and self.parent:
            host.session.keep(execution)
        if self.parent and host.is_resumable:
            self._is_saved &= self._is_map or not is_last
            outermost = self._take_unsaved()
            host.add_patch(event, host.session.patch(outermost) if outermost else patch)
        elif self._next and not self.parent:
            host.commit(event)
        elif patch:  # If the run has stopped, the workflow's own last event commits.
            host.add_patch(event, patch)
        elif self.parent and is_last and not self._is_map:
            host.add_record(event, if_changed=True)  # For what a conversation has committed (M3).
        return event

    def _shown(self, task: Task, output: trees.Tree) -> Any:
        """A task's output as JSON, unless it is its graph's, which an outer event reports (H4)."""
        execution = self.execution
        is_result = execution.status == "completed" and execution.output is output
        if not self._is_map and (is_result or task.node == self.layout.last):
            return None
        return _state.to_json(trees.encode(trees.dump(output)))

    def _take_unsaved(self) -> Execution | None:
        """The outermost execution around here that has begun or committed since its last patch."""
        outer = self.parent._take_unsaved() if self.parent else None
        is_saved, self._is_saved = self._is_saved, True
        return outer or (None if is_saved else self.execution)

    def published(self) -> Mapping[str, trees.Tree]:
        """The state that ADK's own nodes find in the session."""
        if self.host:
            return self.host.published
        if self.parent:
            return self.parent.published()
        # A `Runner`'s session is a scratch one, so it is only filled when someone will look.
        known, private = self._published, self.layout.plan.private
        state = {key: tree for key, tree in self.execution.state.items() if key not in private}
        changes = {key: tree for key, tree in state.items() if known.get(key, known) is not tree}
        self.ctx.session.state.update(_state.write_state(changes))
        self._published = state
        return state

    def attempts(self) -> list[int]:
        """The attempt of each task around this execution, from the outermost."""
        task = self.execution.task
        return [*self.parent.attempts(), task.attempt] if self.parent and task else []


class _TaskDriver(Driver):
    """Runs what is inside one task under that task's node."""

    def __init__(self, ctx: Context, loop: StepLoop, task: Task, inner: Layout | None) -> None:
        self._ctx, self._loop, self._task, self._inner = ctx, loop, task, inner
        self.messages: asyncio.Queue[AuthoredMessage | Event | None] = asyncio.Queue()
        """Those that are still to be shown, and `None` once the task has ended. An event is there
        to carry what the transcript has gained."""
        self._has_ended = False

    def emit(self, message: Message) -> None:
        author = self._loop.layout.plan.name
        self.messages.put_nowait(AuthoredMessage(message.text, message.partial, author))

    async def ends_now(self, work: "asyncio.Task[trees.Tree]") -> bool:
        """Whether the task completes in a moment, and emits nothing more."""
        for _ in range(_ENDING_CHECKS):
            if self.messages.empty():
                await asyncio.wait([work], timeout=_ENDING_SECONDS)
        is_silent = self._has_ended and self.messages.qsize() == 1
        return is_silent and self._loop.execution.status_of(self._task) == "completed"

    def end(self, work: object) -> None:
        self._has_ended = True
        self.messages.put_nowait(None)

    async def drive(self, execution: Execution) -> None:
        assert execution.task
        outer, is_map = self._loop, execution.task.kind == "map"
        layout = outer.layout if is_map else self._inner
        assert layout
        if is_map and not outer.host and not layout.plan.nodes[execution.task.node].own:
            return await super().drive(execution)  # Nobody would see the items' nodes.
        _internals.trace_children_in_their_tasks(self._ctx)
        if outer.host and not is_map:
            # An agent's input. Without it, the next turn's model would not see a message whose
            # reply was cancelled (M2).
            outer.host.session.keep(execution)
            self.messages.put_nowait(Event())
        loop = StepLoop(self._ctx, execution, layout, outer.host, outer)
        try:
            return await loop.run(await execution.advance())
        finally:
            if loop.last_message:
                self.messages.put_nowait(loop.last_message)

    async def run_own(self, node: object, value: Any, context: GraphContext) -> Any:
        assert isinstance(node, BaseNode)
        loop, ctx = self._loop, self._ctx
        _internals.trace_children_in_their_tasks(ctx)
        published, state = loop.published(), loop.execution.state
        # Private keys and nested graphs' writes are not in the session.
        if local := {k: tree for k, tree in state.items() if published.get(k, state) is not tree}:
            ctx = _internals.with_state(ctx, _state.write_state(local))
        run_id = _own.run_id(self._task, [context.attempt, *loop.attempts()])
        child = await _own.run(ctx, node, value, run_id)
        if child.error:
            raise child.error
        if child.interrupt_ids:
            loop.interrupt_ids |= child.interrupt_ids
            raise Suspended
        return _own.result_of(child)
