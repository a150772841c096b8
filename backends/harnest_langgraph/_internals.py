"""The uses of LangGraph that go past its public API."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_SCRATCHPAD,
    RESERVED,
)
from langgraph.constants import END, START
from langgraph.pregel._read import PregelNode
from langgraph.pregel._utils import find_subgraph_pregel
from langgraph.pregel.protocol import PregelProtocol

from harnest_langgraph._unheard import Unheard


def is_reserved(name: str) -> bool:
    return name in RESERVED or name in (START, END)


def has_checkpointer(config: RunnableConfig) -> bool:
    """The graph's own or, in a subgraph, its parent's."""
    return config["configurable"].get(CONFIG_KEY_CHECKPOINTER) is not None


def without_checkpointer(config: RunnableConfig) -> RunnableConfig:
    return {**config, "configurable": {**config["configurable"], CONFIG_KEY_CHECKPOINTER: None}}


def limits_in(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "recursion_limit": config.get("recursion_limit") or DEFAULT_RECURSION_LIMIT,
        "max_concurrency": config.get("max_concurrency"),
    }


def is_default(recursion_limit: int) -> bool:
    """In later releases, the default's class tells it from a caller's choice of the same number."""
    default = DEFAULT_RECURSION_LIMIT
    return isinstance(recursion_limit, type(default)) and recursion_limit == default


def skip_idle_callbacks(node: PregelNode) -> None:
    assert node.node
    node.node = Unheard(node.node, [node.bound, *node.flat_writers])


def subgraph_in(node: object) -> PregelProtocol[Any] | None:
    return find_subgraph_pregel(node) if isinstance(node, Runnable) else None


# `interrupt()` gives a task one open question at a time, under an id that changes when the task
# is started anew, and replays a bad answer for ever. So we raise the interrupts ourselves, and
# read `Command(resume=...)` from where `interrupt()` does.


def answers_by_id(config: RunnableConfig) -> dict[str, Any] | None:
    found: dict[str, Any] | None = config["configurable"].get(CONFIG_KEY_RESUME_MAP)
    return found


def bare_answer(config: RunnableConfig) -> Any:
    """That of `Command(resume=answer)`, or `None`."""
    return config["configurable"][CONFIG_KEY_SCRATCHPAD].get_null_resume(True)
