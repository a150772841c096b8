"""What one task reads from a graph's channels, and what its writes to them come to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from harnest import Event, GraphContext, Overwrite, Send, UnsupportedError
from harnest.backend import trees
from harnest_langgraph._importing.barriers import mark_of
from harnest_langgraph._importing.calls.guards import Guards
from harnest_langgraph._importing.internals import (
    MISSING,
    SENDS,
    PregelNode,
    Write,
    ensure_message_ids,
    scratchpad,
)
from harnest_langgraph._importing.program import Program
from harnest_langgraph._messages import plain

SENT = "(sent)"
"""Holds the argument of a `Send`. Edges bring a dict by source, and no name has brackets."""

SHARED = "(shared)"
"""Beside it, the channels whose very objects the argument held."""

_IMMUTABLE = frozenset([str, int, float, bool, bytes, type(None), type(MISSING)])


class Channels:
    """Those of `program`, for a task of that graph which has `context`."""

    def __init__(self, program: Program, context: GraphContext, answers: list[Any]) -> None:
        self.program, self.context = program, context
        # LangGraph counts `__start__` as step 0.
        self.pad = scratchpad(context.step - 1, context.steps_left - program.spare_steps, answers)
        self.writes: list[Write] = []
        self.guards: Guards | None = None
        """Those of the host, over the calls that the task makes."""
        self.changed: set[str] = set()
        """The channels that `events` has found changed in place."""
        self._read: dict[str, Any] = {}
        self._amended: dict[str, trees.Tree] = {}
        self._amending: dict[str, list[Any]] = {}

    def input_of(self, node: PregelNode) -> Any:
        """The state, in the form that the node takes."""
        values = self.read(node.channels)
        return node.mapper(values) if node.mapper else values

    def read(self, select: str | Sequence[str], fresh: bool = False) -> Any:
        """One channel's value, or a dict of several. `fresh` ones have this task's writes."""
        if isinstance(select, str):
            return self.read([select], fresh).get(select)
        keys, managed, found = self.program.keys, self.program.graph.builder.managed, {}
        for name in select:
            if name in managed:
                found[name] = managed[name].get(self.pad)
                continue
            if name not in self._read:
                self._read[name] = keys[name].read(self.context, self.context.step - 1)
            value = self._read[name]
            if fresh:
                own = [written for channel, written in self.writes if channel == name]
                value = (
                    keys[name].updated(value, own) if own or keys[name].lasts == "step" else value
                )
            if value is not MISSING:
                found[name] = value
        return found

    def amend(self, name: str, value: Any, write: Any, others: dict[str, Any]) -> None:
        """Have the task find `value` in a channel, as if `write` and `others` had come first."""
        self._read[name], self._amended[name] = value, trees.encode(value)
        writes = {self.program.keys[name].name: write, **others}
        self._amending |= {key: [each] for key, each in writes.items()}

    def share(self, given: Mapping[str, Any]) -> None:
        """Take the parts of a `Send`'s argument that are still the state's own as read from it."""
        parts = _state_in(given[SENT])
        for name in given.get(SHARED, ()):
            if name not in self._amended and _is_same(parts[name], self.as_found(name)):
                self._read[name] = parts[name]

    def as_found(self, name: str) -> Any:
        """A channel's value before the task changed it in any way."""
        if name in self._amended:
            return trees.decode(self._amended[name])
        return self.program.keys[name].read(self.context, self.context.step - 1)

    def events(self, node: str, routes: frozenset[str], is_sent: bool) -> list[Event]:
        """All that the task has done. `routes` are those of its node's edges."""
        program, context = self.program, self.context
        if program.has_reducers:
            ensure_message_ids(program.graph.channels, self.writes)
        updates: dict[str, list[Any]] = defaultdict(list)
        barrier = None if is_sent else program.barriers.get(node)
        marks = barrier.consumed(context.state) if barrier else {}
        targets: dict[str, None] = {}
        sends: list[tuple[str, Any]] = []
        for channel, value in self.writes:
            if channel in program.keys:
                updates[channel].append(plain(value))
            elif channel in program.waits_on:
                targets[program.waits_on[channel]] = None
                marks[mark_of(channel, value)] = context.key
            # LangGraph ignores a name that is no node's.
            elif channel == SENDS and value.node in program.names:
                sends.append((value.node, self._sent(value)))
            elif channel in program.triggers:
                targets[target := program.triggers[channel]] = None
                if target in program.barriers:
                    marks[program.barriers[target].direct] = context.key

        writes = self._amending | dict(self._changed_in_place(updates))
        for name, values in updates.items():
            key = program.keys[name]
            writes.setdefault(key.name, []).extend(key.translated(values, context))
        if marks:
            writes[program.marks_key] = [marks]
        if self._is_shown(updates):
            writes[program.shown_key] = [context.step]
        if node in program.after or not program.before.isdisjoint([*targets, *dict(sends)]):
            writes[program.breakpoint_key] = [context.step]

        names = [program.names[target] for target in targets]
        output = [Send(name) for name in names if name not in routes]
        output += (Send(program.names[target], value) for target, value in sends)
        first, *more = _in_turn(writes)
        route = [name for name in names if name in routes] or None
        return [Event(output, route, state_delta=first), *(Event(state_delta=it) for it in more)]

    def _sent(self, send: Any) -> dict[str, Any]:
        if send.timeout is not None:
            raise UnsupportedError(f"A Send to {send.node!r} has a timeout. Give it to the node.")
        parts, keys = _state_in(send.arg), self.program.keys
        written = (
            (name, it) for name, it in self.writes if name in keys and not keys[name].reducer
        )
        own = self._read | dict(written) if parts else {}
        shared = [n for n, it in own.items() if type(it) not in _IMMUTABLE and parts.get(n) is it]
        return {SENT: plain(send.arg)} | ({SHARED: shared} if shared else {})

    def _changed_in_place(self, updates: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
        """LangGraph gives a node the state's own objects, so to change one is to write it."""
        for name, value in self._read.items():
            key = self.program.keys[name]
            is_replaced = key.lasts == "step" or (name in updates and not key.reducer)
            if type(value) in _IMMUTABLE or is_replaced:
                continue
            if not _is_same(value, self.as_found(name)):
                self.changed.add(name)
                yield key.name, [Overwrite(key.stamped(plain(value), self.context))]

    def _is_shown(self, updates: dict[str, Any]) -> bool:
        """Whether to note this step. Only an output that holds a passing value needs the latest."""
        program = self.program
        if updates.keys().isdisjoint(program.outputs):
            return False
        return program.has_passing_output or program.shown_key not in self.context.state


def _is_same(value: Any, before: Any) -> bool:
    if type(value) is type(before) is dict and [*value] != [*before]:
        return False
    with suppress(Exception):  # An array has no one answer.
        if value == before:
            return True
    return bool(trees.encode(plain(value)) == trees.encode(before))  # Some have no equality.


def _state_in(argument: Any) -> Mapping[str, Any]:
    """`create_react_agent` sends the state beside each tool call."""
    if type(argument) is dict and "tool_call" in argument:
        argument = argument.get("state", argument)
    return argument if type(argument) is dict else {}


def _in_turn(writes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """An event holds one write to each key."""
    if all(len(values) == 1 for values in writes.values()):
        return [{key: values[0] for key, values in writes.items()}]
    rows = zip_longest(*writes.values(), fillvalue=MISSING)
    pairs = (zip(writes, row, strict=True) for row in rows)
    return [{key: value for key, value in row if value is not MISSING} for row in pairs] or [{}]
