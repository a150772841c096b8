"""Tasks, errors and stream events as JSON data, on their way to another process."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace

from harnest import events
from harnest._core.appended import trees_of
from harnest._core.failures import original_of
from harnest._core.formats import Data, filled
from harnest._core.plan import Action
from harnest._core.progress import Caller
from harnest._core.retries import is_retried
from harnest._core.task import Task, View
from harnest._model.nodes import Retry
from harnest._storage.records import read_error, write_error
from harnest._values import decode_or_keep, encode
from harnest.errors import HarnestError
from harnest.events import StreamEvent

_EVENTS = {
    cls.kind: cls for cls in StreamEvent.__subclasses__() if cls is vars(events)[cls.__name__]
}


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
        **filled(retry_after=data.get("retry_after"), _is_final=data.get("final")),
    )
    return error


def pack_task(task: Task, with_context: bool) -> Data:
    """The task, without its action. What it may read goes along only `with_context`."""
    data = {"node": task.path, "value": task.input, "pause": task.pause_id}
    data |= filled(answers=list(task.answers))
    return data | {"context": _pack_context(task)} if with_context else data


def _pack_context(task: Task) -> Data:
    view = task.view
    return {
        "run_id": view.run_id,
        "node": task.path,
        "attempt": task.attempt,
        "key": task.key,
        "view": [view.step, view.input, trees_of(view.state), dict(view.outputs)],
        "parent": view.parent and _pack_context(view.parent),
    } | filled(steps_left=view.steps_left, **view.caller._asdict())


def unpack_task(data: Data, action: Action) -> Task:
    node, position, *redone = data["pause"].split("-")
    blank = {"run_id": "", "attempt": 1, "view": [0, None, {}, {}], "parent": None}
    context = data.get("context") or blank | {"node": data["node"], "key": f":{position}"}
    task = _unpack_context(context, action, int(redone[0]) if redone else 0)
    return replace(task, node=node, input=data["value"], answers=data.get("answers", ()))


def _unpack_context(data: Data, action: Action, redone: int = 0) -> Task:
    prefix, _, position = data["key"].rpartition(":")
    parent = data["parent"] and _unpack_context(data["parent"], Action(None))
    step, input, state, outputs = data["view"]
    view = View(data["run_id"], prefix, redone, step, input, state, outputs, parent)
    view.transcript = data.get("transcript", ())
    view.steps_left = data.get("steps_left", 0)
    view.caller = Caller(data.get("session_id"), data.get("user_id"))
    address = tuple(map(int, position.split(".")))
    return Task(address, "", data["node"], action, None, view, data["attempt"])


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
