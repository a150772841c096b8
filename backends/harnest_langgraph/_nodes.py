"""What the nodes of a lowered graph do."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Send

from harnest.backend import Task, trees
from harnest.errors import BackendError
from harnest_langgraph._calls import CALL, Call, Layout
from harnest_langgraph._driver import NodeDriver, Subgraphs
from harnest_langgraph._thread import ThreadCall

Keys: TypeAlias = dict[str, Any]
Work: TypeAlias = Callable[[Call, Keys, RunnableConfig], Awaitable[Command[str]]]

RECOMPILED = (
    "This graph was compiled again from its builder, which Harnest cannot follow. "
    "Pass the checkpointer to Graph.build('langgraph', checkpointer=...) instead."
)


class Step(Runnable[Keys, Command[str]]):
    """An async function as a node. A `RunnableLambda` would show in traces as a run of its own."""

    def __init__(self, work: Work) -> None:
        self._work = work

    async def ainvoke(self, input: Keys, config: Any = None, **kwargs: Any) -> Command[str]:
        if not (call := config["configurable"].get(CALL)):
            raise BackendError(RECOMPILED)
        config.update(call.root.limits)  # Lifted for our graph, not for those that its nodes call.
        return await self._work(call, input, config)

    def invoke(self, input: Keys, config: Any = None, **kwargs: Any) -> Command[str]:
        raise BackendError(RECOMPILED)  # A built graph's own sync methods run the async ones.


async def enter(layout: Layout, call: Call, keys: Keys, config: RunnableConfig) -> Command[str]:
    await call.begin(keys, config)
    if not call.execution and layout.halt:
        return Command(goto=layout.halt)
    return await _advance(layout, call, {}, config)


async def run_node(
    layout: Layout, node: str, subgraphs: Subgraphs, call: Call, keys: Keys, config: RunnableConfig
) -> Command[str]:
    execution = call.current(config)
    if "task" in keys:
        task = execution.task_at(keys["task"])
        update = await _run(task, subgraphs, call, config)
        call.save_task(task, config)
        return Command(update=update, goto=layout.commit)
    if call.alone is None:  # LangGraph has resumed the graph here.
        ready = [(task.node, task.index) for task in await execution.advance()]
        if len(ready) != 1 or ready[0][0] != node:
            return Command(goto=layout.commit)
        call.alone = ready[0][1]
    update = await _run(execution.task_at(call.alone), subgraphs, call, config)
    return await _advance(layout, call, update, config)


async def run_item(
    subgraphs: Subgraphs, call: Call, keys: Keys, config: RunnableConfig
) -> Command[str]:
    task = call.current(config).task_at(keys["task"])
    update = await _run(task, subgraphs, call, config)
    call.save_task(task, config)
    return Command(update=update)


async def commit(layout: Layout, call: Call, keys: Keys, config: RunnableConfig) -> Command[str]:
    call.current(config)
    call.load_tasks(config)
    return await _advance(layout, call, {}, config)


async def halt(layout: Layout, call: Call, keys: Keys, config: RunnableConfig) -> Command[str]:
    """It is this node that waits, as LangGraph runs an interrupted node again (P1)."""
    assert isinstance(call, ThreadCall)
    if (update := await call.halt(config)) is None:
        return await commit(layout, call, keys, config)
    return Command(update=update)


async def _run(task: Task, subgraphs: Subgraphs, call: Call, config: RunnableConfig) -> Keys:
    """Run a task, and give the update that shows its output."""
    execution, driver = call.current(config), NodeDriver(task, call, subgraphs, config)
    output = await driver.run(execution)
    if driver.crash:
        raise driver.crash
    if driver.interrupts and task.node in execution.suspended:
        raise GraphInterrupt(driver.interrupts)
    is_shown = call.root.is_hosted and execution.status_of(task) == "completed"
    return {"value": trees.decode(output)} if is_shown else {}


async def _advance(
    layout: Layout, call: Call, update: Keys, config: RunnableConfig
) -> Command[str]:
    """Commit the step, and go to what runs next."""
    execution = call.current(config)
    tasks = await execution.advance()
    update |= call.save_step(config)
    call.alone = tasks[0].index if len(tasks) == 1 else None
    goto: list[str | Send] = []
    if len(tasks) == 1:
        goto.append(layout.names[tasks[0].node])
    elif tasks:
        goto += (Send(layout.names[task.node], {"task": task.index}) for task in tasks)
    elif layout.halt and execution.status != "completed":
        goto.append(layout.halt)
    return Command(update=update or None, goto=goto)
