"""The keys of a lowered graph's state."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Annotated, Any, Self

from langchain_core.messages import AnyMessage
from langgraph.channels import Topic, UntrackedValue
from langgraph.config import get_config
from langgraph.errors import EmptyChannelError
from langgraph.graph.message import add_messages
from langgraph.types import Command
from pydantic import BaseModel
from typing_extensions import TypedDict  # Pydantic refuses typing's before Python 3.12.

from harnest.backend import BackendError, Tree, adopt, decode_state, encode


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
            self._held = [self._read(json.loads(self._text))]
        return self._held[0]

    def update(self, values: Sequence[Any]) -> bool:
        for value in values:
            self._held, self._text = [self._merged(value)], None
        return bool(values)

    def _read(self, tree: Tree) -> Any:
        return adopt(tree)

    def _merged(self, value: Any) -> Any:
        return value


class _StateChannel(_ValueChannel):
    __slots__ = ()

    def _read(self, tree: Tree) -> Any:
        return read_state(tree)

    def _merged(self, value: Any) -> Any:
        if isinstance(value, WholeState):
            return dict(value)
        old = self.get() if self.is_available() else {}
        return {**old, **value} if isinstance(value, Mapping) else old


def read_state(tree: Tree) -> dict[str, Any]:
    """Key by key, so that one value which cannot be read spoils no other (V5)."""
    return decode_state(dict(tree["value"]) if "$harnest" in tree else tree)


class Public(TypedDict, total=False):
    value: Annotated[Any, _ValueChannel]
    state: Annotated[dict[str, Any], _StateChannel]
    messages: Annotated[list[AnyMessage], add_messages]


class Given(Public, total=False):
    harnest_input: dict[str, Any] | None
    """What this call was given, until its run starts. `value` may still be the last call's."""


class Kept(TypedDict, total=False):
    """Written only when there is a checkpointer."""

    harnest_run: dict[str, Any] | None
    """The run under way: its snapshot and its status."""
    harnest_tasks: Annotated[Sequence[str], Topic(str)]
    """What each node of a wide step achieved, for the commit that follows."""


class Whole(Given, Kept, total=False):
    harnest_settled: str
    """The state before the latest run, for the next to start from if that one fails (T6)."""


def with_input(given: Any) -> Any:
    """A call's input, with `state` held back: the thread must not take it if the run is refused."""
    if given is None or isinstance(given, Command):
        return given
    if isinstance(given, BaseModel) or is_dataclass(given):  # A parent graph's state.
        given = vars(given)
    if not isinstance(given, Mapping):
        raise BackendError(
            f"The input is a {type(given).__name__}, but a LangGraph graph takes a dict: "
            "{'value': ...} or {'messages': [...]}."
        )
    _check_keys(given)
    noted = {key: given[key] for key in ("value", "state") if key in given}
    noted["is_chat"] = "value" not in given and bool(given.get("messages"))
    return {key: given[key] for key in given if key != "state"} | {"harnest_input": noted}


def _check_keys(given: Mapping[str, Any]) -> None:
    """LangGraph drops the keys that a graph lacks, which here are mostly meant as its state."""
    lost = [key for key in given if key not in Whole.__annotations__ and key != "__interrupt__"]
    if not lost:
        return
    with suppress(RuntimeError):
        get_config()
        return  # A parent graph passes all of its own state.
    text = (
        f"The input has the key {lost[0]!r}, but this graph takes 'value', 'messages' and 'state'. "
        f"Write {{'value': ...}}, or {{'state': {{{lost[0]!r}: ...}}}}."
    )
    if given.keys().isdisjoint(Public.__annotations__):
        raise BackendError(text)
    warnings.warn(text, stacklevel=4)
