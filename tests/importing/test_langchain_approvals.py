"""`HumanInTheLoopMiddleware`, answered in each host's own way."""

import pytest
from langchain_agents import AdkChat, Shop, lines, shown
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from langgraph_programs import BACKENDS

from harnest import ResumeError, Runner, import_graph

THREAD = {"configurable": {"thread_id": "one"}}
EDIT = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": "B2"}}}
REJECT = {"type": "reject", "message": "Too late."}

modes = pytest.mark.parametrize("mode", ["batched", "per_call"])


def own_form(mode, decision):
    return {"decisions": [decision]} if mode == "batched" else decision


def test_it_asks_on_the_native_runner_and_finishes_on_adk(tmp_path):
    shop, store = Shop(), f"sqlite:///{tmp_path}/runs.db"
    paused = Runner(import_graph(shop.asking()), store=store).run("refund A1")
    [pause] = paused.pauses
    assert pause.call == {
        "id": "call-A1",
        "tool": "refund",
        "arguments": {"order": "A1"},
        "agent": "",
    }
    assert shop.refunded == []
    done = Runner(import_graph(shop.asking()), "adk", store).resume(
        paused.run_id, {pause.id: "yes"}
    )
    assert (done.messages, shop.refunded) == (["Done: Refunded A1."], ["A1"])
    assert len(shop.model.requests) == 2


@modes
@pytest.mark.parametrize(
    ("answer", "decision"),
    [
        ("yes", {"type": "approve"}),
        ("no", {"type": "reject"}),
        ({"no": "Too late."}, REJECT),
        ({"edit": {"order": "B2"}}, EDIT),
        (None, {"type": "respond", "message": "By hand."}),
    ],
)
def test_each_answer_means_what_its_decision_does_in_langgraph(mode, answer, decision):
    original = Shop().asking(interrupt_mode=mode).copy({"checkpointer": InMemorySaver()})
    [asked] = original.invoke({"messages": ["refund A1"]}, THREAD)["__interrupt__"]
    expected = original.invoke(Command(resume=own_form(mode, decision)), THREAD)["messages"]
    for backend, given in zip(BACKENDS, [answer, None, answer], strict=True):
        runner = Runner(import_graph(Shop().asking(interrupt_mode=mode)), backend)
        paused = runner.run("refund A1")
        assert paused.pauses[0].prompt == asked.value
        done = runner.resume(
            paused.run_id, {paused.pauses[0].id: given or own_form(mode, decision)}
        )
        assert lines(done.output["messages"]) == lines(expected)


def test_a_decision_that_is_not_allowed_is_no_choice():
    shop = Shop()
    runner = Runner(import_graph(shop.asking({"allowed_decisions": ["approve"]})))
    paused = runner.run("refund A1")
    for answer in ("no", {"edit": {"order": "B2"}}, "maybe"):
        with pytest.raises(ResumeError):
            runner.resume(paused.run_id, {paused.pauses[0].id: answer})
    assert shop.refunded == []


@modes
@pytest.mark.parametrize(("typed", "refunded"), [("Yes", ["A1"]), ("no", []), ("rather not", [])])
def test_a_typed_answer_in_either_chat(mode, typed, refunded):
    shop = Shop()
    chat = AdkChat(shop.asking(interrupt_mode=mode))
    chat.send("refund A1")
    assert shown(chat.send(typed))[-1].startswith("Done: ")
    chat.send("thanks")
    on_adk = shop.model.requests[-1]
    assert (shop.refunded, len(on_adk), typed in on_adk) == (refunded, 5, False)

    shop = Shop()
    graph = import_graph(shop.asking(interrupt_mode=mode))
    graph = graph.build("langgraph", checkpointer=InMemorySaver())
    assert lines(graph.invoke({"messages": ["refund A1"]}, THREAD)["messages"])[1:] == ["refund()"]
    graph.invoke({"messages": [typed]}, THREAD)
    graph.invoke({"messages": ["thanks"]}, THREAD)
    assert (shop.refunded, shop.model.requests[-1]) == (refunded, on_adk)


@modes
@pytest.mark.parametrize(
    ("response", "refunded"),
    [
        ({"confirmed": True, "payload": {"order": "A1"}}, ["A1"]),
        ({"confirmed": True, "payload": {"order": "B2"}}, ["B2"]),
        ({"confirmed": False}, []),
    ],
)
def test_adks_own_confirmation(mode, response, refunded):
    shop = Shop()
    chat = AdkChat(shop.asking(interrupt_mode=mode))
    events = chat.send("refund A1")
    call, (_, request) = shown(events)
    assert call == ("refund", {"order": "A1"})
    assert request["originalFunctionCall"] == {"id": "call-A1", "name": "refund", "args": call[1]}
    result, reply = shown(chat.confirm(events, **response))
    assert (reply, shop.refunded) == (f"Done: {next(iter(result.values()))}", refunded)


def test_several_calls_are_asked_about_together():
    shop = Shop()
    chat = AdkChat(shop.asking())
    name, request = shown(chat.send("refund A1 B2"))[-1]
    assert (name, len(request["payload"]["prompt"]["action_requests"])) == ("adk_request_input", 2)
    chat.send('{"decisions": [{"type": "reject"}, {"type": "approve"}]}')
    chat.send("refund C3 D4")
    chat.send("yes")
    assert sorted(shop.refunded) == ["B2", "C3", "D4"]


def test_langgraphs_own_resume_and_a_call_that_is_edited_in_its_thread():
    shop = Shop()
    graph = import_graph(shop.asking()).build("langgraph", checkpointer=InMemorySaver())
    graph.invoke({"messages": ["refund A1"]}, THREAD)
    graph.invoke(Command(resume={"decisions": [EDIT]}), THREAD)
    reply = graph.invoke({"messages": ["refund C3"]}, THREAD)["messages"][-1]
    edited = AIMessage(
        "", id=reply.id, tool_calls=[reply.tool_calls[0] | {"args": {"order": "D4"}}]
    )
    graph.update_state(THREAD, {"messages": [edited]})
    graph.invoke(Command(resume="yes"), THREAD)
    assert shop.refunded == ["B2", "D4"]
