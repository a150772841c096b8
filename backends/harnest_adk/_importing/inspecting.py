"""What a program's own functions may do, as far as their code shows.

ADK's parallel work shares one state, so `state["n"] += 1` in two branches counts twice. Harnest's
tasks each have the state of their step. So work that may read the state takes turns, which is one
of the orders that ADK could have run it in. Where the code does not show, it is taken to read.
"""

import dis
import inspect
from collections.abc import Callable, Iterator
from enum import IntEnum
from types import CodeType
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.apps import App
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.workflow import BaseNode, FunctionNode, Workflow

from harnest_adk._importing import internals

AGENT_CALLBACKS = ("before_agent", "after_agent")
MODEL_CALLBACKS = ("before_model", "after_model", "on_model_error")
TOOL_CALLBACKS = ("before_tool", "after_tool", "on_tool_error")

_STATELESS = {
    *("agent_name", "invocation_id", "user_id", "user_content", "function_call_id", "branch"),
    *("tool_confirmation", "request_confirmation", "resume_inputs", "attempt_count", "run_id"),
    *("node_path", "route", "output", "search_memory", "run_config"),
}
_ACTIONS = ("escalate", "skip_summarization", "transfer_to_agent", "route")


class StateUse(IntEnum):
    NONE = 0
    WRITES = 1
    """It only sets keys."""
    READS = 2


def callbacks_of(agent: BaseAgent, app: App, *kinds: str) -> list[Callable[..., Any]]:
    """The agent's own, and those of the app's plugins."""
    own = [each for kind in kinds for each in getattr(agent, f"canonical_{kind}_callbacks", ())]
    return own + [each for plugin in app.plugins for each in defined_by(plugin, *kinds)]


def defined_by(plugin: BasePlugin, *kinds: str) -> list[Callable[..., Any]]:
    methods = {name: getattr(plugin, name) for name in (f"{kind}_callback" for kind in kinds)}
    return [
        m for n, m in methods.items() if getattr(m, "__func__", m) is not getattr(BasePlugin, n)
    ]


def tools_of(agent: BaseAgent) -> list[BaseTool | BaseToolset]:
    given: list[Any] = agent.tools if isinstance(agent, LlmAgent) else []
    return [t if isinstance(t, BaseTool | BaseToolset) else FunctionTool(t) for t in given]


def use_by_callbacks(agent: BaseAgent, app: App, *kinds: str) -> StateUse:
    uses = [StateUse.NONE]
    for kind in kinds:
        for callback in callbacks_of(agent, app, kind):
            name, at = ("tool_context", 2) if "tool" in kind else ("callback_context", 0)
            names = [*_parameters(callback)]
            uses.append(_use(callback, name if name in names or len(names) <= at else names[at]))
    return max(uses)


def state_use(thing: object, app: App) -> StateUse:
    """By a tool, an agent or a node, and all that is inside it."""
    if isinstance(thing, AgentTool):
        return state_use(thing.agent, app)
    if isinstance(thing, BaseAgent):
        own = use_by_callbacks(thing, app, *AGENT_CALLBACKS, *MODEL_CALLBACKS, *TOOL_CALLBACKS)
        return max([own, *(state_use(each, app) for each in (*tools_of(thing), *thing.sub_agents))])
    if isinstance(thing, Workflow):
        inner = thing.graph.nodes if thing.graph else ()
        return max((state_use(each, app) for each in inner), default=StateUse.NONE)
    if isinstance(thing, BaseNode) and (worker := internals.worker_of(thing)):
        return state_use(worker[0], app)
    if not (found := internals.function_of(thing)):
        return StateUse(0 if type(thing).__module__.startswith("google.adk.") else StateUse.READS)
    function, name = found
    use = _use(function, name) if name in _parameters(function) else StateUse.NONE
    return StateUse.READS if use and has_state_parameters(thing) else use


def has_state_parameters(node: object) -> bool:
    if not (isinstance(node, FunctionNode) and (found := internals.function_of(node))):
        return False
    return node.parameter_binding == "state" and bool(
        {*_parameters(found[0])} - {found[1], "node_input"}
    )


def is_blocking(thing: object) -> bool:
    """Whether it is a `def`, which ADK runs to its end before any other work."""
    if not (found := internals.function_of(thing)):
        return False
    function = inspect.unwrap(found[0])
    return not (internals.is_async_callable(function) or inspect.isasyncgenfunction(function))


def mentions(thing: object, name: str) -> bool:
    """Whether the function of a node or a tool has that global or attribute in its code."""
    function = (internals.function_of(thing) or [None])[0]
    while function and not hasattr(function := inspect.unwrap(function), "__code__"):
        function = getattr(function, "func", None)
    return bool(function and any(name in code.co_names for code in _codes(function.__code__)))


def strings_in(function: Callable[..., Any]) -> list[str]:
    """The constants of its code that are text."""
    codes = _codes(function.__code__) if hasattr(function, "__code__") else ()
    return [each for code in codes for each in code.co_consts if isinstance(each, str)]


def keys_set_by(function: Callable[..., Any]) -> list[str]:
    """Those that its code has as `state["key"] = ...`."""
    steps = [*dis.get_instructions(function.__code__)] if hasattr(function, "__code__") else []
    return [
        key.argval
        for state, key, store in zip(steps, steps[1:], steps[2:], strict=False)
        if (state.argval, key.opname, store.opname) == ("state", "LOAD_CONST", "STORE_SUBSCR")
    ]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        return [*inspect.signature(function).parameters]
    except (TypeError, ValueError):
        return []


def _use(function: Callable[..., Any], name: str) -> StateUse:
    """What `function` does through its parameter `name`."""
    code = getattr(function, "__code__", None)
    if not code or name not in code.co_varnames or name in code.co_cellvars:
        return StateUse.READS
    steps, use = [*dis.get_instructions(code)], StateUse.NONE
    for at, step in enumerate(steps):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "FAST" not in step.opname or name not in names:
            continue
        first, second, third = [*steps[at + 1 : at + 4], step, step, step][:3]
        if names[-1] != name or not first.opname.endswith(("_ATTR", "_METHOD")):
            return StateUse.READS
        if first.argval == "state" and third.opname == "STORE_SUBSCR":
            use = StateUse.WRITES
        elif first.argval not in _STATELESS and (
            first.argval != "actions" or second.argval not in _ACTIONS
        ):
            return StateUse.READS
    return use
