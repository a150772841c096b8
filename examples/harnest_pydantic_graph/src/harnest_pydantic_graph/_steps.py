"""What the steps do. Each runs one task, and the last to finish commits and goes on."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import anyio
from pydantic_graph import BaseNode, End, Graph, GraphRunContext, Step

from harnest import Message
from harnest.backend import Driver, Execution, Plan, Task, aio, trees

Node: TypeAlias = BaseNode[Any, Any, Any]


@dataclass
class Lowered:
    graph: Graph
    steps: dict[str, Step]
    fork: Step


@dataclass
class StepDriver(Driver):
    """Runs the top graph, each nested graph and each `Map` as a run of a lowered graph."""

    lowered: dict[Plan, Lowered]
    on_message: Callable[[Message], None] = lambda message: None

    async def drive(self, execution: Execution) -> None:
        await self.lowered[execution.plan].graph.run(inputs=Advance(self, execution))

    def emit(self, message: Message) -> None:
        self.on_message(message)


@dataclass
class Advance(Node):
    driver: StepDriver
    execution: Execution
    unfinished: int = 0

    async def run(self, ctx: GraphRunContext[Any, Any]) -> Node | End[Any]:
        if not (tasks := await self.execution.advance()):
            return End(None if self.execution.task else trees.decode(self.execution.output))
        self.unfinished, lowered = len(tasks), self.driver.lowered[self.execution.plan]
        jumps = [lowered.steps[task.node].as_node(RunTask(self, task)) for task in tasks]
        return jumps[0] if len(jumps) == 1 else lowered.fork.as_node([*map(Jump, jumps)])


@dataclass
class RunTask(Node):
    advance: Advance
    task: Task

    async def run(self, ctx: GraphRunContext[Any, Any]) -> Node | End[Any]:
        driver, execution = self.advance.driver, self.advance.execution
        work = asyncio.create_task(execution.run(self.task, driver))
        try:
            await asyncio.shield(work)
        finally:
            with anyio.CancelScope(shield=True):  # anyio would cancel the tidying up too (E4).
                await aio.cancel(work)
        self.advance.unfinished -= 1
        if self.advance.unfinished:  # A fork of nothing is how a branch ends.
            return driver.lowered[execution.plan].fork.as_node([])
        return await self.advance.run(ctx)


@dataclass
class Jump(Node):
    target: Node

    async def run(self, ctx: GraphRunContext[Any, Any]) -> Node:
        return self.target
