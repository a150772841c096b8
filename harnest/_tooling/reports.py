"""Errors and state as the command line and Studio show them."""

import ast
import importlib
import os
import traceback
from collections.abc import Mapping
from typing import Any

from harnest._compiler.importing import OriginalResult
from harnest._model.attachments import summary_of
from harnest._model.chat import ChatMessage
from harnest._support.exits import message_of
from harnest._support.masking import masked_text
from harnest._values import TAG, Tree, dump, encode
from harnest.errors import HarnestError, NotPortableError, ValueTypeError

_MACHINERY = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(importlib.__file__) + os.sep,
    "<frozen importlib",
    ast.__file__,
)
"""How the files of frames that are no part of a user's traceback begin."""

PRUNED_SINCE = "A prune has since erased words from these messages."


def keyed(trees: Mapping[str, Tree]) -> Tree:
    """The tree of a dict of these, such as a state, in which even `TAG` is an ordinary key."""
    return {TAG: "dict", "value": list(map(list, trees.items()))} if TAG in trees else dict(trees)


def message_document(message: ChatMessage) -> dict[str, Any]:
    calls = [
        {
            "id": call.id,
            "name": call.name,
            "arguments": dump(encode(call.unparsed or call.arguments)),
        }
        for call in message.calls
    ]
    return {
        "role": message.role,
        "author": message.author,
        "text": message.text,
        "attachments": list(map(summary_of, message.attachments)),
        "calls": calls,
        "tool": message.tool,
        "failed": message.failed,
    }


def error_document(error: HarnestError) -> dict[str, Any]:
    document = {"type": type(error).__name__, "message": str(error), "node": error.node}
    if isinstance(error, NotPortableError):
        return document | {"not_portable": not_portable(error)}
    return document


def not_portable(error: NotPortableError) -> list[dict[str, str | None]]:
    """Each part that cannot be imported. Its `node` is `None` if that is the whole program."""
    problems = error.problems or [(error.node or "", str(error))]
    return [{"node": node or None, "reason": reason} for node, reason in problems]


def original_error(result: OriginalResult) -> dict[str, Any] | None:
    """As `error_document`, for whatever a framework raised."""
    if (error := result.error) is None:
        return None
    return {"type": type(error).__name__, "message": message_of(error), "node": None}


def original_tree(value: object) -> Tree:
    """A framework may return what is no data. The imported graph has then failed, and says why."""
    try:
        return encode(value)
    except ValueTypeError:
        return "(not data)"


def users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_MACHINERY)]
    return masked_text(error, "".join(report.format()).rstrip())
