"""What is used of LangChain's prebuilt agents beyond their public API.

A compiled agent does not list its middleware or its model. Its nodes' closures hold them.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

_PREBUILT = ("langchain.agents.factory", "langgraph.prebuilt.chat_agent_executor")

EXECUTE, AEXECUTE = "_execute_model_sync", "_execute_model_async"
"""In `create_agent`'s model node: what calls the model, inside all middleware."""
STATIC_MODEL = "static_model"
"""In `create_react_agent`'s: the prompt and the model, as a sequence."""


def variables_of(function: Any) -> dict[str, Any]:
    """Those in the closure of a prebuilt agent's function. Any other has none."""
    if type(function) is not FunctionType or function.__module__ not in _PREBUILT:
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != CellType()}


def with_variable(function: Any, name: str, value: Any) -> Any:
    """A copy of `function` that finds `value` under `name`."""
    cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
    closure = tuple(CellType(value) if each == name else cell for each, cell in cells)
    return FunctionType(function.__code__, function.__globals__, closure=closure)


def around_tools(node: Any, wrap: Callable[..., Any], awrap: Callable[..., Any]) -> Any:
    """A copy of a `ToolNode` that gives `wrap` its way to run a tool, inside all middleware.

    The public `wrap_tool_call` would change which errors the node handles.
    """
    node = copy(node)
    node.func, node.afunc = node._func, node._afunc
    node._execute_tool_sync = partial(wrap, node._execute_tool_sync)
    node._execute_tool_async = partial(awrap, node._execute_tool_async)
    return node


def needs_async(node: Any) -> bool:
    """Whether a tool, or a prebuilt node's middleware, model or prompt, has no sync form."""
    if isinstance(node, BaseTool):
        return _is_stub(node._run)
    if isinstance(node, ToolNode):
        wrap = node._wrap_tool_call
        return _has_stub(wrap) if wrap else bool(node._awrap_tool_call)
    found = variables_of(getattr(node, "func", None))
    prompt = getattr(found.get(STATIC_MODEL), "first", None)
    return bool(
        _has_stub(found.get("wrap_model_call_handler"))
        or _is_stub(getattr(found.get("model"), "_generate", None))
        or found.get("is_async_dynamic_model")
        or getattr(prompt, "func", True) is None
    )


def needs_sync(node: Any) -> bool:
    """Whether some middleware of a prebuilt node has no async form."""
    if isinstance(node, ToolNode):
        return _has_stub(node._awrap_tool_call)
    return _has_stub(variables_of(getattr(node, "afunc", None)).get("awrap_model_call_handler"))


def _has_stub(composed: Any) -> bool:
    return any(map(_is_stub, _methods_in(composed)))


def _methods_in(composed: Any) -> Iterator[MethodType]:
    if isinstance(method := getattr(composed, "__wrapped__", None), MethodType):
        yield method
    for inner in variables_of(composed).values():
        yield from _methods_in(inner)


def _is_stub(method: Any) -> bool:
    """As `AgentMiddleware` has for the form that a subclass leaves out."""
    code = getattr(method, "__code__", None)
    return bool(code and "NotImplementedError" in code.co_names)
