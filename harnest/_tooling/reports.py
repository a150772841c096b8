"""Errors and state as the command line and Studio show them."""

import ast
import importlib
import os
import traceback
from collections.abc import Mapping
from typing import Any

from harnest._values import TAG, Tree
from harnest.errors import HarnestError

_MACHINERY = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(importlib.__file__) + os.sep,
    "<frozen importlib",
    ast.__file__,
)
"""How the files of frames that are no part of a user's traceback begin."""


def keyed(trees: Mapping[str, Tree]) -> Tree:
    """The tree of a dict of these, such as a state, in which even `TAG` is an ordinary key."""
    return {TAG: "dict", "value": list(map(list, trees.items()))} if TAG in trees else dict(trees)


def error_document(error: HarnestError) -> dict[str, Any]:
    return {"type": type(error).__name__, "message": str(error), "node": error.node}


def users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_MACHINERY)]
    return "".join(report.format()).rstrip()
