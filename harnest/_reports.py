"""Values and errors as the command line and Studio show them.

Made from trees, not values, so that a stored run can be shown without its classes.
"""

import ast
import importlib
import json
import os
import traceback
from collections.abc import Mapping
from typing import Any

from harnest._values import TAG, Tree, decode
from harnest.errors import HarnestError

_BOOKKEEPING = ("$unset", "$private", "$extra")
_MACHINERY = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(importlib.__file__) + os.sep,
    "<frozen importlib",
    ast.__file__,
)
"""How the files of frames that are no part of a user's traceback begin."""


def plain(tree: Tree) -> Any:
    """The JSON that a reader expects for a value. Types that JSON lacks are not kept."""
    if type(tree) is list:
        return list(map(plain, tree))
    if type(tree) is not dict:
        return tree
    if TAG not in tree:
        return {key: plain(item) for key, item in tree.items()}
    parts = plain(tree["value"])
    match tree[TAG]:
        case "dict":
            found = {key if type(key) is str else json.dumps(key): item for key, item in parts}
            return found if len(found) == len(parts) else parts
        case "model":
            fields = {name: field for name, field in parts.items() if name not in _BOOKKEEPING}
            return fields | parts.get("$extra", {})
        case "enum":
            return parts[-1]
        case "model_json":
            return json.loads(parts)
        case "int":  # Python prints no more than 4,300 digits.
            return decode(tree) if len(parts) < 3500 else parts
        case "str":
            return decode(tree)
        case "datetime" | "time":
            return decode(tree).isoformat()
        case "timedelta":
            return decode(tree).total_seconds()
    return parts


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
