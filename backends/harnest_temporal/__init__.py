"""The Temporal backend: a run is a workflow, and each task an activity."""

from harnest.backend import require

with require("temporalio", "temporalio", backend="temporal", oldest="1.38"):
    from harnest_temporal._backend import backend
    from harnest_temporal._lowering import Lowered

__all__ = ["Lowered", "backend"]
