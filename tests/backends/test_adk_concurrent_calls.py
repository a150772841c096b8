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

from harnest import Event, NodeError, ResumeError, RunBusyError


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


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("way", ["id", "text"])
@pytest.mark.parametrize("stagger", [0, 50])
def test_two_runs_at_once_in_one_call_each_keep_their_pause(resumable, way, stagger):
    calls = []
    built = chain(ask=asking(calls), shout=str.upper).build("adk")

    @node(rerun_on_resume=True)
    async def both(ctx):
        async def run(value, passes):
            for _ in range(passes):
                await asyncio.sleep(0)
            try:
                return await ctx.run_node(built, value)
            finally:
                await ended.wait()  # ADK would end the turn at the first pause.

        ended = asyncio.Barrier(2)
        return " ".join(await asyncio.gather(run("a", 0), run("b", stagger)))

    chat = Chat(both, resumable=resumable)
    asked = {call.args["message"]: call.id for call in chat.say("hi").calls}
    if way == "text":
        with pytest.raises(ResumeError, match="answer each request by its id"):
            chat.say("yes")
    chat.answer({asked["a?"]: "one"})
    assert chat.answer({asked["b?"]: "two"}).output == "ONE TWO"
    assert calls == ["ask", "ask"]


async def first_text(chat, said):
    """Drops the generator, as most of ADK's examples do."""
    async for event in chat.runner.run_async(**chat.where, new_message=text(said)):
        if event.is_final_response() and event.content:
            return event.content.parts[0].text
    return None


def test_a_turn_may_follow_one_that_was_left_at_its_output(services):
    async def main():
        one, other = (Chat(chain(shout=str.upper), each) for each in services)
        return [await first_text(one, "a"), *(await other.turn(text("b"))).texts]

    assert asyncio.run(main()) == ["A", "B"]


def test_a_turn_may_follow_one_that_was_left_halfway(services):
    async def greet(value):
        yield Event(message=f"Hello {value}")
        if value == "a":
            await asyncio.Future()

    async def main():
        one, other = (Chat(chain(greet=greet), each) for each in services)
        return [await first_text(one, "a"), *(await other.turn(text("b"))).texts]

    assert asyncio.run(main()) == ["Hello a", "Hello b"]


def test_a_request_may_be_answered_while_its_turn_is_still_being_read(services):
    one, other = (Chat(chain(a=asking([]), b=asking([])), each) for each in services)

    async def converse(chat, message, answers):
        output = None
        async with chat.events(message) as events:
            async for event in events:
                output = event.output
                for call in event.get_function_calls():
                    output = await converse(other, results({call.id: answers[0]}), answers[1:])
        return output

    assert asyncio.run(converse(one, text("hi"), ["x", "y"])) == "y"


@pytest.mark.parametrize("end", ["completes", "fails"])
def test_a_second_answer_is_refused_though_the_first_ends_while_it_waits(services, end):
    paid = []

    async def main():
        started, arrived = asyncio.Event(), asyncio.Event()

        class Arrival(BasePlugin):
            async def before_run_callback(self, *, invocation_context):
                arrived.set()

        async def pay(answer):
            paid.append(answer)
            started.set()
            await arrived.wait()
            await asyncio.sleep(0.01)
            assert end == "completes"

        one, other = (
            Chat(chain(ask=asking([]), pay=pay), each, resumable=True) for each in services
        )
        other.runner.plugin_manager.register_plugin(Arrival("arrival"))
        answer = results({(await one.turn(text("hi"))).asked["ask"]: "yes"})
        first = asyncio.create_task(one.turn(answer))
        await started.wait()
        with pytest.raises(RunBusyError):
            await other.turn(answer)
        await asyncio.wait([first])
        assert isinstance(first.exception(), NodeError) == (end == "fails")

    asyncio.run(main())
    assert paid == ["yes"]
