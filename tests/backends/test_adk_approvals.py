"""A tool's approval, as ADK's `adk_request_confirmation`."""

import json

import pytest
from adk_chat import Chat, responses, text
from adk_twins import Adks, Desk, Harnests, Model, call
from common import chain
from google.adk.agents import LlmAgent
from google.adk.workflow import START, Workflow

from harnest import ResumeError

CONFIRMATION = "adk_request_confirmation"
LONG = 12345678901234567891


def asked(side=Harnests, amount=9, **options):
    chat = Desk(side, [[call("pay", amount=amount)], "Done."], approval=True, **options)
    made, request = chat.say("Pay").calls
    return chat, made, request


@pytest.mark.parametrize("side", [Harnests, Adks])
@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("confirmed", [False, True])
def test_the_request_and_adk_webs_answer(side, resumable, confirmed):
    chat, made, request = asked(side, resumable=resumable)
    original = {"id": made.id, "name": "pay", "args": {"amount": 9}}
    assert (request.name, request.args["originalFunctionCall"]) == (CONFIRMATION, original)
    assert chat.open_requests == {request.id}
    answer = {"confirmed": confirmed, "payload": {"amount": 9}}
    events = chat.send(responses({request.id: answer}, CONFIRMATION)).events
    [result] = [each for event in events for each in event.get_function_responses()]
    assert (result.id, "error" in result.response) == (made.id, not confirmed)
    assert (chat.paid, chat.open_requests) == ([9] * confirmed, set())


@pytest.mark.parametrize(
    ("answer", "paid", "read"),
    [
        ({"confirmed": True, "payload": {"amount": 5}}, [5], "A person changed the arguments"),
        ({"confirmed": False, "payload": {"amount": 5}}, [], "did not allow this call.'"),
        ({"confirmed": False, "payload": "Too much"}, [], "They said: Too much"),
        ({"confirmed": False, "payload": {"reason": "Too much"}}, [], "They said: Too much"),
        ({"confirmed": True, "payload": {"approved": True}}, [9], "paid"),
        ({"confirmed": True, "payload": {"approved": False}}, [], "did not allow"),
        ({"response": json.dumps({"confirmed": True})}, [9], "paid"),
        ({"result": "yes"}, [9], "paid"),
        ({"result": "Too much"}, [], "They said: Too much"),
        ({"edit": {"amount": 5}}, [5], "A person changed the arguments"),
    ],
)
def test_each_form_of_answer(answer, paid, read):
    chat, _, request = asked()
    assert chat.send(responses({request.id: answer}, request.name)).output == "Done."
    assert chat.paid == paid
    assert read in chat.model.results


def test_a_client_that_knows_only_requests_for_input_can_read_and_answer_it():
    chat, _, request = asked()
    assert request.args["message"] == "Allow pay(amount=9)?"
    assert request.args["payload"]["choices"] == ["yes", "no", "edit"]
    chat.answer({request.id: "yes"})
    assert chat.paid == [9]


def test_a_number_that_a_browser_has_rounded_is_no_edit():
    chat, _, request = asked(amount=LONG)
    answer = {"confirmed": True, "payload": {"amount": 12345678901234567000}}
    chat.send(responses({request.id: answer}, CONFIRMATION))
    assert chat.paid == [LONG]


@pytest.mark.parametrize(
    "answer",
    [
        {"confirmed": "false"},
        {"confirmed": True, "payload": {"amonut": 5}},
        {"confirmed": True, "payload": {"amount": "five"}},
        {},
    ],
)
def test_an_invalid_answer_leaves_it_open(answer):
    chat, _, request = asked()
    with pytest.raises(ResumeError):
        chat.send(responses({request.id: answer}, CONFIRMATION))
    assert (chat.paid, chat.open_requests) == ([], {request.id})


@pytest.mark.parametrize(("said", "confirmed"), [("Yes", True), ("no", False), ("Later", False)])
def test_plain_text_answers_it_and_closes_the_request(said, confirmed):
    chat, _, _ = asked()
    [closing] = chat.say(said).events[0].get_function_responses()
    assert (closing.name, closing.response) == (CONFIRMATION, {"confirmed": confirmed})
    assert (chat.paid, chat.open_requests) == ([9] * confirmed, set())


@pytest.mark.parametrize("resumable", [False, True])
def test_a_client_that_sends_back_old_state_does_not_open_it_again(resumable):
    replies = [[call("pay", amount=9)], "Done.", "Yes what?"]
    chat = Desk(Harnests, replies, approval=True, resumable=resumable)
    chat.say("Pay")
    old = chat.session.state
    chat.say("yes")
    assert (chat.say("yes", state_delta=old).output, chat.paid) == ("Yes what?", [9])


def test_a_client_that_sends_back_older_state_does_not_close_it():
    chat = Desk(Harnests, ["Hi.", [call("pay", amount=9)], "Done."], approval=True)
    chat.say("Hello")
    old = chat.session.state
    chat.say("Pay")
    assert (chat.say("yes", state_delta=old).output, chat.paid) == ("Done.", [9])


def test_parallel_calls_are_approved_one_by_one():
    chat = Desk(Harnests, [[call("pay", amount=1), call("pay", amount=2)], "Done."], approval=True)
    one, two = chat.say("Pay").calls[2:]
    again = chat.send(responses({two.id: {"confirmed": True}}, CONFIRMATION)).calls
    assert ([each.id for each in again], chat.paid) == ([one.id], [2])
    assert chat.send(responses({one.id: {"confirmed": False}}, CONFIRMATION)).output == "Done."


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize(
    "answer", [{"confirmed": True}, {"confirmed": False}, "yes", {"result": "yes"}]
)
def test_an_llm_agent_goes_on_after_an_approval(is_inside, answer):
    def pay() -> str:
        return "paid"

    clerk = Harnests.agent(
        "clerk", Model(replies=[[call("pay")], "Done."]), [Harnests.with_approval(pay)]
    )
    after = LlmAgent(name="after", model=Model(replies=["Noted."]))
    outer = Workflow(name="outer", edges=[(START, clerk.build("adk"), after)])
    chat = Chat(chain(clerk=clerk, after=after) if is_inside else outer)
    request = chat.say("Pay").calls[-1]
    reply = text(answer) if answer == "yes" else responses({request.id: answer}, request.name)
    assert chat.send(reply).texts[-1] == "Noted."
