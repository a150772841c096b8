"""What an agent sees of the session, and of other agents."""

import asyncio

import pytest
from agent_graphs import BACKENDS, parrot, shown
from common import chain

from harnest import START, Edge, Event, Graph, Join, Map, Runner
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall, assert_portable


def ping():
    return "pong"


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_sees_its_own_earlier_turns_whole_after_a_restart(backend, tmp_path):
    def turn(text):
        model = ScriptedModel([ToolCall("ping"), "First.", "Second."])
        runner = Runner(chain(a=Agent("a", model, tools=[ping])), backend, tmp_path)
        return runner.run(text, session_id="s").output, model.requests[-1]

    turn("one")
    output, request = turn("two")
    assert output == "Second."
    assert shown(request) == [
        ("user", "one"),
        ("assistant", ""),
        ("tool", "pong"),
        ("assistant", "First."),
        ("user", "two"),
    ]


def test_of_other_agents_it_sees_what_they_said_aloud_in_earlier_turns():
    model = parrot()
    graph = chain(
        quiet=Agent("quiet", model, speak=False),
        first=Agent("first", model),
        last=Agent("last", model),
    )
    runner = Runner(graph)
    runner.run("1", session_id="s")
    assert shown(model.requests[-1]) == [("user", "first:quiet:1")]
    runner.run("2", session_id="s")
    assert shown(model.requests[-2]) == [
        ("user", "quiet:1"),
        ("assistant", "first:quiet:1"),
        ("assistant", "last:first:quiet:1"),
        ("user", "quiet:2"),
    ]


def test_it_sees_its_own_earlier_laps_of_this_run():
    model = ScriptedModel(["a", "b"])
    graph = Graph(
        "laps",
        {"a": Agent("a", model), "again": lambda text: Event("more", route=text == "a")},
        [
            Edge(START, "a"),
            Edge("a", "again"),
            Edge("again", "a", True),
            Edge("again", "END", False),
        ],
    )
    assert_portable(graph, "go")
    assert shown(model.requests[-1]) == [("user", "go"), ("assistant", "a"), ("user", "more")]


def test_turn_history_reads_and_writes_nothing():
    model = parrot()
    runner = Runner(chain(a=Agent("a", model, history="turn")))
    runner.run("one", session_id="s")
    assert runner.run("two", session_id="s").state == {}
    assert shown(model.requests[-1]) == [("user", "two")]


def test_parallel_agents_do_not_see_each_other():
    model = ScriptedModel(lambda request: request.input if request.results else ToolCall("ping"))
    agent = Agent("a", model, tools=[ping])
    graph = Graph(
        "wide",
        {"each": Map(agent), "whole": agent, "join": Join()},
        [Edge(START, "each"), Edge(START, "whole"), Edge("each", "join"), Edge("whole", "join")],
    )
    result = assert_portable(graph, ["x", "y"])
    assert result.messages == ["x", "y", '["x", "y"]']
    assert {len(request.messages) for request in model.requests} == {1, 3}


def test_concurrent_runs_do_not_see_each_other():
    async def both():
        barrier = asyncio.Barrier(2)

        async def script(request):
            await barrier.wait()
            return str(shown(request)) if request.results else ToolCall("ping")

        runner = Runner(chain(a=Agent("a", ScriptedModel(script), tools=[ping])))
        return await asyncio.gather(runner.arun("left"), runner.arun("right"))

    left, right = (result.output for result in asyncio.run(both()))
    assert ("left" in left, "right" in left, "left" in right) == (True, False, False)


@pytest.mark.parametrize(
    ("most", "texts"), [(0, ["3"]), (1, ["2", "a:2", "3"]), (9, ["1", "a:1", "2", "a:2", "3"])]
)
def test_max_history_keeps_the_latest_exchanges(most, texts):
    model = parrot()
    runner = Runner(chain(a=Agent("a", model, max_history=most)))
    for text in "123":
        runner.run(text, session_id="s")
    assert [text for _, text in shown(model.requests[-1])] == texts


def test_history_may_come_from_a_function():
    model = parrot()
    runner = Runner(chain(a=Agent("a", model, history=lambda context: context.deps)))
    lines = [{"role": "assistant", "text": "Hello."}, {"role": "user", "text": "Hi."}]
    assert runner.run(None, deps=lines).state == {}
    runner.run("More.", deps=lines)
    said = [("assistant", "Hello."), ("user", "Hi.")]
    assert list(map(shown, model.requests)) == [said, [*said, ("user", "More.")]]
    assert "a message is a ChatMessage, or" in str(runner.run(deps=[{"role": "system"}]).error)


def test_a_script_that_runs_out_says_so():
    runner = Runner(chain(a=Agent("a", ScriptedModel(["one", "two"]))))
    assert [runner.run("hi").output for _ in range(2)] == ["one", "two"]
    assert "2 replies are used up, and agent 'a'" in str(runner.run("hi").error)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fork_keeps_the_history_of_its_step_and_adds_none_to_the_session(backend, tmp_path):
    model = parrot()
    agent = Agent("a", model)
    runner = Runner(chain(first=agent, second=agent), backend, tmp_path)
    runner.run("one", session_id="s")
    source = runner.run("two", session_id="s")
    original = shown(model.requests[-1])

    fork = runner.fork(source.run_id, 2)
    assert shown(model.requests[-1]) == original
    assert fork.output == source.output == "a:a:two"
    assert [each.text for each in fork.transcript] == [each.text for each in source.transcript]
    assert fork.transcript[-1].id != source.transcript[-1].id

    later = runner.run("three", session_id="s").transcript
    assert [each.id for each in later[:-3]] == [each.id for each in source.transcript]


def test_a_fork_is_the_same_turn_as_its_source():
    model = parrot()
    runner = Runner(chain(a=Agent("a", model), b=Agent("b", model)))
    runner.fork(runner.run("one").run_id, 2)
    assert list(map(shown, model.requests[1:])) == [[("user", "a:one")]] * 2
