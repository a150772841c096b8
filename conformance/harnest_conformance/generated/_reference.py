"""The rules of docs/semantics.md as a slow, plain interpreter that shares no code with Harnest.

It stores nothing and runs one task at a time. Nodes are pure, so to resume a run, or to try a
graph again, it starts over with what is known by then.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from harnest_conformance.generated import _joins
from harnest_conformance.generated._behaviour import Given, Reply, answer_to, combine, perform
from harnest_conformance.generated._specs import (
    Code,
    Failed,
    GraphSpec,
    JoinSpec,
    MapSpec,
    NodeSpec,
    Spec,
    When,
    edges_of,
    routes_in,
)

MOST_TASKS = 400
LONGEST_VALUE = 5_000


class Undecided(Exception):
    """The rules leave the result open, or the run is too large to be quick."""


@dataclass(frozen=True)
class Place:
    """Where a task is, and what it can see from there."""

    id: str = ""
    """Different for each task of a run. It starts with the id of the task around it."""
    path: str = ""
    step: int = 0
    state: dict[str, Any] = field(default_factory=dict)
    input: Any = None
    outputs: dict[str, Any] = field(default_factory=dict)
    attempt: int = 1
    is_retried: bool = False
    """A task around it is past its first attempt."""
    is_optional: bool = False
    """It comes after a failure in its step, so it need not start (E3)."""


@dataclass(frozen=True)
class Error:
    kind: str
    node: str
    cause: str = ""
    message: str = ""
    conflict: tuple[str, ...] = ()
    """The key, and the two nodes that wrote it."""


@dataclass
class Outcome:
    """What a task has come to: an error, else open pauses, else an output."""

    output: Any = None
    routes: set[str] = field(default_factory=set)
    writes: list[tuple[str, Any]] = field(default_factory=list)
    messages: list[tuple[str, str]] = field(default_factory=list)
    """Each with its task's id, to tell equal ones apart."""
    pauses: list[tuple[Place, Reply]] = field(default_factory=list)
    error: Error | None = None
    at_fault: list[str] = field(default_factory=list)
    """The ids of the tasks that a retry would run again (D2)."""
    is_caught: bool = False


@dataclass
class Progress:
    """What a graph has committed."""

    state: dict[str, Any]
    steps: int = 0
    outputs: dict[str, Any] = field(default_factory=dict)
    writes: list[tuple[str, Any]] = field(default_factory=list)
    messages: list[tuple[str, str]] = field(default_factory=list)


def reducers_in(spec: Spec) -> set[str]:
    if isinstance(spec, GraphSpec):
        return set(spec.reducers).union(*map(reducers_in, spec.nodes.values()))
    return reducers_in(spec.node) if isinstance(spec, MapSpec | NodeSpec) else set()


def as_failure(error: Error, place: Place, value: Any) -> Failed:
    """A conflict has no one node at fault, so its `Failure` names the task that it failed."""
    return Failed(error.node or place.path, error.cause or error.kind, error.message, value)


class Reference:
    """One run. Call `run` again after adding to `answered`."""

    def __init__(self, graph: GraphSpec) -> None:
        self.graph = graph
        self.reducers = reducers_in(graph)
        self.answered: set[str] = set()
        self.asked: set[str] = set()
        self.calls: dict[tuple[str, str], bool] = {}
        """By task id and call, whether it must be made."""
        self.repeatable: set[str] = set()
        """The ids of tasks that may run more than once, with all the tasks inside them."""
        self.features: set[str] = set()
        self._tasks = 0

    def run(self, value: Any, state: dict[str, Any]) -> tuple[Outcome, Progress]:
        self._tasks = 0
        return self._graph(self.graph, value, Place(state=state))

    def _task(self, spec: Spec, value: Any, place: Place) -> Outcome:
        self._tasks += 1
        if self._tasks > MOST_TASKS or len(repr(value)) > LONGEST_VALUE:
            raise Undecided("too large")
        if isinstance(spec, JoinSpec):
            return Outcome(value)
        if isinstance(spec, Code):
            return self._code(spec, value, place)
        if isinstance(spec, NodeSpec):
            return self._attempts(spec, value, place)
        inside = replace(place, attempt=1, is_retried=place.is_retried or place.attempt > 1)
        if isinstance(spec, MapSpec):
            return self._map(spec, value, inside)
        self._note("nested graph")
        self._note("graph in a nested graph", "/" in place.path)
        return self._graph(spec, value, inside)[0]

    def _code(self, code: Code, value: Any, place: Place) -> Outcome:
        if code.shaky and not place.is_retried:
            return Outcome(error=Error("NodeError", place.path, "ConnectionError", "shaky"))
        given = Given(
            place.path, place.step, place.attempt, value, place.state, place.input, place.outputs
        )
        call = (place.id, given.call)
        self.calls[call] = self.calls.get(call, False) or not place.is_optional
        self._note(code.form)
        self._note("delay", code.delay)
        reply = perform(code, given)
        if reply.fault == "not data":
            return Outcome(error=Error("ValueTypeError", place.path), at_fault=[place.id])
        if reply.fault:
            error = Error("NodeError", place.path, reply.fault, given.digest)
            return Outcome(error=error, at_fault=[place.id])

        messages = [(place.id, text) for text in reply.messages]
        outcome = Outcome(reply.output, routes_in(reply.route), list(reply.writes), messages)
        if reply.act.pause is None:
            return outcome
        self.asked.add(place.id)
        if place.id not in self.answered:
            return replace(outcome, pauses=[(place, reply)])
        answer = answer_to(reply)  # P1
        if reply.act.pause in ("any", "int"):
            return replace(outcome, output=answer)
        self._note("choice")
        if isinstance(answer, dict):
            return replace(outcome, output=answer["b"], routes=routes_in("b"))
        return replace(outcome, routes=routes_in(answer))

    def _attempts(self, spec: NodeSpec, value: Any, place: Place) -> Outcome:  # E1
        for attempt in range(1, spec.attempts + 1):
            outcome = self._task(spec.node, value, replace(place, attempt=attempt))
            if not outcome.error:
                what = "node" if isinstance(spec.node, Code) else "graph or map"
                self._note(f"{what} mended by a retry", attempt > 1)
                break
            if spec.picky and outcome.error.cause != "ConnectionError":
                break
            # Also after the last attempt: a run that is stopped and resumed counts them afresh.
            if spec.attempts > 1 and not isinstance(spec.node, Code):
                if any(id.startswith(tuple(outcome.at_fault)) for id in self.asked):
                    raise Undecided("P1 and D2 differ on a task at fault that has paused")
                self.repeatable.update(outcome.at_fault)
        return outcome

    def _map(self, spec: MapSpec, items: Any, place: Place) -> Outcome:  # C3
        if not isinstance(items, list | tuple):
            return Outcome(error=Error("NodeError", place.path, "TypeError"))
        self._note("map" if items else "map of nothing")
        self._note("concurrency limit", len(items) > (spec.max_concurrency or len(items)))
        done: list[tuple[Place, Outcome]] = []
        for index, item in enumerate(items):
            at = replace(
                place,
                id=f"{place.id}[{index}]",
                path=f"{place.path}[{index}]",
                is_optional=place.is_optional or any(each.error for _, each in done),
            )
            outcome = self._task(spec.node, item, at)
            if outcome.error and spec.collect:
                self._note("collected failure")
                outcome = Outcome(as_failure(outcome.error, at, item))
            done.append((at, outcome))
        return self._trouble(done) or Outcome(
            [each.output for _, each in done],
            writes=[write for _, each in done for write in each.writes],
            messages=[message for _, each in done for message in each.messages],
        )

    def _graph(self, graph: GraphSpec, value: Any, place: Place) -> tuple[Outcome, Progress]:
        own = Progress({k: v for k, v in place.state.items() if k not in graph.private})  # T5
        self._note("private key hides another", own.state != place.state)
        has_end = any(b == "END" and route is not When.ERROR for _, b, route in edges_of(graph))
        held: dict[str, dict[str, Any]] = {}
        starts = dict.fromkeys(b for a, b, _ in edges_of(graph) if a == "START")
        tasks = self._next_tasks(graph, held, [("START", target, value) for target in starts])
        end, counted = None, 0

        while tasks:
            if counted == (graph.max_steps or 1000):  # S5
                return Outcome(error=Error("StepLimitError", place.path)), own
            here = replace(
                place, step=own.steps + 1, state=own.state, input=value, outputs=own.outputs
            )
            done, deliveries, ends = self._step(graph, tasks, here)
            if trouble := self._trouble(done):
                return replace(trouble, messages=own.messages + trouble.messages), own

            for outcome, targets in ends:  # O1
                if "END" in targets if has_end else not targets:
                    end = outcome
            ids = tuple(at.id for at, _ in done)
            following = self._next_tasks(graph, held, deliveries)
            if has_end and not end and not following:
                return Outcome(error=Error("RouteError", done[-1][0].path), at_fault=[*ids]), own

            self._commit(graph, own, tasks, [outcome for _, outcome in done])
            tasks = following
            counted = 0 if any(id.startswith(ids) for id in self.answered) else counted + 1
            self._note("step count restarted", own.steps > (graph.max_steps or 1000))

        end = end or Outcome()
        writes = [(key, new) for key, new in own.writes if key not in graph.private]
        return Outcome(end.output, end.routes, writes, own.messages), own

    def _step(
        self, graph: GraphSpec, tasks: list[tuple[str, Any]], place: Place
    ) -> tuple[list[tuple[Place, Outcome]], list[tuple[str, str, Any]], list[tuple[Outcome, Any]]]:
        """Each task's outcome, the deliveries, and the targets of each task that did not fail."""
        self._note("concurrency limit", len(tasks) > (graph.max_concurrency or len(tasks)))
        self._note("node twice in a step", len(dict(tasks)) < len(tasks))
        done: list[tuple[Place, Outcome]] = []
        deliveries, ends = [], []
        for index, (name, value) in enumerate(tasks):
            at = replace(
                place,
                id=f"{place.id}({place.step}.{index})",
                path=f"{place.path}/{name}" if place.path else name,
                is_optional=place.is_optional or any(each.error for _, each in done),
            )
            outcome = self._task(graph.nodes[name], value, at)
            targets = [b for a, b, route in edges_of(graph) if a == name and route is When.ERROR]
            if outcome.error and targets:  # E2
                self._note("ERROR edge")
                outcome = Outcome(as_failure(outcome.error, at, value), is_caught=True)
            elif not outcome.error and not outcome.pauses:
                if (followed := self._follow(graph, name, outcome)) is None:
                    outcome = Outcome(error=Error("RouteError", at.path), at_fault=[at.id])
                targets = followed or []
                ends.append((outcome, targets))
            done.append((at, outcome))
            deliveries += [(name, b, outcome.output) for b in dict.fromkeys(targets) if b != "END"]
        return done, deliveries, ends

    def _follow(self, graph: GraphSpec, name: str, outcome: Outcome) -> list[str] | None:
        """The targets of the edges that a task follows, or `None` for a `RouteError`."""
        edges = [(b, on) for a, b, on in edges_of(graph) if a == name and on is not When.ERROR]
        routed = [b for b, on in edges if routes_in(on) & outcome.routes]  # R1
        default = [b for b, on in edges if on is When.DEFAULT and not routed]  # R2
        targets = [b for b, on in edges if on is None] + routed + default
        self._note("route", routed)
        self._note("route that is no text", routed and any("'" not in r for r in outcome.routes))
        self._note("several routes", len(outcome.routes) > 1 and len(routed) > 1)
        self._note("route of a nested graph", routed and isinstance(graph.nodes[name], GraphSpec))
        self._note("DEFAULT edge", default)
        self._note("END", "END" in targets)
        self._note("loop", any((name, b) in _joins.back_edges(graph) for b in targets))
        if targets or not edges:
            return targets
        known = set().union(*(routes_in(on) for _, on in edges))  # R4
        looks_routed = isinstance(outcome.output, str) and repr(outcome.output) in known
        return None if outcome.routes or looks_routed else []

    def _trouble(self, done: list[tuple[Place, Outcome]]) -> Outcome | None:
        """What keeps a step from committing: a failure, else a conflict, else pauses (E3)."""
        if failed := [outcome for _, outcome in done if outcome.error]:
            self._note("failure beside a pause", any(outcome.pauses for _, outcome in done))
            at_fault = [id for outcome in failed for id in outcome.at_fault]
            return Outcome(error=failed[0].error, at_fault=at_fault)

        writers: dict[str, list[Place]] = {}
        conflicts = []
        for at, outcome in done:  # T3
            for key in dict(outcome.writes):
                writers.setdefault(key, []).append(at)
                if key not in self.reducers and len(writers[key]) == 2:
                    conflicts.append(key)
        if conflicts:
            first = (conflicts[0], *(at.path for at in writers[conflicts[0]][:2]))
            error = Error("StateConflictError", "", conflict=first)
            return Outcome(error=error, at_fault=[at.id for k in conflicts for at in writers[k]])
        self._note("reduced writes of one step", any(len(each) > 1 for each in writers.values()))

        if pauses := [pause for _, outcome in done for pause in outcome.pauses]:  # P2, N4
            messages = [message for _, outcome in done for message in outcome.messages]
            return Outcome(pauses=pauses, messages=messages)
        return None

    def _commit(
        self, graph: GraphSpec, own: Progress, tasks: list[tuple[str, Any]], done: list[Outcome]
    ) -> None:
        own.steps += 1
        own.state, own.outputs = dict(own.state), dict(own.outputs)
        for (name, _), outcome in zip(tasks, done, strict=True):
            if isinstance(graph.nodes[name], JoinSpec):
                self._note("join fired again", name in own.outputs)
            if not outcome.is_caught:
                own.outputs[name] = outcome.output
            for key, new in outcome.writes:  # T2
                is_reduced = key in self.reducers and key in own.state
                own.state[key] = combine(own.state[key], new) if is_reduced else new
                self._note("private key", key in graph.private)
            own.writes += outcome.writes
            own.messages += outcome.messages
            self._note("message", outcome.messages)

    def _next_tasks(
        self,
        graph: GraphSpec,
        held: dict[str, dict[str, Any]],
        deliveries: list[tuple[str, str, Any]],
    ) -> list[tuple[str, Any]]:
        tasks = []
        for source, target, value in deliveries:
            if isinstance(graph.nodes[target], JoinSpec):
                held.setdefault(target, {})[source] = value  # J1
                self._note("join feeds a join", isinstance(graph.nodes.get(source), JoinSpec))
            else:
                tasks.append((target, value))  # S3
        firing = _joins.ready(graph, held, [name for name, _ in tasks])
        if held and not tasks and not firing:
            self._note("joins wait for one another")
            firing = [_joins.forced(graph, held)]
        for join in firing:  # J2
            values = held.pop(join)
            sources = dict.fromkeys(a for a, b, _ in edges_of(graph) if b == join)
            tasks.append((join, {source: values[source] for source in sources if source in values}))
            self._note("join")
            self._note("join of several values", len(values) > 1)
            self._note("join without a branch", len(values) < len(sources))
        self._note("join waits", held)
        return sorted(tasks, key=lambda task: list(graph.nodes).index(task[0]))  # S2

    def _note(self, feature: str, happened: object = True) -> None:
        if happened:
            self.features.add(feature)
