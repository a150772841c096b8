"""E3: a node's `SystemExit` is its failure, while a signal handler's stops the program."""

import asyncio
import signal
import sys
from functools import partial
from typing import Annotated

import anyio
import pytest
from common import chain
from google.adk.workflow import FunctionNode
from langchain_core.runnables import RunnableLambda
from pydantic import AfterValidator, BaseModel

from harnest import Node, Pause, ResumeError, Runner, ValueTypeError, register_type
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall
from harnest.worker import Worker


def exits(node_input: str) -> str:
    sys.exit(3)


async def exits_async(node_input: str) -> str:
    sys.exit(3)


@pytest.mark.parametrize(
    ("code", "ending"), [(None, "code 0"), (-1, "code -1"), ("No file.", "code 1: No file.")]
)
def test_the_exit_code_is_stored_and_read_back(code, ending, tmp_path):
    graph = chain(bad=lambda _: sys.exit(code))
    result = Runner(graph, store=tmp_path).run()
    stored = Runner(graph, store=tmp_path).get(result.run_id).error
    message = f"Node 'bad' failed: SystemExit: sys.exit was called with exit {ending}"
    assert str(result.error) == str(stored) == message
    assert result.error.__cause__.code == code
    assert type(stored.__cause__).__name__ == "SystemExit"


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, GeneratorExit, BaseException])
def test_a_worker_fails_the_run_and_goes_on(kind, tmp_path):
    async def work(text):
        if text == "bad":
            raise kind
        return text

    runner = Runner(chain(work=work), store=tmp_path)
    for text in ("bad", "good"):
        runner.submit(text, run_id=text)
    asyncio.run(Worker(runner).serve(until_idle=True))
    assert [runner.get(text).status for text in ("bad", "good")] == ["failed", "completed"]


@pytest.mark.parametrize("function", [exits, exits_async])
@pytest.mark.parametrize(
    ("backend", "wrap"),
    [("adk", lambda function: FunctionNode(func=function)), ("langgraph", RunnableLambda)],
)
def test_a_frameworks_own_node_that_exits_fails(backend, wrap, function):
    error = asyncio.run(Runner(chain(own=wrap(function)), backend).arun("x")).error
    assert (error.node, error.__cause__.code) == ("own", 3)


@pytest.mark.parametrize("function", [exits, exits_async])
def test_a_tool_that_exits_is_a_failed_call(function):
    def script(request):
        return repr(request.results) if request.results else ToolCall("tool", node_input="x")

    agent = Agent("a", ScriptedModel(script), tools=[tool(function, name="tool", timeout=60)])
    assert "exit code 3" in asyncio.run(Runner(chain(a=agent)).arun("hi")).output


def test_a_nodes_own_tasks_work_as_ever():
    async def node(value):
        unstarted = asyncio.create_task(asyncio.sleep(60))
        unstarted.cancel()
        async with anyio.create_task_group() as group:
            group.start_soon(anyio.sleep_forever)
            await asyncio.sleep(0)
            group.cancel_scope.cancel()
        return unstarted.cancelled(), await asyncio.wait_for(asyncio.sleep(0, value), 60)

    assert asyncio.run(Runner(chain(node=node)).arun("x")).output == (True, "x")


def test_the_programs_own_task_still_exits():
    async def main():
        await Runner(chain(nap=asyncio.sleep)).arun(0)
        await asyncio.gather(exits_async("x"), return_exceptions=True)

    with pytest.raises(SystemExit):
        asyncio.run(main())


def forgets_its_arguments(number, frame):
    del number, frame
    sys.exit(7)


def uninstalls_itself(number, frame):
    signal.signal(number, signal.SIG_DFL)
    sys.exit(7)


async def is_terminated(value):
    signal.raise_signal(signal.SIGTERM)


async def is_terminated_in_a_task(value):
    await asyncio.gather(is_terminated(value))


@pytest.mark.parametrize(
    "handler",
    [partial(lambda code, *_: sys.exit(code), 7), forgets_its_arguments, uninstalls_itself],
)
@pytest.mark.parametrize(
    "node", [is_terminated, is_terminated_in_a_task, Node(is_terminated, timeout=60)]
)
def test_a_signal_handler_that_exits_stops_the_program(handler, node, tmp_path):
    runner = Runner(chain(node=node), store=tmp_path)
    usual = signal.signal(signal.SIGTERM, handler)
    try:
        with pytest.raises(SystemExit, match="7"):
            asyncio.run(runner.arun(run_id="r"))
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert runner.get("r").status == "running"


def test_ctrl_c_in_an_async_node_stops_the_program():
    async def is_interrupted(value):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)  # asyncio raises only at the second.

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(Runner(chain(node=is_interrupted)).arun())


def test_an_exit_in_an_encoder_or_an_answers_validator_is_an_error():
    class Odd:
        pass

    class Strict(BaseModel):
        n: Annotated[int, AfterValidator(sys.exit)]

    register_type(Odd, lambda odd: sys.exit(3), lambda data: Odd())
    runner = Runner(chain(ask=lambda _: Pause("?", schema=Strict)))
    with pytest.raises(ValueTypeError, match="exit code 3"):
        runner.run(Odd())
    paused = runner.run()
    with pytest.raises(ResumeError, match="exit code 4"):
        runner.resume(paused.run_id, {paused.pauses[0].id: {"n": 4}})
