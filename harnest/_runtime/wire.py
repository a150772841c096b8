"""Errors, contexts and stream events as JSON data, on their way to another process."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from harnest import events
from harnest._core.appended import trees_of
from harnest._core.formats import Data, filled
from harnest._model.context import GraphContext
from harnest._model.nodes import Retry
from harnest._runtime.attempts import is_retried, original_of
from harnest._runtime.views import StepView, task_context
from harnest._storage.records import read_error, write_error
from harnest._values import decode_or_keep, encode
from harnest.errors import HarnestError
from harnest.events import StreamEvent

_EVENTS = {
    cls.kind: cls for cls in StreamEvent.__subclasses__() if cls is vars(events)[cls.__name__]
}
_PLACE = ("run_id", "node", "attempt", "key")


def pack_error(error: HarnestError, retries: Sequence[Retry] = ()) -> Data:
    """With all that only the real exception can tell, such as which of `retries` it is for."""
    wait = getattr(original_of(error), "retry_after", None)
    return {"error": write_error(error), "class": type(error).__name__} | filled(
        retried=[number for number, retry in enumerate(retries) if is_retried(error, retry)],
        retry_after=isinstance(wait, int | float) and math.isfinite(wait) and wait,
    )


def unpack_error(data: Data, retries: Sequence[Retry] = ()) -> HarnestError:
    error = read_error(data["error"])
    if type(error).__name__ != data["class"]:  # A subclass, whose name a `Failure` shows.
        error.__class__ = type(data["class"], (type(error),), {})
    vars(error)["_as_written"] = data["error"]
    vars(original_of(error)).update(
        _is_one_of=[retry.on for n, retry in enumerate(retries) if n in data.get("retried", ())],
        **filled(retry_after=data.get("retry_after")),
    )
    return error


def pack_context(context: GraphContext) -> Data:
    view: StepView = vars(context)["_view"]
    return {
        **{name: getattr(context, name) for name in _PLACE},
        "view": [view.step, view.input, trees_of(view.state), dict(view.outputs)],
        "parent": context.parent and pack_context(context.parent),
    }


def unpack_context(data: Data, deps: Any) -> GraphContext:
    parent = data["parent"] and unpack_context(data["parent"], deps)
    place = {name: data[name] for name in _PLACE}
    return task_context(StepView(*data["view"]), deps=deps, parent=parent, **place)


def pack_event(event: StreamEvent) -> Data:
    data: Data = {"kind": event.kind}
    for field in fields(event):
        value = getattr(event, field.name)
        data[field.name] = value and pack_error(value) if field.name == "error" else encode(value)
    return data


def unpack_event(data: Data) -> StreamEvent:
    cls: type[StreamEvent] = _EVENTS[data["kind"]]
    parts: Data = {each.name: data[each.name] for each in fields(cls)}
    for name, part in parts.items():
        parts[name] = part and unpack_error(part) if name == "error" else decode_or_keep(part)
    return cls(**parts)
