"""H7: a guard that is installed in the framework's own way, and the framework's limits."""

from collections.abc import Awaitable, Callable
from typing import Any

from harnest import ToolCall
from harnest.agent import Agent
from harnest.backend import calls
from harnest.testing import ScriptedModel
from harnest_conformance import Guard, Seen, Subject, case
from harnest_conformance._desk import Desk, at_any_depth


def _noting(log: list[Any]) -> Guard:
    def note(hook: str, form: Callable[[Any], Any] = lambda seen: seen) -> Callable[[Any], None]:
        return lambda seen: log.append((hook, form(seen)))

    return Guard(
        note("before_model"),
        note("after_model"),
        note("on_model_error", str),
        note("before_tool"),
        note("after_tool"),
        note("on_tool_error", str),
    )


def _refuse(seen: object) -> None:
    raise PermissionError("against policy")


async def _error_of(call: Awaitable[Seen]) -> Exception | None:
    """A framework may raise an error of its own, in place of the run's."""
    try:
        return (await call).error
    except Exception as error:
        return error


@case("H7", needs=("hosted", "guards"))
async def a_guard_sees_each_model_call_and_tool_call_once(subject: Subject) -> None:
    for _, graph in at_any_depth():
        log: list[Any] = []
        await subject.run(graph, "Pay 5", guard=_noting(log))
        assert log == [
            *(("before_model", "Pay 5"), ("after_model", "")),
            *(("before_tool", ToolCall("pay", amount=5)), ("after_tool", "paid 5")),
            *(("before_model", "paid 5"), ("after_model", "Re: paid 5")),
        ]


@case("H7", needs=("hosted", "guards"))
async def a_guard_sees_the_error_of_a_model_or_a_tool(subject: Subject) -> None:
    for text, error in (("Break", "gone"), ("Pay 0", "nothing to pay")):
        log: list[Any] = []
        await _error_of(subject.run(Desk().graph, text, guard=_noting(log)))
        hook = "on_model_error" if text == "Break" else "on_tool_error"
        assert [each for each in log if "error" in each[0]] == [(hook, error)]


@case("H7", needs=("hosted", "guards"))
async def a_guard_that_raises_stops_a_model_call(subject: Subject) -> None:
    for desk, graph in at_any_depth():
        error = await _error_of(subject.run(graph, "Hello", guard=Guard(before_model=_refuse)))
        assert desk.model.requests == []
        assert "against policy" in str(error)


@case("H7", needs=("hosted", "guards"))
async def a_guard_that_raises_stops_a_tool_call(subject: Subject) -> None:
    for desk, graph in at_any_depth():
        error = await _error_of(subject.run(graph, "Pay 5", guard=Guard(before_tool=_refuse)))
        assert desk.paid == []
        assert "against policy" in str(error or desk.last_request[-1])


@case("H7", "P1", needs=("hosted", "guards"))
async def a_persons_approval_does_not_pass_a_guard(subject: Subject) -> None:
    for desk, graph in at_any_depth(needs_approval=True):
        async with subject.conversation(graph) as talk:
            (pause,) = (await talk.run("Pay 5")).pauses
            guard = Guard(before_tool=_refuse)
            error = await _error_of(talk.answer({pause.id: "yes"}, guard=guard))
        assert desk.paid == []
        assert "against policy" in str(error or desk.last_request[-1])


@case("H7", "P1", needs=("hosted", "guards"))
async def a_guard_sees_the_arguments_that_a_person_has_edited(subject: Subject) -> None:
    desk, seen = Desk(needs_approval=True), list[ToolCall]()
    async with subject.conversation(desk.graph) as talk:
        (pause,) = (await talk.run("Pay 5")).pauses
        await talk.answer({pause.id: {"edit": {"amount": 7}}}, guard=Guard(before_tool=seen.append))
    assert (seen, desk.paid) == ([ToolCall("pay", amount=7)], [7])


@case("H7", needs=("hosted", "guards"))
async def a_guard_sees_the_calls_of_a_subagent_and_of_an_agent_used_as_a_tool(
    subject: Subject,
) -> None:
    desk, log = Desk(), list[Any]()
    asking = ToolCall("desk", input="Pay 5")
    clerk = Agent("clerk", ScriptedModel([asking, "Done"]), tools=[desk.graph])
    handing = ScriptedModel([ToolCall("transfer_to_agent", agent_name="clerk")])
    await subject.run(
        Agent("boss", handing, subagents=[clerk]).to_graph(), "Go", guard=_noting(log)
    )
    made = [seen for hook, seen in log if hook == "before_tool"]
    assert made[-2:] == [asking, ToolCall("pay", amount=5)]
    assert [hook for hook, _ in log].count("before_model") == 5


@case("H7", needs=("hosted", "changing_guards"))
async def a_guard_changes_a_request_and_a_reply(subject: Subject) -> None:
    guard = Guard(before_model=lambda text: text.replace("1234", "****"), after_model=str.upper)
    for desk, graph in at_any_depth():
        seen = await subject.run(graph, "pin 1234", guard=guard)
        assert desk.last_request == ["user: pin ****"]
        assert seen.shown[-1].text == "RE: PIN ****"


@case("H7", needs=("hosted", "changing_guards"))
async def a_guard_changes_a_tools_arguments_and_its_result(subject: Subject) -> None:
    guard = Guard(before_tool=lambda call: ToolCall("pay", amount=1), after_tool=str.upper)
    for desk, graph in at_any_depth():
        await subject.run(graph, "Pay 5", guard=guard)
        assert desk.paid == [1]
        assert "PAID 1" in desk.last_request[-1]


@case("H7", needs=("hosted", "changing_guards"))
async def a_guard_answers_in_place_of_a_model_or_a_tool(subject: Subject) -> None:
    def answer(seen: object) -> calls.Answer:
        return calls.Answer("blocked")

    for desk, graph in at_any_depth():
        seen = await subject.run(graph, "Pay 5", guard=Guard(before_model=answer))
        assert (desk.model.requests, seen.shown[-1].text) == ([], "blocked")
        await subject.run(graph, "Pay 5", guard=Guard(before_tool=answer))
        assert desk.paid == []
        assert "blocked" in desk.last_request[-1]


@case("H7", needs=("hosted", "changing_guards"))
async def a_guard_answers_in_place_of_an_error(subject: Subject) -> None:
    guard = Guard(on_model_error=lambda error: "Later", on_tool_error=lambda error: "skipped")
    for desk, graph in at_any_depth():
        assert (await subject.run(graph, "Break", guard=guard)).shown[-1].text == "Later"
        await subject.run(graph, "Pay 0", guard=guard)
        assert "skipped" in desk.last_request[-1]


@case("H7", "H1", needs=("hosted", "call_limits"))
async def the_frameworks_limit_stops_an_agent_that_never_ends(subject: Subject) -> None:
    for desk, graph in at_any_depth():
        assert await _error_of(subject.run(graph, "Loop", max_model_calls=4)) is not None
        assert 0 < len(desk.model.requests) <= 4
