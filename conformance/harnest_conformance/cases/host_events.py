"""H4, H5 and H8: model calls, tool calls and tokens in the framework's own events."""

import asyncio
from typing import Any

from harnest import Event, GraphContext, Node, NodeError, Retry, ToolCall
from harnest.testing import ScriptedModel
from harnest_conformance import Subject, case
from harnest_conformance._desk import Desk, agent_graph, at_any_depth, lines
from harnest_conformance._tools import caught, chain, everywhere, failure, give


@case("H4", needs=("hosted", "calls"))
async def each_model_call_and_tool_call_is_shown_once(subject: Subject) -> None:
    for _, graph in at_any_depth():
        shown = (await subject.run(graph, "Pay 5")).shown
        assert lines(shown) == ["assistant: pay(5)", "tool: paid 5", "assistant: Re: paid 5"]
        asking, result, reply = shown
        assert (asking.calls, result.tool) == ((ToolCall("pay", amount=5),), "pay")
        assert result.call_id == asking.calls[0].id != ""
        assert (asking.author, reply.author) == ("desk", "desk")


@case("H4", needs=("hosted", "calls"))
async def each_model_call_is_shown_with_its_usage(subject: Subject) -> None:
    for _, graph in at_any_depth():
        shown = (await subject.run(graph, "Pay 5")).shown
        assert [each.usage for each in shown if each.usage] == [
            {"input_tokens": 2, "output_tokens": 1},
            {"input_tokens": 4, "output_tokens": 3},
        ]


@case("H4", "C3", needs=("hosted", "calls"))
async def each_result_of_parallel_calls_is_shown_under_its_own_call(subject: Subject) -> None:
    def double(n: int) -> str:
        """Twice a number."""
        return str(2 * n)

    calls = [ToolCall("double", n=n) for n in (1, 2, 3)]
    model = ScriptedModel(lambda request: "Done" if request.results else calls)
    asking, *results, _ = (await subject.run(agent_graph(model, double), "Go")).shown
    given = {call.id: call.arguments["n"] for call in asking.calls}
    assert sorted((given[r.call_id], r.text) for r in results) == [(1, "2"), (2, "4"), (3, "6")]


@case("H4", "E2", needs=("hosted", "calls"))
async def a_tool_call_that_fails_is_shown_with_its_error(subject: Subject) -> None:
    shown = (await subject.run(Desk().graph, "Pay 0")).shown
    assert [each.role for each in shown] == ["assistant", "tool", "assistant"]
    asking, result, _ = shown
    assert result.call_id == asking.calls[0].id
    assert "nothing to pay" in result.text


@case("H4", "P1", needs=("hosted", "calls"))
async def an_approved_call_is_shown_before_its_pause_and_its_result_after(subject: Subject) -> None:
    for _, graph in at_any_depth(needs_approval=True):
        async with subject.conversation(graph) as talk:
            paused = await talk.run("Pay 5")
            seen = await talk.answer({paused.pauses[0].id: "yes"})
        assert lines(paused.shown) == ["assistant: pay(5)"]
        assert lines(seen.shown) == ["tool: paid 5", "assistant: Re: paid 5"]
        assert seen.shown[0].call_id == paused.shown[0].calls[0].id


@case("H5", "H8", needs=("hosted", "recovery", "chat"))
async def after_a_failure_no_call_is_made_or_stored_again(subject: Subject) -> None:
    paid: list[int] = []

    def pay() -> str:
        paid.append(5)
        return "paid"

    for depth in (0, 2):
        paid.clear()
        model = ScriptedModel([ToolCall("pay"), OSError("gone"), "Done"])
        async with subject.conversation(everywhere(agent_graph(model, pay))[depth][1]) as talk:
            failure(await talk.say("Go"), NodeError, "gone")
            await talk.recover()
            chat = lines(await talk.read_chat())
        assert (paid, len(model.requests)) == ([5], 3)
        assert chat == ["user: Go", "assistant: pay()", "tool: paid", "assistant: Done"]


async def _breaks_off_once(value: Any, context: GraphContext) -> Any:
    yield Event(message="It is ", partial=True)
    if context.attempt == 1:
        yield Event(message="9", partial=True)
        raise ConnectionError
    yield Event(message="12", partial=True)
    yield Event(message="It is 12")


@case("H8", "E1", needs=("hosted", "withdrawal"))
async def the_tokens_of_an_attempt_that_is_retried_are_withdrawn(subject: Subject) -> None:
    total = chain({"total": Node(_breaks_off_once, retry=Retry(2, delay=0))})
    for _, graph in everywhere(total):
        heard: list[str] = []
        seen = await subject.run(graph, heard=lambda text, _, heard=heard: heard.append(text))
        assert "9" in heard
        assert lines(seen.shown) == ["assistant: It is 12"]


@case("H8", "E2", "E3", needs=("hosted", "withdrawal"))
async def the_tokens_of_a_task_that_fails_are_withdrawn(subject: Subject) -> None:
    seen = await subject.run(caught(_breaks_off_once, give(Event(message="Sorry"))))
    assert lines(seen.shown) == ["assistant: Sorry"]
    failure(seen := await subject.run(chain({"total": _breaks_off_once})), NodeError)
    assert lines(seen.shown) == []


@case("H8", "E1", needs=("hosted", "withdrawal"))
async def the_tokens_inside_a_graph_that_times_out_are_withdrawn(subject: Subject) -> None:
    async def hang(value: Any) -> Any:
        yield Event(message="It is ", partial=True)
        await asyncio.Event().wait()

    slow = Node(chain({"hang": hang}), timeout=0.1)
    seen = await subject.run(caught(slow, give(Event(message="Sorry"))))
    assert lines(seen.shown) == ["assistant: Sorry"]
