"""A run's entries as JSON records, and back. Part of the stored format."""

import builtins
from dataclasses import dataclass
from typing import Any, TypeAlias

from harnest import errors
from harnest._core import formats
from harnest._core.formats import Data, filled
from harnest._core.ledger import Outcome
from harnest._core.progress import (
    Answered,
    Clocked,
    Committed,
    Dropped,
    Entered,
    Entry,
    Finished,
    Overwritten,
    Told,
)
from harnest._support.masking import masked_text
from harnest._support.tracebacks import last_frames
from harnest._values import Tree
from harnest.errors import HarnestError, StateConflictError


@dataclass(slots=True)
class Checkpoint:
    """A run's whole progress, so that reading it can begin here."""

    shape: list[Data]
    progress: Data


@dataclass(slots=True)
class Ended:
    """The run completed with `output`, or failed with `error`."""

    output: Tree = None
    error: Data | None = None


@dataclass(slots=True)
class Interrupted:
    """The run's caller walked away from it (T6)."""


Logged: TypeAlias = Entry | Checkpoint | Ended | Interrupted | Data
"""What a journal holds: an entry, or already its record."""


def write_record(entry: Logged, keep_appended: bool = False) -> Data:
    """`keep_appended` is for a `Packer`, which has no need of a copy of each version of a list."""
    match entry:
        case Finished(outcome=outcome):
            return {
                "kind": "task",
                "step": entry.step,
                "node": entry.node,
                "input": entry.input,
                **formats.write_outcome(outcome),
                **filled(error=outcome.error and write_error(outcome.error), at=[*entry.address]),
                "index": entry.index,
                **filled(usage=entry.usage, requests=[*entry.requests]),
                "attempts": entry.attempts,
                "started": round(entry.started, 6),
                "duration": round(entry.duration, 6),
            }
        case Committed(address, commit):
            return _record("commit", address) | formats.write_commit(commit, keep_appended)
        case Entered(address, node, input, ledger, messages):
            begun = {"node": node, "input": input} | formats.write_ledger(ledger)
            return (
                _record("enter", address)
                | begun
                | filled(messages=formats.write_messages(messages, input))
            )
        case Answered(address, step, index, outcome):
            where = {"step": step, "index": index}
            return _record("answer", address) | where | formats.write_outcome(outcome)
        case Clocked(address, attempt, spent):
            return _record("clock", address) | {"attempt": attempt, "spent": spent}
        case Dropped(address, step, indexes):
            return _record("drop", address) | {"step": step, "indexes": list(indexes)}
        case Overwritten(address, dropped, state):
            return _record("state", address) | filled(dropped=list(dropped), state=state)
        case Told(count, early):
            return {"kind": "told", "count": count, "early": list(early)}
        case Checkpoint(shape, progress):
            step = progress["step"]
            return {"kind": "checkpoint", "step": step, "progress": progress, "graph": shape}
        case Ended(output, error):
            return {"kind": "end", "output": output} | filled(error=error)
        case Interrupted():
            return {"kind": "interrupt"}
    return entry


def _record(kind: str, address: tuple[int, ...]) -> Data:
    return {"kind": kind} | filled(at=list(address))


def read_record(data: Data) -> Entry | Checkpoint | Ended | Interrupted:
    address = tuple(data.get("at", ()))
    match data["kind"]:
        case "task":
            failed = "error" in data and Outcome(error=read_error(data["error"]))
            rest = ("step", "node", "input", "attempts", "started", "duration")
            outcome = failed or formats.read_outcome(data)
            history: list[Any] = [*(data[name] for name in rest), data.get("requests", ())]
            return Finished(address, data["index"], outcome, data.get("usage"), *history)
        case "commit":
            return Committed(address, formats.read_commit(data))
        case "enter":
            ledger, messages = formats.read_ledger(data), formats.read_messages(data, data["input"])
            return Entered(address, data["node"], data["input"], ledger, messages)
        case "answer":
            return Answered(address, data["step"], data["index"], formats.read_outcome(data))
        case "clock":
            return Clocked(address, data["attempt"], data["spent"])
        case "drop":
            return Dropped(address, data["step"], data["indexes"])
        case "state":
            return Overwritten(address, data.get("dropped", ()), data.get("state", {}))
        case "told":
            return Told(data["count"], data["early"])
        case "checkpoint":
            return Checkpoint(data["graph"], data["progress"])
        case "end":
            return Ended(data["output"], data.get("error"))
        case "interrupt":
            return Interrupted()
    raise ValueError(f"{data['kind']!r} is no kind of record")


def top_step(data: Data) -> int | None:
    """The step of the top graph that a record is about, if it is about one."""
    if "at" in data:
        return int(data["at"][0])
    return None if data["kind"] == "checkpoint" else data.get("step")


def write_error(error: HarnestError) -> Data:
    if written := getattr(error, "_as_written", None):  # By the process that had the real one.
        return dict(written)
    ours = next(cls for cls in type(error).__mro__ if cls.__module__ == errors.__name__)
    data: Data = {"type": ours.__name__, "message": masked_text(error)} | filled(node=error.node)
    if isinstance(error, StateConflictError):
        data |= {"key": error.key, "nodes": list(error.nodes)}
    if cause := error.__cause__:
        base = next(cls for cls in type(cause).__mro__ if cls.__module__ == "builtins")
        data["cause"] = {
            "type": type(cause).__name__,
            "module": type(cause).__module__,
            "base": base.__name__,
            "message": masked_text(cause),
            "traceback": masked_text(cause, last_frames(cause.__traceback__)),
        }
    return data


def read_error(data: Data) -> HarnestError:
    cls: Any = getattr(errors, data["type"]) if data["type"] in errors.__all__ else HarnestError
    error: HarnestError = cls(data["message"])
    error.node = data.get("node")
    if isinstance(error, StateConflictError):
        error.key, error.nodes = data["key"], tuple(data["nodes"])
    if "cause" in data:
        error.__cause__ = _stand_in(data["cause"])
    return error


def _stand_in(data: Data) -> BaseException:
    """An exception with the name, text and built-in base of one whose class is not at hand (V4)."""
    base: Any = vars(builtins).get(data["base"])
    if not (isinstance(base, type) and issubclass(base, Exception)) or base is ExceptionGroup:
        base = Exception
    message = data["message"]
    cause: BaseException = base.__new__(base)
    cause.args = (message,)
    if base.__name__ != data["type"] or base.__str__ is not Exception.__str__:
        members = {"__module__": data["module"], "__str__": lambda _: message}
        cause = base.__new__(type(data["type"], (base,), members))
        cause.args = (message,)
    if data["traceback"]:
        cause.add_note(f"Raised at:\n{data['traceback'].rstrip()}")
    return cause
