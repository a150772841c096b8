"""The data that the step core takes and gives. All values in it are trees.

None of it is changed once made. The classes are not frozen only because each step makes several,
and freezing would double the cost of a step.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from harnest._core.appended import State
from harnest._model.edges import Label
from harnest._values import Tree
from harnest.errors import HarnestError

Task: TypeAlias = tuple[str, Tree]
"""A node's name, and the value delivered to it."""

Held: TypeAlias = Mapping[str, Mapping[str, Tree]]
"""By join, or node that waits, the latest value from each source. A node that waits its turn
has each of its values under that value's place in the queue."""

Writes: TypeAlias = dict[str, list[Tree]]
"""By state key, the values written, in order."""


Usage: TypeAlias = dict[str, int | float]
"""Amounts that tasks have used, such as tokens, by name."""


def add_usage(total: Usage, more: Usage) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


class Said(NamedTuple):
    """A whole message, an entry of the transcript, or as a rule both."""

    id: str
    node: str
    text: str | None
    """What the user is told, if anything."""
    entry: dict[str, Tree] | None = {}  # noqa: RUF012
    """The fields of its entry, beyond the three above. A message of format 1 has no entry."""


@dataclass(slots=True)
class Ledger:
    """Where a graph stands between two steps."""

    step: int
    """How many steps have committed."""
    tasks: Sequence[Task]
    """The next step's, in task order. None are left once the graph has finished."""
    held: Held
    end: tuple[Tree, Sequence[Label]] | None
    """The output and routes of the last end so far."""
    ender: tuple[str, str] | None = None
    """If that end spoke or made text: its node, and any text that it was given (M2)."""


@dataclass(frozen=True, slots=True)
class Question:
    """An open pause. Types are described as data, so that any process can check an answer."""

    id: str
    node: str
    prompt: Tree
    answer_type: Tree
    choices: Sequence[tuple[Label, Tree]] | None
    """Each choice, with the type of the data that it carries, if any."""
    json_schema: Mapping[str, Tree] | None
    otherwise: str | None = None
    call: Tree = None
    """The tool call that it asks a person to approve, if it does."""
    again: bool = False


@dataclass(slots=True)
class Outcome:
    """What became of one task."""

    output: Tree = None
    routes: Sequence[Label] = ()
    writes: Writes | None = None
    messages: Sequence[Said] = ()
    caught: bool = False
    """It failed and something catches that; `output` is the `Failure`."""
    error: HarnestError | None = None
    """It failed and nothing catches that."""
    question: Question | None = None
    """It has finished, but the answer to this may yet change its output or route."""
    given: str | None = None
    """In place of its input, for `Ledger.ender`: what its own graph's end was given."""
    answers: Sequence[Tree] = ()
    """Those that it has had so far, if it is to run again for them (P4)."""

    @property
    def is_due(self) -> bool:
        """Whether it has its answer, and has yet to run again."""
        return bool(self.answers) and not self.question

    def precedes(self, other: "Outcome") -> bool:
        """Whether this is one task's outcome before it had run again to come to `other`."""
        return self._stage() < other._stage()

    def _stage(self) -> float:
        if self.question and self.question.again:
            return len(self.answers) + 0.5
        return len(self.answers) if self.is_due else math.inf


@dataclass(slots=True)
class Commit:
    """What one step changed."""

    ledger: Ledger
    outputs: Mapping[str, Tree]
    state: State | None
    """The new value of each key that was written."""
    writes: Writes | None
    """The writes that a parent graph has to put through a reducer in its turn (C2)."""
    messages: Sequence[Said]


@dataclass(slots=True)
class Refusal:
    """Why a step cannot commit."""

    error: HarnestError
    at_fault: Sequence[int] = ()
    """The finished tasks that have to run again before it can (D2)."""
