"""The user's side of a generated run: what its nodes and reducers do, and how pauses are answered.

All of it is pure, so the reference and a real run can both call it.
"""

import hashlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from harnest_conformance.generated._specs import Act, Code, Fault, Routes

ODD: list[Any] = [
    None,
    0,
    "",
    False,
    [],
    (1, "1"),
    {1: b"\xff"},
    2**70,
    Decimal("1.50"),
    {"$harnest": "set"},
]


@dataclass(frozen=True)
class Given:
    """All that a call can see."""

    node: str
    step: int
    attempt: int
    value: Any
    state: dict[str, Any]
    input: Any
    outputs: dict[str, Any]

    @property
    def digest(self) -> str:
        state, outputs = sorted(self.state.items()), sorted(self.outputs.items())
        seen = (self.node, self.step, self.attempt, self.value, state, self.input, outputs)
        return f"{self.node}:{number(seen) % 16**6:06x}"

    @property
    def call(self) -> str:
        return f"{self.digest} in step {self.step}, attempt {self.attempt}"


@dataclass(frozen=True)
class Reply:
    act: Act
    output: Any
    route: Routes
    writes: list[tuple[str, str]]
    messages: list[str]
    fault: Fault | None
    prompt: str


def number(value: Any) -> int:
    return int.from_bytes(hashlib.sha256(repr(value).encode()).digest()[:6])


def perform(code: Code, given: Given) -> Reply:
    digest, luck = given.digest, number((given.value, given.step, given.node))
    early = [act for act in code.acts if given.step <= act.until]
    acts = early or [act for act in code.acts if not act.until] or [Act()]
    act = acts[luck % len(acts)]
    items = [f"{digest}.{index}" for index in range((2, 3, 1, 2, 3, 0)[luck // 7 % 6])]
    outputs = {
        "digest": digest,
        "input": given.value,
        "list": items if luck // 43 % 4 else tuple(items),
        "lists": [items[index:] for index in range(len(items))],
        "odd": ODD[luck // 7 % len(ODD)],
        "a": "a",
    }
    is_mended = act.mends_after is not None and given.attempt > act.mends_after
    return Reply(
        act,
        outputs[act.output],
        act.route,
        [(key, f"{digest}={index}") for index, key in enumerate(act.writes)],
        [f"{digest} says {index}" for index in range(act.messages)],
        None if is_mended else act.fault,
        f"{digest}?",
    )


def combine(old: Any, new: Any) -> str:
    """Neither commutative nor associative: a write that is reordered, grouped or repeated shows."""
    return f"({old} {new})"


def answer_to(reply: Reply) -> Any:
    luck = number(reply.prompt)
    match reply.act.pause:
        case tuple(choices):
            choice = choices[luck % len(choices)]
            return getattr(choice, "value", choice)
        case "int":
            return luck % 1000
        case "data":
            return {"b": luck % 1000} if luck % 2 else "a"
    return (f"{reply.prompt}!", None, False, [reply.prompt], {"to": reply.prompt})[luck % 5]
