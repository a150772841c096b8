"""What is known of each part of a program at import, and what its tasks pass one another."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NotRequired, TypedDict
from weakref import WeakValueDictionary

from google.adk.apps import App
from google.adk.memory import InMemoryMemoryService
from google.adk.sessions import InMemorySessionService
from google.adk.workflow import BaseNode, RetryConfig
from pydantic import BaseModel

from harnest import GraphContext
from harnest.backend import aio, message_of
from harnest_adk._importing.artifacts import UsersArtifacts

_RECENT = 256

_TURNS: WeakValueDictionary[Any, asyncio.Lock] = WeakValueDictionary()
"""By event loop and run."""


def run_of(context: GraphContext) -> str:
    """What tells the run from any other, even one with its id."""
    return context.key.rpartition(":")[0]


async def call_sync(run: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """ADK calls a `def` on its event loop, so no two overlap. Ours must not be blocked (S6), so
    those of one run take turns in threads.

    The wait for a turn counts towards no timeout, and one that times out gives up its turn (E1).
    """
    turn = _TURNS.setdefault((asyncio.get_running_loop(), run), asyncio.Lock())
    with aio.Wait(aio.current_clock()) as wait:
        async with turn:
            wait.end()
            return await aio.in_thread(partial(function, **arguments))


class Program:
    """One imported app."""

    def __init__(self, app: App) -> None:
        self.app = app
        self.memory = InMemoryMemoryService()
        self.sessions = InMemorySessionService()
        self.artifacts = UsersArtifacts()
        self.leaves: dict[str, Any] = {}
        """By its key, the `Slot` of each node that is a function or a tool."""
        self._recent: OrderedDict[str, Any] = OrderedDict()

    def remember(self, key: str, thing: object) -> None:
        """Keep what is no data for a later task, which has to do without it in another process."""
        self._recent[key] = thing
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)

    def recall(self, key: str) -> Any:
        return self._recent.get(key)

    def error_as_data(self, error: BaseException, key: str) -> dict[str, str]:
        self.remember(key, error)
        return {"key": key, "type": type(error).__name__, "message": message_of(error)}

    def error_from(self, data: dict[str, str]) -> Exception:
        """The very error, or one with its class's name and its message."""
        error: Exception = self.recall(data["key"])
        return error or type(data["type"], (Exception,), {})(data["message"])


def app_of(program: App | BaseNode) -> App:
    if isinstance(program, App):
        return program
    return App.model_construct(name=program.name, root_agent=program, plugins=[])


@dataclass(frozen=True)
class Site:
    """Where an agent or a node stands in its program. ADK runs it differently in each place."""

    program: Program
    is_quiet: bool = False
    """Whether it is inside an `AgentTool`, and so in a session of its own."""
    workflow: str = ""
    """The name of the workflow that it is in."""
    path: str = ""
    """The names of the nodes around it."""
    state_schema: type[BaseModel] | None = field(default=None, repr=False)
    node: BaseNode | None = field(default=None, repr=False)
    """The agent that is a workflow's node, if it is that or is below it."""
    is_in_root_team: bool = False
    """Whether it is the root `LlmAgent`, or has only such above it. These hand over for good,
    while others wait for the agent that they have transferred to."""
    is_branch: bool = False
    """Whether its parent is a `ParallelAgent`, which stops it as soon as it escalates."""

    def retry_of(self, agent: BaseNode) -> RetryConfig | None:
        """ADK tries an agent again only where it runs that as a node."""
        return agent.retry_config if self.is_in_root_team or agent is self.node else None

    @property
    def can_pause(self) -> bool:
        is_alone = self.node is not None and not getattr(self.node, "sub_agents", None)
        return not self.is_quiet and (self.is_in_root_team or is_alone)


class Frame(TypedDict):
    """An `LlmAgent` that has begun and not ended."""

    agent: str
    said: str
    """Its text so far, for its `output_key`."""
    has_ended: bool
    """ADK's `end_invocation`, of which each agent has its own."""


class NodeRun(TypedDict):
    """What an agent that is a workflow's node has been given, and has given so far."""

    input: Any
    is_said: bool
    """Whether that is a model's text, which ADK strips when it resumes."""
    input_id: str
    first_input_id: str
    parent: str
    run: int
    has_paused: bool
    output: Any
    route: Any


class Place(TypedDict):
    """Where a task stands in an invocation. It is the value that agents pass one another."""

    session: str
    """The program's name, which tells its events from those of other imports in the same graph.
    Inside an `AgentTool`, that and what tells the call from others, after a slash."""
    invocation: str
    branch: str | None
    path: str | None
    """ADK's `node_path`."""
    frames: list[Frame]
    escalated: bool
    """Whether an event has escalated since the innermost `LoopAgent` began."""
    step: str
    """What an `LlmAgent` is to do next, or `"done"` from an agent that has ended."""
    node: NotRequired[NodeRun]
    variables: NotRequired[str]
    """Where the run's memory has the context variables that callbacks have set."""
    worker: NotRequired[str]
    """The `path` of the innermost parallel worker, and a slash."""
    attempt: NotRequired[int]
    laps: NotRequired[int]
    waiting: NotRequired[list[Any]]
    """The calls of the model's latest reply that are still to be made. Each is a list of its
    tool, arguments and id, the tool's description and parameters, and `tool_calls.py`'s data."""
    open: NotRequired[list[Any]]
    """The calls that wait for a person."""
    target: NotRequired[str]
    """The agent to hand over to once they have their answers."""
    error: NotRequired[dict[str, str]]
