"""One execution of a graph, as a backend drives it."""

import asyncio
import json
import weakref
from collections.abc import Awaitable, Sequence
from contextvars import copy_context
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

from harnest._core import formats
from harnest._core.appended import State, tree_of
from harnest._core.ledger import Commit, Outcome, Refusal
from harnest._core.plan import Action, Each, Plan
from harnest._core.progress import Address, Committed, Entered, Frame
from harnest._core.schemas import conform
from harnest._core.step import begin, commit, too_many_steps
from harnest._model.context import GraphContext
from harnest._runtime.attempts import Attempt
from harnest._runtime.batch import Batch
from harnest._runtime.host import Host
from harnest._runtime.items import Items, ledger_of_items
from harnest._runtime.stride import Stride
from harnest._runtime.turns import Turns
from harnest._runtime.views import StepView
from harnest._storage.soundness import read_saved_tasks
from harnest._support.cancelling import all_of, guarded
from harnest._support.clocks import Wait, current_clock
from harnest._values import Tree, decode
from harnest.errors import BackendError, HarnestError
from harnest.events import StepStarted

if TYPE_CHECKING:
    from harnest._runtime.run import Run

_STEPS_BETWEEN_BREATHS = 64
"""Nodes that never wait would otherwise keep the event loop, and any cancellation, out."""


class Scope(Batch):
    """A graph being run. A backend's whole duty is this loop, spread over its framework's nodes:

        while nodes := await scope.advance():
            ...  # for each of them, concurrently: await scope.run_node(node, host)

    Neither call raises when a task fails. `status` and `error` say how the graph ended.
    """

    def __init__(
        self,
        run: "Run",
        plan: Plan,
        frame: Frame,
        address: Address = (),
        path: str = "",
        inherited: State | None = None,
        opener: Attempt | None = None,
    ) -> None:
        super().__init__(run, frame, address, path, plan.max_concurrency)
        self.plan = plan
        self.status: Literal["running", "paused", "completed", "failed"] = "running"
        self.error: HarnestError | None = None
        self.output: Tree = None
        """The tree of the graph's output, once it has completed."""
        self.changes: State | None = None
        """The state that the latest `advance` wrote, private keys included."""
        self.prefix = f"{path}/" if path else ""
        self._state = {k: v for k, v in (inherited or {}).items() if k not in plan.private}
        self._state.update(frame.state)
        self._opener = opener
        self._outer: GraphContext | None = None
        self._view: weakref.ref[StepView] | None = None
        self._unstarted = self._list_unstarted()
        self._awaited = {*self._unstarted} if len(self._unstarted) > 1 else None
        """The nodes that have yet to `check_in`, in a step that has several."""
        self._is_open = False
        self._nodes_running = 0
        self._turns: Turns | None = None

    @property
    def pending(self) -> Sequence[str]:
        """The nodes with tasks in this step that have not been run."""
        return list(self._unstarted)

    @property
    def local_state(self) -> dict[str, Tree]:
        """What this graph has committed that `Run.state` does not show, as trees."""
        state, private = self.frame.state, self.plan.private
        return {key: tree_of(state[key]) for key in state if self.path or key in private}

    async def advance(self) -> Sequence[str]:
        """Commit the step if its tasks have run, and name the nodes to run next, in task order."""
        if self.stopped:
            raise asyncio.CancelledError
        if self._nodes_running:
            raise BackendError("The backend called advance() before the step's nodes had finished.")
        self.changes = None
        if self.status != "running":
            return ()
        run, frame = self.run, self.frame

        if not self._unstarted and frame.ledger.tasks:
            verdict = commit(self.plan, frame.ledger, self._outcomes, self._state, self.prefix)
            if type(verdict) is Commit:
                self._apply(verdict)
            elif isinstance(verdict, Refusal):
                self._fail(self._refuse(verdict))
            else:
                self.status = "paused"
        if self.status == "running" and not self._is_open:
            self._open()
        if run.journal and not run.journal.save_at_once(not self.address):
            await run.journal.save()
        if self.status != "running":
            if run.observer and not self.address:
                run.observer.stopped()
            return ()
        run.steps_begun += 1
        if run.listener:
            with Wait(self.clock):
                await run.listener.caught_up()
        elif not run.steps_begun % _STEPS_BETWEEN_BREATHS:
            await asyncio.sleep(0)

        nodes = [*self._unstarted]
        self._awaited, self._turns = ({*nodes}, Turns(nodes)) if len(nodes) > 1 else (None, None)
        return nodes

    def run_step(self, host: Host) -> Awaitable[None]:
        """Run all of this step's tasks."""
        groups, self._unstarted = self._unstarted, {}
        if len(self._outcomes) == 1 and groups:
            return self._run_task(0, host)
        return self._run_tasks(chain.from_iterable(groups.values()), host)

    def run_steps(self, host: Host) -> Awaitable[None]:
        """As `run_step`, but go on to take any further steps that need no more than a `Stride`."""
        run, ledger = self.run, self.frame.ledger
        is_watched = run.listener or run.observe_task or current_clock() is not self.clock
        if len(ledger.tasks) == 1 and not (ledger.held or is_watched):
            node = self.plan.nodes[ledger.tasks[0][0]]
            # A thread may have the run to itself only if nothing else in the run is under way.
            if node.plain_async or (node.plain_blocking and not self.address):
                if self.stopped:
                    raise asyncio.CancelledError
                self._unstarted, stride = {}, Stride(self, host, node)
                return stride.await_each() if node.plain_async else stride.call_each()
        return self.run_step(host)

    async def run_node(self, node: str, host: Host) -> None:
        """Run this step's tasks of one node.

        Call it for all the nodes that `advance` named, in any order but without waiting for one
        before calling the next: they start in task order, within the graph's `max_concurrency`.
        """
        indexes = self._unstarted.pop(node, ())
        self._nodes_running += 1
        try:
            if len(self._outcomes) == 1 and indexes:
                await guarded(self._run_task(0, host), self.stop)
            else:
                await self._run_in_turn(node, indexes, host)
        finally:
            self._nodes_running -= 1

    async def _run_in_turn(self, node: str, indexes: Sequence[int], host: Host) -> None:
        running: list[asyncio.Task[None]] = []
        started, context = asyncio.get_running_loop().create_future(), copy_context()

        def start() -> None:
            if not started.cancelled():
                for index in indexes:
                    task = self._run_when_free(index, host)
                    running.append(asyncio.create_task(task, context=context.copy()))
                started.set_result(None)

        (self._turns or Turns(())).take(node, start)
        try:
            await started
            await all_of(running)
        except BaseException:
            await self._abandon(running)
            raise

    async def _run_when_free(self, index: int, host: Host) -> None:
        if self._slots:
            if not await self._take_slot(self._slots):
                return
            await asyncio.sleep(0)  # So the next takes a free slot before this can fail.
        await self._run_among_others(index, host)

    def check_in(self, node: str) -> bool:
        """Note that `run_node` has returned. True for the step's last node, which may `advance`."""
        if self._awaited:
            self._awaited.discard(node)
        return not self._awaited

    def output_of(self, node: str) -> Tree:
        """The tree of what the node's last task in this step gave, for a framework's traces."""
        for index in reversed(self._indexes_of(node)):
            if (outcome := self._outcomes[index]) and not outcome.question:
                return outcome.output
        return None

    def save_node(self, node: str) -> str:
        """What the node's tasks have achieved in this step, for `load_node` in another process."""
        indexes, frame = self._indexes_of(node), self.frame
        outcomes = {index: frame.outcomes[index] for index in indexes if index in frame.outcomes}
        children = {index: frame.children[index] for index in indexes if index in frame.children}
        return json.dumps(formats.write_tasks(outcomes, children))

    def load_node(self, saved: str) -> None:
        """Take in a `save_node` of this step, for a node that has not been run here."""
        data = read_saved_tasks(saved)
        unstarted = {str(index) for group in self._unstarted.values() for index in group}
        new = {part: {i: data[part][i] for i in unstarted & data[part].keys()} for part in data}
        formats.read_tasks(new, self.frame)
        for index in map(int, new.get("outcomes", ())):
            self._outcomes[index] = self.frame.outcomes[index]
            name = self.frame.ledger.tasks[index][0]
            self._unstarted[name] = [other for other in self._unstarted[name] if other != index]
            if not self._unstarted[name]:
                del self._unstarted[name]

    def _indexes_of(self, node: str) -> Sequence[int]:
        """Of the node's tasks that were still to run when this scope came to the step."""
        tasks = self.frame.ledger.tasks
        if len(tasks) == 1:
            return (0,) if tasks[0][0] == node else ()
        return self._groups.get(node, ()) if tasks else ()

    def _list_unstarted(self) -> dict[str, Sequence[int]]:
        groups: dict[str, Any] = {}
        outcomes = self._outcomes
        for index, (name, _) in enumerate(self.frame.ledger.tasks):
            if not outcomes[index]:
                groups.setdefault(name, []).append(index)
        if len(outcomes) > 1:
            self._groups: dict[str, Sequence[int]] = dict(groups)
        return groups

    def _apply(self, verdict: Commit) -> None:
        frame = self.frame
        if self._view:
            if self._view():  # A task has kept its context, which must go on showing its step.
                self._state, frame.outputs = dict(self._state), dict(frame.outputs)
            self._view = None
        frame.commit(verdict)
        if verdict.state:
            self._state.update(verdict.state)
            self.changes = verdict.state
        if self.run.journal:
            self.run.journal.add(Committed(self.address, verdict))
        self.reopen()

    def reopen(self) -> None:
        """Turn to the step that follows a commit."""
        tasks = self.frame.ledger.tasks
        self._outcomes = [None] * len(tasks)
        self._unstarted = {tasks[0][0]: (0,)} if len(tasks) == 1 else self._list_unstarted()
        self._is_open = False

    def _open(self) -> None:
        """Begin the next step, or end the graph."""
        ledger, run = self.frame.ledger, self.run
        if not ledger.tasks:
            self._complete()
        elif ledger.step - self.frame.counted_from >= self.plan.max_steps:
            self._fail(too_many_steps(self.plan, ledger, self.prefix))
        else:
            self._is_open = True
            if run.listener:
                paths = tuple(self.prefix + name for name, _ in ledger.tasks)
                run.listener.emit(StepStarted(run.id, self.path, self.step, run.now(), paths))

    def _complete(self) -> None:
        end = self.frame.ledger.end
        self.output = end[0] if end else None
        try:
            if self.plan.output_schema:
                self.output = conform(self.plan, "output", decode(self.output), self.path)
        except HarnestError as error:
            self._fail(error)
        else:
            self.status = "completed"

    def _fail(self, error: HarnestError) -> None:
        self.status, self.error = "failed", error

    @property
    def step(self) -> int:
        return self.frame.ledger.step + 1

    def view(self) -> StepView:
        view = self._view and self._view()
        if not view:
            view = StepView(self.step, self.frame.input, self._state, self.frame.outputs)
            self._view = weakref.ref(view)
        return view

    def outer_context(self) -> GraphContext | None:
        if self._opener and not self._outer:
            self._outer = self._opener.context()
        return self._outer

    def _describe(self, index: int) -> tuple[str, Action]:
        name = self.frame.ledger.tasks[index][0]
        return self.prefix + name, self.plan.nodes[name].action

    def _catches(self, index: int) -> bool:
        return bool(self.plan.nodes[self.frame.ledger.tasks[index][0]].exits.on_error)

    def _open_nested(self, attempt: Attempt, work: Plan | Each) -> Batch:
        """The batch that runs a task's graph or `Map`, going on from its frame if it has one."""
        parent, path = attempt.batch, attempt.path
        address = parent.address_of(attempt.index)
        if attempt.index not in parent.frame.children:
            self.run.record(_entry(work, attempt.value, address, path))
        frame = parent.frame.children[attempt.index]
        if isinstance(work, Each):
            return Items(self, work, frame, address, path)
        return Scope(self.run, work, frame, address, path, self._state, attempt)

    async def _run_as_task(self, host: Host) -> Outcome | None:
        if await self.advance():
            await host.run_graph(self)
        self.check_ended()
        if self.error:
            raise self.error
        if self.status == "paused":
            return None
        frame, private = self.frame, self.plan.private
        writes = {
            key: frame.writes.get(key, [tree])
            for key, tree in frame.state.items()
            if key not in private
        }
        routes = frame.ledger.end[1] if frame.ledger.end else ()
        return Outcome(self.output, routes, writes, frame.messages)

    def check_ended(self) -> None:
        if self.status == "running":
            raise BackendError(f"The backend left graph {self.plan.name!r} with work still to do.")


def _entry(work: Plan | Each, value: Tree, address: Address, path: str) -> Entered:
    if isinstance(work, Each):
        return Entered(address, path, None, ledger_of_items(value, path))
    if work.input_schema:
        value = conform(work, "input", decode(value), path)
    return Entered(address, path, value, begin(work, value))
