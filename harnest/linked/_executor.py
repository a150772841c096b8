"""A run as one log for each task.

This schedules nothing. A run waits at each `StepStarted` until its stream is read on, and logs are
only yielded there or at the end. So while the reader holds a log, no further step begins.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import count
from typing import Any, TypeAlias

from harnest._compiler.planner import compile_graph
from harnest._compiler.registry import load_backend
from harnest._core.ledger import Usage, add_usage
from harnest._core.plan import Plan
from harnest._core.progress import Address
from harnest._core.result import Result
from harnest._model.graph import Graph
from harnest._storage.archive import Runs
from harnest._storage.log import check_count
from harnest._storage.stores import StoreSpec
from harnest._support.wording import brief
from harnest._tooling.targets import graph_of
from harnest.errors import HarnestError, RunCancelledError
from harnest.events import RunFinished, StepStarted, StreamEvent
from harnest.linked._logs import StepLog, run_log, task_log
from harnest.linked._nodes import BaseNode
from harnest.linked._state import GraphState
from harnest.linked._watching import StepCommitted, TaskDone, WatchedRunner

Logs: TypeAlias = Generator[StepLog, None, Result]


class GraphExecutor:
    """Runs linked nodes, or any graph, a step at a time.

    Args:
        backend: The name of a backend.
        store: As for `Runner`. In memory, this executor can still resume its own runs.
        max_steps: A step limit in place of the graph's own.
        agents: As for `Runner`.
        options: `deps`, `label` and the backend's own, as for `Runner`.
    """

    def __init__(
        self,
        backend: str = "native",
        store: StoreSpec = None,
        *,
        max_steps: int | None = None,
        agents: Mapping[str, object] | None = None,
        **options: Any,
    ) -> None:
        self.backend = backend
        self.runs = Runs(store)
        self._max_steps = max_steps
        self._options = options | ({} if agents is None else {"agents": agents})

    def run_step_by_step(
        self,
        start_node: BaseNode | Graph,
        initial_state: Mapping[str, Any] | None = None,
        *,
        input: Any = None,
        max_steps: int | None = None,
        run_id: str | None = None,
        session_id: str | None = None,
        deps: Any = None,
    ) -> Logs:
        """Run one step, yield its logs, and run nothing more until asked. Returns the `Result`.

        A run that fails ends in a log that says so. What this raises is about the call: a
        malformed graph, a bad state, input or id, or a fault of the store.
        """
        plan, runner = self._prepare(start_node, max_steps)
        state = initial_state
        if isinstance(initial_state, GraphState):
            state = initial_state.get_all()
            deps = initial_state.deps if deps is None else deps
        events = runner.stream(input, state=state, run_id=run_id, session_id=session_id, deps=deps)
        return (yield from _Reader(plan, runner).logs(events))

    def resume_step_by_step(
        self,
        start_node: BaseNode | Graph,
        run_id: str,
        answers: Mapping[str, Any] | None = None,
        *,
        max_steps: int | None = None,
        deps: Any = None,
        allow_changed: bool = False,
    ) -> Logs:
        """As `run_step_by_step`, for a run that was closed early, killed, paused or has failed."""
        plan, runner = self._prepare(start_node, max_steps)
        events = runner.stream_resume(run_id, answers, deps=deps, allow_changed=allow_changed)
        return (yield from _Reader(plan, runner).logs(events))

    def _prepare(self, start: object, max_steps: int | None) -> tuple[Plan, WatchedRunner]:
        if not (found := graph_of(start)):
            raise TypeError(f"start_node must be a linked node or a Graph, not {brief(start)}.")
        graph, options = found[0], found[1] | self._options
        backend, agents = load_backend(self.backend), options.pop("agents", None)
        plan = compile_graph(graph, self.backend, backend, agents, stacklevel=4)
        if (limit := self._max_steps if max_steps is None else max_steps) is not None:
            check_count(limit, "max_steps", 1)
            plan = replace(plan, max_steps=limit)
        return plan, WatchedRunner(plan, self.backend, self.runs.store, **options)


class _Reader:
    """Holds finished tasks until their step is over, so that their logs come in task order."""

    def __init__(self, plan: Plan, runner: WatchedRunner) -> None:
        self._plan, self._runner = plan, runner
        self._numbers = count()
        self._open: dict[Address, list[TaskDone]] = defaultdict(list)
        """The finished tasks of open steps, by the graph or `Map` that they are in."""
        self._ready: list[TaskDone] = []
        self._usage_within: dict[Address, Usage] = defaultdict(dict)

    def logs(self, events: Generator[StreamEvent, None, None]) -> Logs:
        with closing(events):
            for event in events:
                if isinstance(event, TaskDone):
                    self._add(event)
                elif isinstance(event, StepCommitted):
                    self._close(event.address)
                elif isinstance(event, StepStarted):
                    yield from self._take()
        assert isinstance(event, RunFinished)
        yield from self._last(event.result)
        return event.result

    def _add(self, task: TaskDone) -> None:
        if task.part_of is None:
            self._close(task.address)
            self._open[task.entry.address].append(task)
        else:
            add_usage(self._usage_within[task.part_of], task.entry.usage or {})

    def _close(self, address: Address) -> None:
        self._ready += sorted(self._open.pop(address, ()), key=lambda task: task.entry.index)

    def _take(self) -> Iterator[StepLog]:
        ready, self._ready = self._ready, []
        for task in ready:
            usage = self._usage_within.pop(task.address, task.entry.usage or {})
            yield task_log(next(self._numbers), task, usage, self._plan.reducers)

    def _last(self, result: Result) -> Iterator[StepLog]:
        """The logs of the steps that never committed, ending in whatever stopped the run."""

        def place(task: TaskDone) -> tuple[object, ...]:
            outcome = task.entry.outcome
            is_reported = outcome.error is not None and outcome.error is result.error
            gravity = (is_reported, outcome.error is not None, outcome.question is not None)
            return gravity, -len(task.address), task.address

        rest = sorted((task for tasks in self._open.values() for task in tasks), key=place)
        self._ready += rest
        yield from self._take()

        error: HarnestError | None = result.error
        if result.status == "cancelled":
            error = RunCancelledError(f"Run {result.run_id!r} was cancelled.")
        if error and not (rest and rest[-1].entry.outcome.error is error):
            where = (result.run_id, result.steps + 1, error.node or self._plan.name)
            yield run_log(next(self._numbers), *where, self._runner.state, error)
