"""The backend's entry points: `Graph.build("adk")`, and a `Runner`'s driver."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.adk.workflow import BaseNode, Workflow
from google.genai import types
from pydantic import Field

from harnest.backend import Capabilities, Driver, Plan, Scope
from harnest_adk._lowering import lower
from harnest_adk._session import as_state


class AdkBackend:
    framework = "google-adk"
    capabilities = Capabilities(level=1)

    def owns(self, node: object) -> bool:
        return isinstance(node, BaseNode)

    def build(self, plan: Plan, *, deps: Any = None) -> Workflow:
        return lower(plan, deps)

    def driver(self, plan: Plan) -> Driver:
        workflow = lower(plan)
        has_own_nodes = any(node.own for each in plan.walk() for node in each.nodes.values())

        async def drive(scope: Scope) -> None:
            sessions = InMemorySessionService() if has_own_nodes else _ForgetfulSessions()
            root = _Root(name="harnest", workflow=workflow, scope=scope)
            runner = Runner(node=root, session_service=sessions, auto_create_session=True)
            events = runner.run_async(
                user_id="harnest",
                session_id=scope.run.id,
                new_message=types.Content(role="user", parts=[types.Part(text="")]),
                state_delta=as_state(scope.run.state) if has_own_nodes else None,
            )
            async with aclosing(events):
                async for _ in events:
                    pass

        return drive


class _Root(BaseNode):
    """Hands a `Runner`'s scope to the workflow, as a nested graph's node does."""

    rerun_on_resume: bool = True
    workflow: Workflow
    scope: Scope = Field(exclude=True)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        await ctx.run_node(self.workflow, self.scope)
        yield None


class _ForgetfulSessions(InMemorySessionService):
    """ADK scans a session's events before each node. If no node reads them, keep none."""

    async def append_event(self, session: Session, event: Event) -> Event:
        return event


backend = AdkBackend()
