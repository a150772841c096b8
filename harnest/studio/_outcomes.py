"""A run's result, as the page shows it."""

from harnest._core.result import OpenPause, Result, encoded, open_pause
from harnest._tooling.reports import keyed
from harnest._values import Tree, dump
from harnest.studio._replies import Reply, Value, failure

_MOST_MESSAGES = 200
_MOST_PAUSES = 100


def as_it_is(tree: Tree) -> Tree:
    return tree


def outcome(result: Result, prefix: str = "") -> Reply:
    """`prefix` tells its values from those of other results in the same reply."""
    output, state, _, questions = encoded(result)
    is_completed = result.status == "completed"
    return {
        "status": result.status,
        "steps": result.steps,
        "output": Value(f"{prefix}output", output) if is_completed else None,
        "error": result.error and failure(result.error),
        "state": Value(f"{prefix}state", keyed(state)),
        "messages": messages(result.messages, prefix),
        "message_count": len(result.messages),
        "pauses": [pause(open_pause(each, as_it_is), prefix) for each in questions[:_MOST_PAUSES]],
        "pause_count": len(questions),
        "usage": result.usage,
    }


def messages(texts: list[str], prefix: str = "") -> list[Value]:
    last = range(len(texts))[-_MOST_MESSAGES:]
    return [Value(f"{prefix}message.{number}", texts[number]) for number in last]


def pause(asked: OpenPause, prefix: str = "") -> Reply:
    """`asked` holds trees."""
    return {
        "id": asked.id,
        "node": asked.node,
        "prompt": Value(f"{prefix}pause.{asked.id}", asked.prompt),
        "choices": asked.choices,
        "schema": dump(asked.schema),
        "otherwise": asked.otherwise,
    }
