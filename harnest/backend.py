"""The plugin API. A backend imports this and Harnest's other public modules, and nothing private.

The core hands out `Task`s through an `Execution`, and a backend's `Driver` runs and shows them. A
built object also has a `Session`, which says what its framework has to save. Every rule of the
semantics is behind these four. docs/writing-a-backend.md lists the members that a backend may use.
"""

from harnest._compiler.capabilities import Capabilities, Capability
from harnest._compiler.registry import (
    Backend,
    backend_names,
    capabilities_of,
    load_backend,
    require,
)
from harnest._core.plan import Plan
from harnest._core.task import Task
from harnest._hosting import aio, calls, importing, remote, trees
from harnest._hosting.chat_log import ChatUpdate
from harnest._hosting.chat_session import ChatSession
from harnest._hosting.lowering import Names, drawn_edges
from harnest._hosting.session import Session
from harnest._runtime.execution import Driver, Execution
from harnest._runtime.executor import Suspended
from harnest._support.exits import message_of

__all__ = [
    "Backend",
    "Capabilities",
    "Capability",
    "ChatSession",
    "ChatUpdate",
    "Driver",
    "Execution",
    "Names",
    "Plan",
    "Session",
    "Suspended",
    "Task",
    "aio",
    "backend_names",
    "calls",
    "capabilities_of",
    "drawn_edges",
    "importing",
    "load_backend",
    "message_of",
    "remote",
    "require",
    "trees",
]
