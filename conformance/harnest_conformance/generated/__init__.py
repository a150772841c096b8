"""Generated graphs, run on real backends and compared with a reference interpreter."""

from harnest_conformance.generated._builder import build
from harnest_conformance.generated._comparing import replay
from harnest_conformance.generated._fuzzing import Report, fuzz
from harnest_conformance.generated._specs import (
    Act,
    Code,
    GraphSpec,
    JoinSpec,
    MapSpec,
    NodeSpec,
    Signal,
    Trial,
    When,
)

__all__ = [
    "Act",
    "Code",
    "GraphSpec",
    "JoinSpec",
    "MapSpec",
    "NodeSpec",
    "Report",
    "Signal",
    "Trial",
    "When",
    "build",
    "fuzz",
    "replay",
]
