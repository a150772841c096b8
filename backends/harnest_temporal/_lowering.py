"""A plan as the things that a Temporal worker registers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from temporalio import workflow

from harnest.backend import Plan, remote
from harnest_temporal._activities import Activities
from harnest_temporal._driver import Tolerance
from harnest_temporal._limits import PENDING_CALLS
from harnest_temporal._workflow import GraphWorkflow


@dataclass(frozen=True)
class Lowered:
    """For `Worker(client, task_queue=..., workflows=[it.workflow], activities=it.activities)`."""

    name: str
    """The workflow's type, which is the graph's name."""
    workflow: type
    activities: list[Callable[..., Any]]


def lower(
    plan: Plan, deps: Any, tolerance: Tolerance, shared: remote.StoreClient | None = None
) -> Lowered:
    split = remote.RemotePlan(plan, PENDING_CALLS)
    # The SDK wants `run` defined on the class itself, which it tells by name and module.
    members = {"plan": split, "tolerance": tolerance, "__module__": GraphWorkflow.__module__}
    cls = type(GraphWorkflow.__name__, (GraphWorkflow,), members)
    # The sandbox would import the class anew, and a plan holds closures that no import can give.
    defined = workflow.defn(name=plan.name, sandboxed=False)(cls)
    return Lowered(plan.name, defined, Activities(split, deps, shared).definitions())
