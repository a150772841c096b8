"""What a turn that fails, pauses or is cancelled leaves to the next."""

import pytest
from agent_graphs import CARD, parrot, shown
from common import chain

from harnest import (
    END,
    ERROR,
    START,
    Edge,
    Event,
    Graph,
    Runner,
)
from harnest.agent import Agent, ModelError, tool
from harnest.testing import ScriptedModel, ToolCall


class Desk:
    """Pays unless it can see that it has. Its model fails the first `outages` times after that."""

    def __init__(self, outages=1, calls=("refund",)):
        self.paid, self._outages, self._calls = [], outages, calls
        self.model = ScriptedModel(self._reply)
        hold = tool(lambda: "held", name="hold", approval=True)
        self.agent = Agent("desk", self.model, tools=[self.refund, hold])

    def refund(self, context):
        self.paid.append(context.key)
        return "refunded"

    def _reply(self, request):
        if not any(each.tool == "refund" for each in request.messages):
            return [ToolCall(name) for name in self._calls]
        self._outages -= 1
        return ModelError("down") if self._outages >= 0 else "It is refunded."


def test_failed_turns_leave_their_messages_and_calls_even_through_a_prune(store):
    desk = Desk(outages=2)
    for text in ("Refund it.", "Hello?"):
        runner = Runner(desk.agent, store=store)
        assert runner.run(text, session_id="s").status == "failed"
        runner.runs.prune(status=None)
    assert Runner(desk.agent, store=store).run("Well?", session_id="s").output == "It is refunded."
    assert len(desk.paid) == 1
    asked = [text for _, text in shown(desk.model.requests[-1])]
    assert asked == ["Refund it.", "", "refunded", "Hello?", "Well?"]


def test_a_cancelled_turn_leaves_its_finished_calls_and_no_call_without_a_result(store):
    desk = Desk(outages=0, calls=("hold", "refund"))
    runner = Runner(chain(desk=desk.agent), store=store)
    runner.cancel(runner.run("Refund it.", session_id="s").run_id)
    assert runner.run("Well?", session_id="s").output == "It is refunded."
    _, _, held, refunded, _ = desk.model.requests[-1].messages
    assert (held.failed, "ended before" in held.text, refunded.text) == (True, True, "refunded")
    assert len(desk.paid) == 1


def test_a_resumed_turn_is_in_the_transcript_once(store):
    desk = Desk()
    runner = Runner(chain(desk=desk.agent), store=store)
    result = runner.resume(runner.run("Refund it.", session_id="s").run_id)
    assert [each.text for each in result.transcript] == [
        "Refund it.",
        "",
        "refunded",
        result.output,
    ]


@pytest.mark.parametrize("trouble", ["caught", "conflict"])
def test_calls_outlast_a_failure_that_is_caught_and_a_step_that_cannot_commit(trouble, store):
    desk = Desk(outages=trouble == "caught")
    nodes = {"desk": desk.agent, "sorry": lambda _: "Sorry."}
    edges = [
        Edge(START, "desk"),
        Edge("desk", END),
        Edge("desk", "sorry", ERROR),
        Edge("sorry", END),
    ]
    if trouble == "conflict":
        write = lambda text: Event(state_delta={"x": 1} if "." in text else {})  # noqa: E731
        nodes = {"desk": chain("both", a=desk.agent, w=write), "other": write}
        edges = [Edge(START, "desk"), Edge(START, "other"), Edge("desk", END)]
    runner = Runner(Graph("g", nodes, edges), store=store)
    first = runner.run("Refund it.", session_id="s")
    assert first.status == ("completed" if trouble == "caught" else "failed")
    assert runner.run("Well?", session_id="s").output == "It is refunded."
    assert len(desk.paid) == 1


def test_a_message_that_the_model_refuses_does_not_block_the_session():
    def reply(request):
        return ModelError("filtered") if "rude" in repr(request.messages) else "Fine."

    runner = Runner(Agent("a", ScriptedModel(reply)))
    statuses = [runner.run(text, session_id="s").status for text in ("hi", "rude", "sorry", "bye")]
    assert statuses == ["completed", "failed", "completed", "completed"]


def test_a_message_that_a_hook_refuses_is_not_sent_later():
    def guard(request):
        if CARD in request.input:
            raise PermissionError

    model = parrot()
    runner = Runner(Agent("a", model, before_model=guard))
    assert [bool(runner.run(each, session_id="s").error) for each in (CARD, "hi")] == [True, False]
    assert shown(model.requests[-1]) == [("user", "hi")]


def test_an_approved_call_keeps_its_result_in_a_transcript_that_is_passed_back():
    desk = Desk(outages=0, calls=("hold", "refund"))
    runner = Runner(desk.agent)
    paused = runner.run("Refund it.")
    chat = runner.resume(paused.run_id, {paused.pauses[0].id: "yes"}).transcript
    runner.run("Well?", transcript=chat)
    asked = [text for _, text in shown(desk.model.requests[-1])]
    assert asked == ["Refund it.", "", "held", "refunded", "It is refunded.", "Well?"]


def test_a_refusal_is_kept_though_the_model_then_fails():
    desk = Desk(calls=("hold", "refund"))
    runner = Runner(desk.agent)
    paused = runner.run("Refund it.", session_id="s")
    assert runner.resume(paused.run_id, {paused.pauses[0].id: {"no": "Later."}}).error
    runner.run("Well?", session_id="s")
    assert desk.model.requests[-1].messages[2].text.endswith("They said: Later.")


def test_a_prune_of_failed_runs_spares_the_latest_for_the_calls_of_those_before(store):
    desk = Desk(outages=2)
    runner = Runner(desk.agent, store=store)
    first, _ = (runner.run(text, session_id="s").run_id for text in ("Refund it.", "Hello?"))
    assert runner.runs.prune(status="failed", dry_run=True) == [first]
    assert runner.runs.prune(status="failed") == [first]
    assert runner.run("Well?", session_id="s").output and len(desk.paid) == 1


@pytest.mark.parametrize("is_caught", [False, True])
def test_the_model_is_told_of_a_write_that_its_turns_failure_has_undone(is_caught):
    add = tool(lambda: Event("added", state_delta={"cart": ["tea"]}), name="add")
    model = ScriptedModel([ToolCall("add"), ModelError("down"), "Again?"])
    nodes = {"a": Agent("a", model, tools=[add])} | ({"sorry": repr} if is_caught else {})
    runner = Runner(Graph("g", nodes, [Edge(START, "a"), *[Edge("a", "sorry", ERROR)] * is_caught]))
    runner.run("Tea.", session_id="s")
    assert runner.run("Well?", session_id="s").state == {}
    told = model.requests[-1].messages[2].text
    assert told.endswith("its write to 'cart' was not kept, as the turn then failed.")
