"""The keys of a lowered graph's state."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.channels import Topic, UntrackedValue
from langgraph.errors import EmptyChannelError
from langgraph.graph.message import add_messages

from harnest.backend import decode, encode


class WholeState(dict[str, Any]):
    """A write to `state` that replaces it. A plain dict overwrites key by key."""


class _ValueChannel(UntrackedValue[Any]):
    """Shows real values, but is checkpointed in Harnest's encoding, which loses no type.

    As an `UntrackedValue` its writes never reach LangGraph's serialiser, which refuses some data.
    They need not: these keys only mirror the run, which is kept under `harnest_run`.
    """

    __slots__ = ("_held", "_text")

    def __init__(self, typ: Any) -> None:
        super().__init__(typ, guard=False)
        self._held: list[Any] = []
        self._text: str | None = None

    def copy(self) -> Self:
        twin = self.from_checkpoint(self._text)
        twin._held = list(self._held)
        return twin

    def checkpoint(self) -> Any:
        if self._text is None and self._held:
            self._text = json.dumps(encode(self._held[0], self.key or "value"))
        return super().checkpoint() if self._text is None else self._text

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = type(self)(self.typ)
        channel.key = self.key
        channel._text = checkpoint if isinstance(checkpoint, str) else None
        return channel

    def is_available(self) -> bool:
        return bool(self._held or self._text)

    def get(self) -> Any:
        if not self._held:
            if self._text is None:
                raise EmptyChannelError
            self._held = [decode(json.loads(self._text))]
        return self._held[0]

    def update(self, values: Sequence[Any]) -> bool:
        for value in values:
            self._held, self._text = [self._merged(value)], None
        return bool(values)

    def _merged(self, value: Any) -> Any:
        return value


class _StateChannel(_ValueChannel):
    __slots__ = ()

    def _merged(self, value: Any) -> Any:
        if isinstance(value, WholeState):
            return dict(value)
        old = self.get() if self.is_available() else {}
        return {**old, **value} if isinstance(value, Mapping) else old


class Public(TypedDict, total=False):
    value: Annotated[Any, _ValueChannel]
    state: Annotated[dict[str, Any], _StateChannel]
    messages: Annotated[list[AnyMessage], add_messages]


class Kept(TypedDict, total=False):
    """Written only when there is a checkpointer."""

    harnest_run: dict[str, Any] | None
    """The unfinished run: its snapshot, and whether it is paused."""
    harnest_tasks: Annotated[Sequence[str], Topic(str)]
    """What each node of a wide step achieved, for the commit that follows."""


class Whole(Public, Kept, total=False):
    harnest_settled: str
    """The state that the last completed run left (T6)."""
