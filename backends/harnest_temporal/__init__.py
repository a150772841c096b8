"""The Temporal backend: a run is a workflow, and each task an activity."""

import os

from harnest import BackendError
from harnest.backend import require

try:
    with require("temporalio", "temporalio", backend="temporal", oldest="1.38"):
        from harnest_temporal._backend import backend
        from harnest_temporal._lowering import Lowered
except BackendError as error:  # With no SDK to read a profile, only these show an intent.
    error.is_unconfigured = not {"TEMPORAL_ADDRESS", "TEMPORAL_PROFILE"} & os.environ.keys()
    raise

__all__ = ["Lowered", "backend"]
