"""What the nodes of one execution of a workflow share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event, EventActions

from harnest.backend import Names, Plan, Scope
from harnest_adk._internals import trace_children_in
from harnest_adk._session import MARK, HostedSession, as_state

_ATTRIBUTE = "_harnest_visit"


class Layout:
    """What the nodes of one workflow know of it. Not a dataclass, which pydantic would open."""

    def __init__(self, plan: Plan, names: Names, exit: str, deps: Any) -> None:
        self.plan = plan
        self.names = names
        self.exit = exit
        self.deps = deps

    def __deepcopy__(self, memo: object) -> "Layout":
        return self


@dataclass
class Visit:
    layout: Layout
    scope: Scope
    session: HostedSession | None
    """`None` when a `Runner` or a parent graph owns the run, and reads how it ended."""
    interrupted: bool = False
    """ADK has interrupted one of its own nodes, so the step will end in another invocation."""

    @staticmethod
    def of(ctx: Context) -> "Visit | None":
        """`None` in a resumed invocation, where ADK has skipped the nodes that it replays."""
        return getattr(ctx.parent_ctx, _ATTRIBUTE, None)

    def attach(self, ctx: Context) -> "Visit":
        # The workflow's context lasts exactly as long as this execution of it.
        workflow = ctx.parent_ctx
        assert workflow
        Visit.leave(workflow)
        setattr(workflow, _ATTRIBUTE, self)
        if self.session:
            inside = self.scope.run.trace_under(workflow.telemetry_context.otel_context)
            if inside:
                trace_children_in(workflow, inside)
        return self

    @staticmethod
    def leave(workflow: Context) -> None:
        visit: Visit | None = getattr(workflow, _ATTRIBUTE, None)
        if visit and visit.session:
            visit.scope.run.leave()

    async def advance(self, ctx: Context, output: Any = None) -> Event:
        """Commit the step. The event carries its writes, and routes to what runs next."""
        nodes = await self.scope.advance()
        targets = [self.layout.names[node] for node in nodes]
        if self.session and not targets:
            targets = [self.layout.exit]
        event = self.routing(ctx, targets, output)

        run = self.scope.run
        if self.session:
            settled = [said.text for said in run.take_messages()]
            event.custom_metadata = {MARK: {"messages": settled}}
            self.session.commit(ctx, run, event)
            if self.scope.status == "paused" or self.session.is_resumable:
                self.session.keep(ctx, run, event)
        elif not self.scope.path:
            event.actions.state_delta = as_state(run.changes)  # For ADK's own agents to read.
        return event

    def routing(self, ctx: Context, targets: Sequence[str], output: Any) -> Event:
        assert ctx.parent_ctx
        # Back to the workflow's branch, or each lap of a loop with a fork would go one deeper.
        branch = ctx.parent_ctx.branch or ""
        return Event(output=output, branch=branch, actions=EventActions(route=list(targets)))
