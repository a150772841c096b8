"""The plugin API: all that a backend may import from Harnest.

A backend lowers a `Plan` to its framework. Each of the framework's nodes calls into a `Scope`,
which holds every rule of the semantics; the backend only decides when, and carries the run.
docs/writing-a-backend.md lists the members of these classes that a backend may use.
"""

from harnest._compiler.capabilities import Capabilities, Capability
from harnest._compiler.registry import (
    Backend,
    Driver,
    backend_names,
    capabilities_of,
    load_backend,
    register_backend,
    require,
)
from harnest._core.pauses import read_answer
from harnest._core.plan import Plan
from harnest._core.result import OpenPause
from harnest._hosting import remote
from harnest._hosting.lowering import Names, decode_state, drawn_edges
from harnest._model.context import GraphContext
from harnest._model.edges import END, START
from harnest._model.replies import Event
from harnest._runtime.host import Host, Suspended
from harnest._runtime.listener import Listener
from harnest._runtime.run import Run
from harnest._runtime.runner import Runner
from harnest._runtime.scope import Scope
from harnest._support.blocking import block_on, iterate
from harnest._support.cancelling import cancel
from harnest._support.clocks import Clock, Wait, current_clock
from harnest._support.threads import in_thread
from harnest._values import Tree, adopt, decode, dump, encode, redact, unredact
from harnest.errors import (
    BackendError,
    HarnestError,
    MissingExtraError,
    ResumeError,
    UnsupportedError,
)
from harnest.events import Message
from harnest.worker import Worker

__all__ = [
    "END",
    "START",
    "Backend",
    "BackendError",
    "Capabilities",
    "Capability",
    "Clock",
    "Driver",
    "Event",
    "GraphContext",
    "HarnestError",
    "Host",
    "Listener",
    "Message",
    "MissingExtraError",
    "Names",
    "OpenPause",
    "Plan",
    "ResumeError",
    "Run",
    "Runner",
    "Scope",
    "Suspended",
    "Tree",
    "UnsupportedError",
    "Wait",
    "Worker",
    "adopt",
    "backend_names",
    "block_on",
    "cancel",
    "capabilities_of",
    "current_clock",
    "decode",
    "decode_state",
    "drawn_edges",
    "dump",
    "encode",
    "in_thread",
    "iterate",
    "load_backend",
    "read_answer",
    "redact",
    "register_backend",
    "remote",
    "require",
    "unredact",
]
