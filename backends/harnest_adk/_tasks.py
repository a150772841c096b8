"""Running each task as its authored node, at any depth (H4), and saving it there (H5).

A task's node emits its messages, then one event with its output. That event also saves the task.
The last task of a step commits the step, and its event saves that instead. In an agent, that event
is the model's reply or the tool's result, and a task with nothing to show or save has none.

Clients often stop reading at a whole message, which cancels the turn. So the message with which a
task ends is part of the event that saves it. If the task ends its graph too, the message moves out
to the graph's event, and at last to the one that completes the run.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.adk.agents.context import Context
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.events import Event
from google.adk.workflow import BaseNode
from pydantic import Field

from harnest import GraphContext
from harnest.backend import Execution, Plan, Suspended, Task, aio, trees
from harnest.interop.adk import text_of
from harnest_adk import _events, _internals, _own, _own_chat, _state
from harnest_adk._calls import PluginHooks
from harnest_adk._events import StepEvent
from harnest_adk._leaving import is_last
from harnest_adk._node_calls import NodeHooks
from harnest_adk._plugins import AgentRun, AnsweredInWords
from harnest_adk._replies import EndedAgent, Reply
from harnest_adk._session import HostedSession
from harnest_adk._showing import ShowingDriver


class Layout:
    """The nodes of one graph. Not a dataclass, which pydantic would open."""

    def __init__(self, plan: Plan, nodes: Mapping[str, "TaskNode"], last: str | None) -> None:
        self.plan = plan
        self.nodes = nodes
        self.last = last
        """The node whose output is always the graph's, if there is one."""

    @property
    def has_agent(self) -> bool:
        """Whether it is an agent or has one at any depth. ADK's own nodes may be agents."""
        if self.plan.agent or any(node.own for node in self.plan.nodes.values()):
            return True
        return any(node.inner and node.inner.has_agent for node in self.nodes.values())

    @property
    def is_program(self) -> bool:
        """Whether it is an imported LangGraph graph. With its subgraphs, it is one agent."""
        return "__start__" in self.nodes and self.is_imported("__start__")

    def is_imported(self, node: str | None) -> bool:
        origin = self.plan.nodes[node].origin if node else None
        return bool(origin and origin.front_end == "imported")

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
        driver, host = _TaskDriver(ctx, loop, task, self.inner), loop.host
        work = asyncio.create_task(loop.execution.run(task, driver))
        work.add_done_callback(driver.end)
        try:
            while item := await driver.queue.get():
                if isinstance(item, Event):
                    if host and not item.partial:
                        host.add_transcript(item)
                    ctx.event_author = loop.layout.plan.name if item.partial else loop.author
                    if item.partial or item.content or item.usage_metadata or item.custom_metadata:
                        yield item
                elif host and await driver.ends_now(work):
                    break
                else:
                    await item.send_held(ctx)
                    yield item.add_to(StepEvent(), ctx)
        finally:
            await driver.post_withdrawals()
            await aio.cancel(work)
        ctx.event_author = loop.author
        assert not isinstance(item, Event)
        output = work.result()
        results, reply = driver.calls_made(item, output)
        for result in results:
            yield result
        event = await loop.finish(task, output, reply)
        if not host:
            return
        await host.send_opening(ctx)
        if event and reply and reply is loop.last_message:
            loop.ended += driver.ended
            if not reply.hold(event, ctx):
                await reply.send_held(ctx)
                host.add_transcript(event)
                yield event
            return
        if event and not reply and loop.is_shown_as_calls(task) and not driver.stores(event):
            event = None
        if event and reply:
            await reply.send_held(ctx)
            reply.add_to(event, ctx)
            if host.repeats and reply.is_from_model and event.output == text_of(event.content):
                event.node_info.message_as_output = True  # ADK then stores only the text.
        if event:
            host.add_transcript(event)
            yield event
        for agent in driver.ended:
            await agent.tell_plugins(ctx, host)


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
        self.last_message: Reply | None = None
        """The one with which the execution has completed. The event that says so shows it."""
        self.ended: list[EndedAgent] = []
        """The agents whose end plugins are told of once that event is stored."""
        self._is_map = bool(self.execution.task and self.execution.task.kind == "map")
        plan, outer = self.layout.plan, self.parent.agent if self.parent else None
        self._is_agent = bool(plan.agent and self.host and not self._is_map)
        self.agent: AgentRun | None = outer
        """The innermost agent that this is, or is part of."""
        if plan.agent and self._is_agent:
            place = self.execution.task.id if self.execution.task else ()
            key = f"{self.execution.run_id}:{'.'.join(map(str, place))}"
            self.agent = AgentRun(plan.agent.name, plan.description, bool(outer), key)
        self.author: str = self.agent.name if self.agent else plan.name
        self.private: frozenset[str] = plan.private.union(
            self.parent.private if self.parent else ()
        )
        """The state keys that never reach the session from here."""
        self._unsaved: list[Any] = []
        """The patch of how it began, until an event has that."""
        self._next: Sequence[Task] = ()
        self._unfinished = 0
        self._published: dict[str, trees.Tree] = {}

    async def run(self, tasks: Sequence[Task]) -> None:
        """Run `tasks`, which `advance` has given, and the steps after them."""
        self._next, host, agent = tasks, self.host, self.agent if self._is_agent else None
        if host and host.is_resumable and self.parent:
            # Later on, it would also hold tasks whose messages have yet to be stored.
            self._unsaved = [host.session.patch(self.execution)]
        is_inner = self.agent or self._is_map or (self.parent and self.parent.layout.is_program)
        if is_program := self.layout.is_program and not is_inner:
            agent = AgentRun(self.author, self.layout.plan.description, is_tool=False)
        # A nested graph does nothing by itself, so the opening may wait for an agent's input.
        if host and [task.kind for task in tasks] != ["graph"]:
            await host.send_opening(self.ctx)
        if not (host and agent and host.plugins.manager.plugins):
            await self._take_steps()
            return
        context = self.callback_context(self.ctx, agent)
        await agent.begin(host.plugins, context)
        host.take_writes(context)
        if context.actions.state_delta or context.actions.artifact_delta:
            event = StepEvent(actions=context.actions)
            await _internals.send(self.ctx, event, agent.name, self.ctx.node_path)
            self._next = [self.execution.task_at(task.index) for task in tasks]  # To see them.
        if is_program and agent.answer:  # Its nodes would act before any model could give that.
            with host.plugins.stopping_the_run():
                raise AnsweredInWords(agent.name, text_of(agent.answer))
        new_context = partial(self.callback_context, self.ctx, agent)
        try:
            await self._take_steps()
        except asyncio.CancelledError:
            if error := host.plugins.error:
                await agent.end(host.plugins, new_context(), error)
            raise
        self.ended.append(EndedAgent(agent, new_context, self.execution.error))

    async def _take_steps(self) -> None:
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

    async def finish(self, task: Task, output: trees.Tree, reply: Reply | None) -> Event | None:
        """Commit the step if this was its last task, and make the task's event."""
        execution, host = self.execution, self.host
        status = execution.status_of(task)
        has_outcome = status in ("completed", "paused")
        patch = host.session.patch(task) if host and host.is_resumable and has_outcome else None
        self._unfinished -= 1
        is_last = not self._unfinished
        may_end = bool(reply and reply.is_message) and is_last and not self._is_map
        if host and has_outcome and not may_end:
            host.session.keep(task)
        if is_last:
            self._next = await execution.advance()
        if not host or status == "running":  # It was skipped, or something inside it waits.
            return None

        # An imported node's output only says where to go next. Clients would show it as the reply.
        is_hidden = (reply and reply.is_imported) or (
            host.repeats and self.agent and self.agent.is_tool
        )
        event = StepEvent(output=None if is_hidden else self._shown(task, output))
        _state.mark(event, task=task.path, status=status)
        if not has_outcome:
            return event
        if may_end and execution.status == "completed":
            self.last_message = reply  # Saved only with it, or a crash could lose the message.
            return event
        if may_end and self.parent:
            host.session.keep(execution)
        if self.parent and host.is_resumable:
            if is_last and not self._is_map:
                patch, self._unsaved = host.session.patch(execution), []
            host.add_patches(event, [*self._take_unsaved(), patch])
        elif self._next and not self.parent:
            host.commit(event)
        elif patch:  # If the run has stopped, the workflow's own last event commits.
            host.add_patches(event, [patch])
        elif self.parent and is_last and not self._is_map:
            host.add_record(event, if_changed=True)  # For what a conversation has committed (M3).
        return event

    def _shown(self, task: Task, output: trees.Tree) -> Any:
        """A task's output as JSON, unless it is its graph's, which an outer event reports (H4)."""
        execution = self.execution
        is_result = execution.status == "completed" and execution.output is output
        is_the_graphs = not self._is_map and (is_result or task.node == self.layout.last)
        if is_the_graphs or self.is_shown_as_calls(task):
            return None
        return _events.shown(output)

    def is_shown_as_calls(self, task: Task) -> bool:
        """Whether it is a part of an agent whose calls and results the chat shows."""
        origin = self.layout.plan.nodes[task.node].origin
        return bool(
            self.agent and not self.agent.is_tool and origin and origin.front_end == "agent"
        )

    def _take_unsaved(self) -> list[Any]:
        """How the executions around here began, from the outermost that no event has yet."""
        own, self._unsaved = self._unsaved, []
        return [*self.parent._take_unsaved(), *own] if self.parent else own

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

    def with_state(self, ctx: Context) -> Context:
        """`ctx`, with the private keys and nested graphs' writes, which are not in the session."""
        published, state = self.published(), self.execution.state
        local = {key: tree for key, tree in state.items() if published.get(key, state) is not tree}
        return _internals.with_state(ctx, _state.write_state(local)) if local else ctx

    def callback_context(
        self,
        ctx: Context,
        agent: AgentRun,
        function_call_id: str | None = None,
    ) -> Context:
        ctx = self.with_state(ctx)
        return _internals.callback_context(ctx, agent.shown(), function_call_id)

    def attempts(self) -> list[int]:
        """The attempt of each task around this execution, from the outermost."""
        task = self.execution.task
        return [*self.parent.attempts(), task.attempt] if self.parent and task else []


class _TaskDriver(ShowingDriver):
    """Runs what is inside one task under that task's node."""

    def __init__(self, ctx: Context, loop: StepLoop, task: Task, inner: Layout | None) -> None:
        super().__init__(ctx, loop.execution, task, loop.agent)
        self._loop, self._inner = loop, inner
        self.ended: list[EndedAgent] = []
        if loop.host:
            self.host = ctx
        if loop.host and task.kind in ("model", "tool", "function"):
            agent = loop.agent or AgentRun(loop.author, "", is_tool=False)
            new_context = partial(loop.callback_context, ctx, agent)
            is_imported = task.kind == "function" and loop.layout.is_imported(task.node)
            kind = NodeHooks if is_imported else PluginHooks
            self.calls = kind(ctx, loop.host, agent, new_context, self.queue.put_nowait)

    def execute(self, attempt: Any) -> Awaitable[Any]:
        running = super().execute(attempt)
        return self._checked(running) if self._loop.host else running

    async def _checked(self, running: Awaitable[Any]) -> Any:
        outcome = await running
        # The commit checks too, for what a reducer makes. Here it is a failure like any other (V2).
        for key, written in (outcome.writes or {}).items():
            if key not in self._loop.private:
                _state.check_shared({key: written}, self._task.path)
        if self._loop.host and (redactions := self._loop.host.redactions):
            redactions.note(self._task, outcome, self._loop.private)
        return outcome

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
            if not outer.host.opening:
                self.queue.put_nowait(StepEvent())
        loop = StepLoop(self._ctx, execution, layout, outer.host, outer)
        try:
            return await loop.run(await execution.advance())
        finally:
            self.ended += loop.ended
            if loop.last_message:
                self.queue.put_nowait(loop.last_message)

    async def run_own(self, node: object, value: Any, context: GraphContext) -> Any:
        assert isinstance(node, BaseNode)
        loop, ctx = self._loop, self._ctx
        _internals.trace_children_in_their_tasks(ctx)
        if not loop.host:
            _own_chat.fill_scratch_session(ctx, context.transcript)
        ctx = loop.with_state(ctx)
        run_id = _own.run_id(self._task, [context.attempt, *loop.attempts()])
        ctx.event_author = loop.author
        may_be_left = bool(loop.host) and is_last(loop.execution.plan, self._task.node)
        child = await _own.run(ctx, self._task, node, value, context, run_id, may_be_left)
        if loop.host and isinstance(child.error, LlmCallsLimitExceededError):
            with loop.host.plugins.stopping_the_run():
                raise child.error
        if child.error:
            raise child.error
        if child.interrupt_ids:
            loop.interrupt_ids |= child.interrupt_ids
            raise Suspended
        return _own.result_of(child)
