"""The backend's entry points: `Graph.build("adk")`, and a `Runner`'s driver."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, get_args

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.adk.workflow import BaseNode, Workflow
from google.genai import types
from pydantic import Field

from harnest import BackendError
from harnest.backend import Capabilities, Driver, Execution, Plan
from harnest_adk._importing import AdkImporter
from harnest_adk._internals import become_orchestrator
from harnest_adk._lowering import lower
from harnest_adk._tasks import Layout, StepLoop
from harnest_adk._typed_replies import AnswerFrom
from harnest_adk._workflow import Dependencies, HostedWorkflow


class AdkBackend:
    framework = "google-adk"
    capabilities = Capabilities(level=1)
    importer = AdkImporter()

    def owns(self, node: object) -> bool:
        return isinstance(node, BaseNode)

    def build(
        self, plan: Plan, *, deps: Any = None, answer_from: AnswerFrom | None = None
    ) -> Workflow:
        if answer_from not in (None, *get_args(AnswerFrom)):
            raise BackendError(f"answer_from must be 'user' or 'node_input', not {answer_from!r}.")
        layout, graph = lower(plan)
        return HostedWorkflow(
            name=plan.name,
            description=plan.description,
            edges=list(graph.edges),
            graph=graph,
            layout=layout,
            deps=Dependencies(deps),
            answer_from=answer_from,
        )

    def driver(self, plan: Plan) -> Driver:
        return _RunnerDriver(lower(plan)[0])


class _RunnerDriver(Driver):
    """Runs a `Runner`'s execution under ADK's runner, in a scratch session."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        nodes = (node for plan in layout.plan.walk() for node in plan.nodes.values())
        self._has_own_nodes = any(node.own for node in nodes)

    async def drive(self, execution: Execution) -> None:
        sessions = InMemorySessionService() if self._has_own_nodes else _ForgetfulSessions()
        root = _RunnerWorkflow(name=execution.plan.name, layout=self._layout, execution=execution)
        runner = Runner(
            app_name="harnest", node=root, session_service=sessions, auto_create_session=True
        )
        events = runner.run_async(
            user_id="harnest",
            session_id=execution.run_id,
            new_message=types.Content(role="user", parts=[types.Part(text="")]),
        )
        async with aclosing(events):
            async for _ in events:
                pass


class _RunnerWorkflow(Workflow):
    layout: Layout = Field(exclude=True, repr=False)
    execution: Execution = Field(exclude=True, repr=False)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        become_orchestrator(ctx)
        loop = StepLoop(ctx, self.execution, self.layout, None)
        await loop.run(await self.execution.advance())
        yield None


class _ForgetfulSessions(InMemorySessionService):
    """If no node reads a session's events, keep none."""

    async def append_event(self, session: Session, event: Event) -> Event:
        return event


backend = AdkBackend()
