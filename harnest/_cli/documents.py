"""Results as plain JSON, for `--json` and for showing to people.

Made from trees, not values, so that a stored run can be shown without its classes.
"""

import json
from typing import Any

from harnest._cli.exits import error_document
from harnest._result import Result
from harnest._values import TAG, Tree, decode

_BOOKKEEPING = ("$unset", "$private", "$extra")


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


def shown(document: Any, indent: int | None = 2) -> str:
    """Text as it is, and anything else as JSON."""
    return document if type(document) is str else as_json(document, indent)


def as_json(document: Any, indent: int | None = None) -> str:
    return json.dumps(document, indent=indent, ensure_ascii=False)


def result_document(result: Result) -> dict[str, Any]:
    return {
        "run_id": result.run_id,
        "status": result.status,
        "output": plain(result._output) if result.status == "completed" else None,
        "error": error_document(result.error) if result.error else None,
        "pauses": [
            {
                "id": question.id,
                "node": question.node,
                "prompt": plain(question.prompt),
                "choices": [name for name, _ in question.choices] if question.choices else None,
                "schema": plain(question.json_schema),
            }
            for question in result._questions
        ],
        "state": {key: plain(tree) for key, tree in result._state.items()},
        "messages": result.messages,
        "steps": result.steps,
        "outputs": plain(result._outputs),
    }
