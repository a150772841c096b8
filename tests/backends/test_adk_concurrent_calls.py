"""Two calls at once on one session never both act (H9)."""

import asyncio

import pytest
from adk_chat import Chat, results, text
from common import chain
from google.adk.plugins import BasePlugin
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.workflow import node
from sample_graphs import asking, noting

from harnest import RunBusyError


@pytest.fixture(params=["memory", "one service", "two services"])
def services(request, tmp_path):
    if request.param == "memory":
        return [InMemorySessionService()] * 2
    first, second = (SqliteSessionService(str(tmp_path / "sessions.db")) for _ in "12")
    return [first, first if request.param == "one service" else second]


@pytest.mark.parametrize("way", ["id", "text"])
def test_a_second_answer_is_refused_and_the_first_goes_on(services, way):
    paid = []

    async def main():
        started, release = asyncio.Event(), asyncio.Event()

        async def pay(answer):
            paid.append(answer)
            started.set()
            await release.wait()
            return answer

        one, other = (Chat(chain(ask=asking([]), pay=pay), each) for each in services)
        request = (await one.turn(text("hi"))).asked["ask"]
        reply = text if way == "text" else lambda answer: results({request: answer})
        first = asyncio.create_task(one.turn(reply("yes")))
        await started.wait()
        with pytest.raises(RunBusyError):
            await other.turn(reply("no"))
        release.set()
        assert (await first).output == "yes"
        assert list((await other.turn(text("again"))).asked) == ["ask"]

    asyncio.run(main())
    assert paid == ["yes"]


def test_a_call_that_loaded_its_session_before_another_finished_is_refused():
    calls = []

    class Slow(BasePlugin):
        async def before_run_callback(self, *, invocation_context):
            await one.turn(text("yes"))

    graph = chain(ask=asking([]), pay=noting(calls))
    one = Chat(graph)
    other = Chat(graph, one.sessions)
    other.runner.plugin_manager.register_plugin(Slow("slow"))
    one.say("hi")
    with pytest.raises(RunBusyError):
        other.say("no")
    assert calls == ["pay"]


def test_sessions_of_one_name_in_two_services_do_not_meet():
    async def main():
        both = asyncio.Barrier(2)

        async def meet(value):
            await both.wait()
            return value

        turns = [Chat(chain(meet=meet)).turn(text(word)) for word in "ab"]
        return [turn.output for turn in await asyncio.gather(*turns)]

    assert asyncio.run(main()) == ["a", "b"]


def test_one_call_may_run_the_workflow_twice_at_once():
    built = chain(shout=str.upper).build("adk")

    @node(rerun_on_resume=True)
    async def both(ctx):
        return list(await asyncio.gather(ctx.run_node(built, "a"), ctx.run_node(built, "b")))

    assert Chat(both).say("hi").output == ["A", "B"]
