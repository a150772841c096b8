"""State as a linked node sees it: a mutable object, whose changes become one task's writes."""

import json
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, Final, Self

from harnest._core.copies import unstored_keys
from harnest._core.ledger import Usage
from harnest._core.scoped_keys import LOG_DETAILS
from harnest._model.context import GraphContext
from harnest._model.replies import Overwrite
from harnest._runtime.context import memory_of
from harnest._support.wording import brief, did_you_mean, listed
from harnest._values import Tree, decode, encode, encode_state

REMOVED: Final = "_linked_removed"
"""The private key that lists the deleted keys. A run cannot unset a key, so they hold `None`."""
CALL: Final = "_linked_instruction"
"""The private key of a model call. It holds the system instruction, and then the reply's facts."""
STEPS: Final = "_linked_steps"
"""The private key that lists what is still to run of an `AdaptiveNode`'s design."""
REPORTED: Final = "_linked_reported"
"""The private key with the latest `last_error` that came of a batch or of a refused design."""
HIDDEN: Final = (REMOVED, CALL, STEPS, REPORTED)

LAST_ERROR: Final = "last_error"
TOKEN_BUDGET: Final = "token_budget"


def present_keys(state: Mapping[str, Any]) -> list[str]:
    """The keys of a run's state, or of its trees, that linked nodes can see."""
    hidden = {*HIDDEN, *_deleted_keys(state)}
    return [key for key in state if key not in hidden]


def _deleted_keys(state: Mapping[str, Any]) -> list[str]:
    return [key for key in state.get(REMOVED, ()) if state.get(key) is None]


def is_same(one: Tree, other: Tree) -> bool:
    """As `==`, except that `1` is neither `True` nor `1.0`."""
    return one is other or (one == other and json.dumps(one) == json.dumps(other))


class GraphState(MutableMapping[str, Any]):
    """What `execute` reads and writes. Make one yourself to test a node alone.

    `get` returns the same object each time, so changing it in place counts as a write.

    Attributes:
        context: The task's `GraphContext`, which has the run's `input` and an idempotency `key`.
    """

    def __init__(self, initial: Mapping[str, Any] | None = None, *, deps: Any = None) -> None:
        trees = {} if initial is None else encode_state(initial, "state")
        self.context = GraphContext(deps=deps)
        self._values = {key: decode(tree) for key, tree in trees.items()}
        """Whatever has been read or set. The rest is in the context, and is never copied."""
        self._assigned: set[str] = set()
        self._read: set[str] = set()
        self._deleted: set[str] = set()
        self._usage: Usage = {}
        self._has_failed = False
        self._answers_taken = 0
        self._hidden_writes: dict[str, Any] = {}

    @classmethod
    def _of(cls, context: GraphContext) -> Self:
        state = cls()
        state.context = context
        state._deleted = set(_deleted_keys(context.state))
        return state

    @property
    def deps(self) -> Any:
        """The object given as `deps=`: the place for clients, connections and secrets."""
        return self.context.deps

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self:
            return default
        if key not in self._values:
            self._values[key] = self.context.state[key]
            self._read.add(key)
        return self._values[key]

    def set(self, key: str, value: Any) -> None:
        if not isinstance(key, str) or key in HIDDEN:
            raise TypeError(f"a state key is text of your own, not {brief(key)}")
        self._values[key] = value
        self._assigned.add(key)
        self._deleted.discard(key)

    def delete(self, key: str) -> None:
        """Remove `key`, if it is there. Outside the linked nodes it is seen as `None`."""
        if key in self:
            self.set(key, None)
            self._deleted.add(key)

    def get_all(self) -> dict[str, Any]:
        """A deep copy of the state."""
        values, began = self._values, self.context.state
        self._read.update(key for key in began if key not in self._assigned)
        return {key: self._copy(key) if key in values else began[key] for key in self}

    def __contains__(self, key: object) -> bool:
        is_there = key in self._values or key in self.context.state
        return is_there and key not in HIDDEN and key not in self._deleted

    def __iter__(self) -> Iterator[str]:
        return iter(
            [key for key in dict.fromkeys([*self.context.state, *self._values]) if key in self]
        )

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            keys = list(self)
            empty = "It is empty: start the run with initial_state=, state= or --state."
            known = f"Its keys are {listed(keys)}." if keys else empty
            raise MissingKeyError(
                f"the state has no key {brief(key)}.{did_you_mean(key, keys)} {known}"
            )
        return self.get(key)

    def __setitem__(self, key: str, value: Any) -> None:
        self.set(key, value)

    def __delitem__(self, key: str) -> None:
        self[key]  # A missing key is an error, as for a dict.
        self.delete(key)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"GraphState({dict(self)!r})"

    @property
    def _steps(self) -> list[Any]:
        return self._hidden(STEPS) or []

    @property
    def _failure(self) -> str | None:
        """`last_error`, unless it is one that has gone to an `error_node`."""
        error = self.get(LAST_ERROR)
        return error if error and (self._has_failed or error == self._hidden(REPORTED)) else None

    @property
    def _token_budget(self) -> float | None:
        budget = self.get(TOKEN_BUDGET)
        return budget if isinstance(budget, int | float) else None

    def _storable(self) -> dict[str, Any]:
        """As `get_all`, without the `temp:` values that the run holds only in memory (T6)."""
        unstored = unstored_keys(self.context.state) - self._assigned
        return {key: value for key, value in self.get_all().items() if key not in unstored}

    def _hidden(self, key: str) -> Any:
        written = self._hidden_writes
        return written[key] if key in written else self.context.state.get(key)

    def _report(self, **details: Any) -> None:
        """Add to the task's log, if an executor is keeping one. Nothing of this is stored."""
        if (by_task := (memory_of(self.context) or {}).get(LOG_DETAILS)) is not None:
            by_task.setdefault(self.context.node, {}).update(details)

    def _report_error(self, message: str) -> None:
        """For a failure that the run goes on from."""
        self.set(LAST_ERROR, message)
        self._hidden_writes[REPORTED] = message
        self._report(error=message)

    def _copy(self, key: str) -> Any:
        return decode(self._tree(key))

    def _tree(self, key: str) -> Tree:
        return encode(self._values[key], f"state[{key!r}]", self.context.node or None)

    def _writes(self) -> dict[str, Any]:
        """What was set, deleted or changed in place. Raises if any of it is not data."""
        began, writes = self.context.state, {}
        for key, value in self._values.items():
            tree = self._tree(key)
            if key in self._assigned or not is_same(tree, encode(began[key])):
                # What was made from the old value is whole, so a reducer would count that twice.
                is_whole = key in self._read or key in self._deleted
                writes[key] = Overwrite(value) if is_whole else value
        if (deleted := sorted(self._deleted)) != began.get(REMOVED, []):
            writes[REMOVED] = deleted
        return writes | self._hidden_writes


class MissingKeyError(KeyError):
    """Its message is a sentence, which `KeyError` would put in quotes."""

    def __str__(self) -> str:
        return str(self.args[0])
