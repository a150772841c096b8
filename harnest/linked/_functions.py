"""The nodes that call a function."""

import sys
from collections.abc import Awaitable, Callable, Iterable
from copy import copy, deepcopy
from functools import partial
from inspect import isawaitable
from typing import Any, Final, overload

from harnest._support.clocks import within
from harnest._support.exits import message_of
from harnest.errors import GraphError
from harnest.linked._base import LinkedNode, Next, executes_as
from harnest.linked._nodes import BaseNode, name_of_function, require
from harnest.linked._state import LAST_ERROR, GraphState

WHOLE_STATE: Final = "__state__"


class ToolNode(BaseNode):
    """Calls `tool_function` with the values of `input_keys`, and sets `output_key` to the result.

    The key `"__state__"` stands for the `GraphState` itself. With no `output_key`, a dict that the
    function returns is merged into the state. If the function raises, or is a tool that takes
    longer than its `timeout`, this sets `last_error` to the message and goes to `error_node`.
    """

    def __init__(
        self,
        tool_function: Callable[..., Any],
        input_keys: Iterable[str],
        output_key: str | None,
        next_node: BaseNode | None,
        error_node: BaseNode | None = None,
        *,
        name: str | None = None,
    ) -> None:
        require(self, "tool_function", tool_function, callable(tool_function), "a function")
        require(self, "output_key", output_key, isinstance(output_key, str | None), "a state key")
        refuse_approval(self, tool_function)
        self.tool_function = tool_function
        self.input_keys = state_keys(self, "input_keys", input_keys)
        self.output_key = output_key
        self.next_node = next_node
        self.error_node = error_node
        self.name = name

    def execute(self, state: GraphState) -> Next:
        # A missing key is a fault of the wiring, which no error_node could correct.
        arguments = [state if key == WHOLE_STATE else state[key] for key in self.input_keys]
        try:
            result = _call(self.tool_function, arguments, state)
        except Exception as error:
            return self._fail(error, state)
        return self._keep_later(result, state) if isawaitable(result) else self._keep(result, state)

    async def _keep_later(self, running: Awaitable[Any], state: GraphState) -> BaseNode | None:
        try:
            result = await running
        except Exception as error:
            return self._fail(error, state)
        return self._keep(result, state)

    def _keep(self, result: Any, state: GraphState) -> BaseNode | None:
        if self.output_key is not None:
            state.set(self.output_key, result)
        elif isinstance(result, dict):
            state.update(result)
        return self.next_node

    def _fail(self, error: Exception, state: GraphState) -> BaseNode | None:
        state.set(LAST_ERROR, message_of(error) or type(error).__name__)  # Routers test its truth.
        state._has_failed = self.error_node is None
        return self.error_node

    def _known_successors(self) -> list[LinkedNode | None] | None:
        return [self.next_node, self.error_node] if executes_as(self, ToolNode) else None

    def _catches_errors(self) -> bool:
        return True

    def _may_strand(self) -> bool:
        return self.error_node is None

    def _default_name(self) -> str:
        return name_of_function(self.tool_function) or super()._default_name()


class FunctionalNode(BaseNode):
    """Calls `func` with the state, and sets `output_key`, if there is one, to the result."""

    def __init__(
        self,
        func: Callable[[GraphState], Any],
        output_key: str | None = None,
        next_node: BaseNode | None = None,
        *,
        name: str | None = None,
    ) -> None:
        require(self, "func", func, callable(func), "a function of the state")
        require(self, "output_key", output_key, isinstance(output_key, str | None), "a state key")
        refuse_approval(self, func)
        self.func = func
        self.output_key = output_key
        self.next_node = next_node
        self.name = name
        self.__name__, self.__doc__ = self._default_name(), func.__doc__

    def execute(self, state: GraphState) -> Next:
        result = _call(self.func, [state], state)
        return self._keep_later(result, state) if isawaitable(result) else self._keep(result, state)

    async def _keep_later(self, running: Awaitable[Any], state: GraphState) -> BaseNode | None:
        return self._keep(await running, state)

    def _keep(self, result: Any, state: GraphState) -> BaseNode | None:
        if self.output_key is not None:
            state.set(self.output_key, result)
        return self.next_node

    def _known_successors(self) -> list[LinkedNode | None] | None:
        return [self.next_node] if executes_as(self, FunctionalNode) else None

    def _default_name(self) -> str:
        return name_of_function(self.func) or super()._default_name()


@overload
def node(output_key: Callable[[GraphState], Any], /) -> FunctionalNode: ...
@overload
def node(
    output_key: str | None = None, next_node: BaseNode | None = None, *, name: str | None = None
) -> Callable[[Callable[[GraphState], Any]], FunctionalNode]: ...
def node(
    output_key: Any = None, next_node: BaseNode | None = None, *, name: str | None = None
) -> Any:
    """Make a `FunctionalNode` of a function of the state, as `@node` or `@node(...)`."""
    if callable(output_key):
        return FunctionalNode(output_key, None, next_node, name=name)
    return partial(FunctionalNode, output_key=output_key, next_node=next_node, name=name)


def state_keys(owner: BaseNode, option: str, given: Iterable[str]) -> list[str]:
    """`given` as a list. A set is refused, as its order differs between processes."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str | set)
    keys = list(given) if is_list else []
    is_fine = is_list and all(isinstance(key, str) for key in keys)
    require(owner, option, given, is_fine, "a list of state keys")
    return keys


def refuse_approval(owner: object, function: object) -> None:
    if (tool := _tool_inside(function)) and tool.approval:
        raise GraphError(
            f"{type(owner).__name__}: {function!r} needs approval, which only an Agent asks for. "
            "Pass its .function to call it unasked, or after a HumanJuryNode."
        )


def _tool_inside(function: object) -> Any:
    # Slow to import, and needed only if loaded.
    tools = sys.modules.get("harnest.agent._tools.functions")
    return tools and tools.tool_inside(function)


def _call(function: Callable[..., Any], arguments: list[Any], state: GraphState) -> Any:
    """The function's result, or an awaitable of it."""
    if (tool := _tool_inside(function)) and tool.timeout:
        return _call_within(tool.timeout, function, arguments, state)
    return function(*arguments)


async def _call_within(
    seconds: float, function: Callable[..., Any], arguments: list[Any], state: GraphState
) -> Any:
    """A thread that is given up on goes on running, so the function works on a copy of `state`."""
    from harnest.agent._tools.usable import result_of

    draft = copy(state)
    shared = {id(state): draft, id(state.context): state.context}
    draft.__dict__, arguments = deepcopy((vars(state), arguments), shared)
    result = await within(seconds, partial(result_of, partial(function, *arguments)))
    vars(state).update(vars(draft))
    return result
