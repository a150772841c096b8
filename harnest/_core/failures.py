"""From what an attempt raised to the task's error, and on to a `Failure` (E2, E3)."""

import os

from harnest._core.task import Task
from harnest._model.replies import Failure
from harnest._support.exits import Carried, describe, message_of
from harnest._values import Tree, encode
from harnest._values.foreign_types import advice_on
from harnest.errors import HarnestError, NodeError, UnreadableValueError

_OUR_CODE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def error_of(task: Task, raised: BaseException) -> HarnestError:
    """The task's error, if its attempt raised this. The traceback begins in the user's code."""
    if isinstance(raised, UnreadableValueError) and raised.node is None:
        raised.node, raised.args = task.path, (f"Node {task.path!r} failed. {raised}",)
    if isinstance(raised, HarnestError):
        return raised
    if isinstance(raised, Carried) and raised.__cause__:
        raised = raised.__cause__
    trace = raised.__traceback__
    while trace and trace.tb_frame.f_code.co_filename.startswith(_OUR_CODE):
        trace = trace.tb_next
    reason = describe(raised) + advice_on(raised)
    error = NodeError(f"Node {task.path!r} failed: {reason}", node=task.path)
    error.__cause__ = raised.with_traceback(trace)
    return error


def original_of(error: HarnestError) -> BaseException:
    """What the user's code raised, if it did."""
    return error.__cause__ if isinstance(error, NodeError) and error.__cause__ else error


def is_catchable(error: HarnestError) -> bool:
    """A value that cannot be read leaves the run as it is, until its class is fixed (V5)."""
    return not isinstance(error, UnreadableValueError)


def failure_tree(task: Task, error: HarnestError) -> Tree:
    """What an `ERROR` edge carries, or a `Map` collects."""
    original = original_of(error)
    kind, text = type(original).__name__, message_of(original)
    tree = encode(Failure(error.node or task.path, kind, text, None))
    tree["value"]["input"] = task.input
    return tree
