"""What the steps do. The last of a step's nodes to finish commits it, and goes on to the next."""

import asyncio
from dataclasses import dataclass
from typing import Any, TypeAlias

import anyio
from pydantic_graph import BaseNode, End, Graph, GraphRunContext, Step

from harnest.backend import Host, Message, Plan, Scope, cancel
from harnest_pydantic_graph._session import Input, Session

Node: TypeAlias = BaseNode[Any, Any, Any]
Context: TypeAlias = GraphRunContext[Session | None, Any]


@dataclass
class Layout:
    plan: Plan
    graphs: dict[Plan, Graph]
    steps: dict[str, Step]
    fork: Step
    deps: Any


@dataclass
class Visit(Host):
    """What the nodes of one execution of a graph share."""

    layout: Layout
    scope: Scope
    session: Session
    is_hosted: bool

    async def advance(self) -> Node | End[Any]:
        nodes = await self.scope.advance()
        if not nodes:
            return End(self.session.close(self.scope.run) if self.is_hosted else None)
        if len(nodes) == 1:
            return self.go_to(nodes[0])
        return self.layout.fork.as_node([Dispatch(self.go_to(node)) for node in nodes])

    def go_to(self, node: str) -> Node:
        return self.layout.steps[node].as_node(Task(self, node))

    async def run_graph(self, scope: Scope) -> None:
        await self.layout.graphs[scope.plan].run(inputs=scope, state=self.session)

    def say(self, message: Message) -> None:
        self.session.on_message(message)


@dataclass
class Enter(Node):
    """Takes a scope from a `Runner` or a parent graph. Any other input starts or answers a run."""

    layout: Layout
    given: Any

    async def run(self, ctx: Context) -> Node | End[Any]:
        layout, session = self.layout, ctx.state or Session(is_kept=False)
        if isinstance(self.given, Scope):
            return await Visit(layout, self.given, session, is_hosted=False).advance()
        given = self.given if isinstance(self.given, Input) else Input(self.given)
        run = session.open(layout.plan, given, layout.deps if ctx.deps is None else ctx.deps)
        return await Visit(layout, run.scope, session, is_hosted=True).advance()


@dataclass
class Task(Node):
    visit: Visit
    node: str

    async def run(self, ctx: Context) -> Node | End[Any]:
        work = asyncio.create_task(self.visit.scope.run_node(self.node, self.visit))
        try:
            await asyncio.shield(work)
        finally:
            with anyio.CancelScope(shield=True):  # anyio would cancel the tidying up too (E4).
                await cancel(work)
        if self.visit.scope.check_in(self.node):
            return await self.visit.advance()
        return self.visit.layout.fork.as_node([])  # A fork of nothing is how a branch ends.


@dataclass
class Dispatch(Node):
    target: Node

    async def run(self, ctx: Context) -> Node:
        return self.target
