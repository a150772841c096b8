"""The Google ADK backend: a graph becomes a `google.adk.workflow.Workflow`."""

from harnest.backend import require

require("google.adk", backend="adk", distribution="google-adk")

from harnest_adk._backend import backend  # noqa: E402

__all__ = ["backend"]
