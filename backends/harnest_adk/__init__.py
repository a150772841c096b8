"""The Google ADK backend: a graph becomes a `google.adk.workflow.Workflow`."""

from harnest.backend import require

with require("google.adk", "google-adk", backend="adk", oldest="2.17.1"):
    from harnest_adk._backend import backend

__all__ = ["backend"]
