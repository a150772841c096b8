"""The parameters that LangChain hides from the model, and the values that Harnest gives them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from harnest._model.context import GraphContext
from harnest._model.schemas import schema_for
from harnest.agent._tools.frameworks import (
    MISSING,
    is_instance,
    is_subclass,
    not_in_state,
    not_provided,
    provided,
)

_TOOLS = "langchain_core.tools.base"
_TOOL_NODE = "langgraph.prebuilt.tool_node"


@dataclass(frozen=True)
class Injected:
    """A hidden parameter."""

    name: str
    source: Literal["name", "call_id", "state", "runtime", "config"]
    is_required: bool
    key: str | None = None
    """The field that an `InjectedState` names."""
    model: type | None = None
    """The dataclass or pydantic model as which the whole state is wanted."""


def injected(name: str, annotation: Any, *, is_required: bool) -> Injected | None:
    """How a parameter with this annotation is filled, or `None` if the model fills it."""
    for part in _parts(annotation):
        if _marks(part, _TOOL_NODE, "InjectedState"):
            model = next(filter(_is_model, _parts(annotation)), None)
            return Injected(name, "state", is_required, getattr(part, "field", None), model)
        if _marks(part, _TOOLS, "InjectedToolCallId"):
            return Injected(name, "call_id", is_required)
        if is_subclass(part, _TOOL_NODE, "ToolRuntime"):
            return Injected(name, "runtime", is_required)
        if is_subclass(part, "langchain_core.runnables.config", "RunnableConfig"):
            return Injected(name, "config", is_required)
    for part in _parts(annotation):  # Last, as the marks above are subclasses of these.
        if any(_marks(part, _TOOLS, m) for m in ("InjectedToolArg", "_DirectlyInjectedToolArg")):
            return Injected(name, "name", is_required)
    return None


def _parts(annotation: Any) -> Iterator[Any]:
    """The annotation, its metadata, and the members of a union."""
    yield annotation
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for each in get_args(annotation):
            yield from _parts(each)
    elif type(annotation).__name__ == "TypeAliasType":
        yield from _parts(annotation.__value__)


def _is_model(part: Any) -> bool:
    return isinstance(part, type) and (
        dataclasses.is_dataclass(part) or is_subclass(part, "pydantic.main", "BaseModel")
    )


def _marks(part: Any, module: str, name: str) -> bool:
    return is_subclass(part, module, name) or is_instance(part, module, name)


def values_of(tool: str, hidden: Iterable[Injected], context: GraphContext) -> dict[str, Any]:
    """The value of each hidden parameter, except those that are left to their defaults."""
    values = {}
    for each in hidden:
        if (value := _value_of(each, context)) is not MISSING:
            values[each.name] = value
        elif each.is_required:
            raise not_in_state(tool, each.key) if each.key else not_provided(tool, each.name)
    return values


def _value_of(parameter: Injected, context: GraphContext) -> Any:
    match parameter.source:
        case "call_id":
            return call_id(context)
        case "config":
            return config_of(context)
        case "runtime":
            return _runtime(context)
        case "state" if parameter.key:
            return context.state.get(parameter.key, MISSING)
        case "state":
            state = dict(context.state)
            return schema_for(parameter.model).validate(state) if parameter.model else state
    return provided(parameter.name, context)


def call_id(context: GraphContext) -> str:
    """Unlike a model's ids, the task's key is never used for another call."""
    return context.key or "call"


def config_of(context: GraphContext) -> Any:
    """A `RunnableConfig` whose `configurable` holds the keys or the attributes of `deps`."""
    from langchain_core.runnables import ensure_config

    deps = context.deps
    if not isinstance(deps, Mapping):
        names = [*getattr(deps, "__dict__", ()), *getattr(deps, "_fields", ())]
        if dataclasses.is_dataclass(deps):  # It may have slots.
            names += [field.name for field in dataclasses.fields(deps)]
        deps = {name: getattr(deps, name) for name in names if not name.startswith("_")}
    return ensure_config({"configurable": dict(deps)})


def _runtime(context: GraphContext) -> Any:
    from langgraph.prebuilt import ToolRuntime

    store = provided("store", context)
    return ToolRuntime(
        state=dict(context.state),
        context=context.deps,
        config=config_of(context),
        stream_writer=lambda _: None,  # As in LangGraph, while nobody asks for custom events.
        tool_call_id=call_id(context),
        store=None if store is MISSING else store,
    )
