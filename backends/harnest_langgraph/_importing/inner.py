"""The checkpoints of graphs that a node's own code calls, such as an agent inside a tool.

LangGraph runs those, and they expect their parent's checkpointer. Each task lends them one,
and a task that pauses keeps what is in it. So they go on where they stood, in any process.
"""

from collections import defaultdict
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Send

from harnest import UnsupportedError, ValueTypeError
from harnest.backend import trees
from harnest_langgraph._importing.internals import as_data, outlasts_its_call
from harnest_langgraph._messages import plain

REMEMBERS = (
    "It calls a graph that was compiled with checkpointer=True. Add that graph as a node instead."
)

_SEND = "(send)"
_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id")
_TABLES = ("writes", "blobs", "transcripts", "transcript_entries")


class _Copies:
    """A serialiser that copies values as data, so a pause stores them as it does any (V4, V6)."""

    def dumps_typed(self, obj: Any) -> tuple[str, Any]:
        return "copy", _copy(_without_sends(plain(obj)))

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return _with_sends(_copy(data[1]))


class TaskSaver(InMemorySaver):
    """Starts with what `kept` gave in an earlier run of the task, if there was one."""

    serde: Any = _Copies()

    def __init__(self, kept: dict[str, Any] | None) -> None:
        # Every task makes one, and the base class takes longer to check its serialiser than a step.
        self.storage, self.writes = defaultdict(lambda: defaultdict(dict)), defaultdict(dict)
        self.blobs, self.transcripts, self.transcript_entries = {}, {}, {}
        for thread, namespaces in kept["storage"].items() if kept else ():
            self.storage[thread].update(namespaces)
        for table in _TABLES if kept else ():
            getattr(self, table).update(kept and kept[table])

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if outlasts_its_call(config):
            raise UnsupportedError(f"An imported node cannot be run. {REMEMBERS}")
        return super().get_tuple(config)

    def put(self, config: RunnableConfig, *checkpoint: Any, **more: Any) -> RunnableConfig:
        """The base class would store the config's other keys too, and those are `deps`."""
        given = config["configurable"]
        place = {key: given[key] for key in _PLACE if key in given}
        return super().put({"configurable": place}, *checkpoint, **more)

    def kept(self) -> dict[str, Any] | None:
        if not self.storage:
            return None
        storage = {thread: dict(namespaces) for thread, namespaces in self.storage.items()}
        return {"storage": storage} | {table: dict(getattr(self, table)) for table in _TABLES}


def _copy(value: Any) -> Any:
    try:
        return trees.decode(trees.encode(value))
    except ValueTypeError:  # That matters only if the task pauses, and is reported then.
        return value


def _without_sends(value: Any) -> Any:
    if isinstance(value, Send):
        return {_SEND: [value.node, plain(value.arg)]}
    if isinstance(value, BaseException):
        return repr(value)
    if type(value) is list:
        return list(map(_without_sends, value))
    if type(value) is dict:
        return {key: _without_sends(item) for key, item in value.items()}
    return as_data(value)


def _with_sends(value: Any) -> Any:
    if type(value) is list:
        return list(map(_with_sends, value))
    return Send(*value[_SEND]) if type(value) is dict and _SEND in value else value
