"""One chat that passes between models: each provider is sent it in a form that it accepts."""

import json
import re
from base64 import b64encode
from itertools import pairwise

import pytest
from mock_provider import Stream
from real_models import ALL, Asker, model_at

from harnest import Attachment, ChatMessage, Runner, ToolCall
from harnest._model.calls import ToolSpec
from harnest.agent import Agent
from harnest.agent._models.alternation import alternating, with_distinct_ids

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")

LOOK = {"look": ToolSpec("look", "Look.", {"type": "object", "properties": {}})}


def turns_in(body):
    """Each turn's side, the ids of its calls, and those of its results, in any protocol."""
    for item in body.get("messages") or body.get("input") or body["contents"]:
        content = item.get("content", item.get("parts"))
        assert content or item.get("tool_calls") or "role" not in item, item
        calls, results = [each["id"] for each in item.get("tool_calls") or ()], []
        for block in [item, *(content if isinstance(content, list) else ())]:
            match block:
                case {"type": "tool_use", "id": id} | {"type": "function_call", "call_id": id}:
                    calls.append(id)
                case {"functionCall": call}:
                    calls.append(call.get("id"))
                case {"tool_use_id": id} | {"tool_call_id": id} | {"call_id": id}:
                    results.append(id)
                case {"functionResponse": result}:
                    results.append(result.get("id"))
        is_models = item.get("role") in ("assistant", "model") or item.get("type") == "reasoning"
        if item.get("role") not in ("system", "developer"):
            yield "model" if is_models or calls else "user", calls, results


def assert_acceptable(body):
    """Returns the number of calls in `body`."""
    sides, calls, results = zip(*turns_in(body), strict=True)
    assert (sides[0], sides[-1]) == ("user", "user")
    if "input" not in body:  # The responses protocol has a list of items, not turns.
        assert ("model", "model") not in pairwise(sides)
    ids = [id for each in calls for id in each]
    assert ids == [id for each in results for id in each]
    given = list(filter(None, ids))  # Gemini needs none.
    assert len(given) == len(set(given))
    assert len(given) == len(ids) or "contents" in body
    assert all(re.fullmatch(r"[\w-]{1,40}", id, re.ASCII) for id in given)
    return len(ids)


def exchange(*ids):
    calls = tuple(ToolCall.of("look", {}, id) for id in ids)
    results = [ChatMessage("tool", "seen", tool="look", call_id=id) for id in ids]
    return [ChatMessage("assistant", calls=calls), *results]


UNTIDY = [
    ChatMessage("assistant", "Welcome."),
    ChatMessage("user", "First."),
    ChatMessage("assistant", " "),
    ChatMessage("user", "Second."),
    ChatMessage("assistant", "One moment."),
    *exchange("functions.look:0", "x" * 80),
    *exchange("same", "same"),
    *exchange("", ""),
    ChatMessage("assistant", "Done."),
    ChatMessage("assistant", "Anything else?"),
]


@pytest.mark.parametrize("label", ALL)
def test_an_untidy_chat_is_sent_whole_and_in_turns(server, label):
    server.replies = [Stream(("Hello",))]
    Asker(model_at(server, label))(*UNTIDY, tools=LOOK)
    (body,) = server.bodies
    assert assert_acceptable(body) == 6
    assert all(message.text in json.dumps(body) for message in UNTIDY)
    assert json.dumps(body).count("seen") == 6


def test_a_longer_chat_begins_as_the_request_before_it_did():
    def sent(messages):
        turns = alternating(messages, files_in_results=True, is_own=lambda _: False)
        distinct = with_distinct_ids(turns, lambda *_: True)
        return [(each, each.call_id, [call.id for call in each.calls]) for each in distinct]

    first = sent(UNTIDY[:11])
    assert sent(UNTIDY)[: len(first)] == first


def test_reasoning_goes_back_only_to_the_model_that_it_came_from(server):
    labels = [each for each in ALL if not each.endswith(("chat", "adk:responses"))]
    askers = {label: Asker(model_at(server, label)) for label in labels}
    signatures = {label: b64encode(label.encode().ljust(24)).decode() for label in labels}
    chat = [ChatMessage("user", "hi")]
    for label, ask in askers.items():
        server.replies = [Stream(call=("look", "{}"), signature=signatures[label])]
        said = ask(*chat, tools=LOOK).message
        chat += [said, ChatMessage("tool", "seen", tool="look", call_id=said.calls[0].id)]
    for label, ask in askers.items():
        ask(*chat, tools=LOOK)
        body = server.bodies[-1]
        assert assert_acceptable(body) == len(labels)
        assert [each for each in labels if signatures[each] in json.dumps(body)] == [label]
        if label.endswith("gemini"):  # It refuses a call of this turn that has no signature.
            parts = [part for content in body["contents"] for part in content["parts"]]
            assert all("thoughtSignature" in part for part in parts if "functionCall" in part)


@pytest.mark.parametrize(
    "first, second",
    [
        ("pydantic-ai:chat", "langchain:responses"),
        ("pydantic-ai:gemini", "adk:chat"),
        ("langchain:anthropic", "adk:gemini"),
        ("adk:responses", "pydantic-ai:anthropic"),
    ],
)
def test_a_chat_with_a_photo_is_handed_over_and_back_after_a_restart(
    server, first, second, tmp_path
):
    def transfer(name):
        return Stream(
            call=("transfer_to_agent", json.dumps({"agent_name": name})), signature="c2ln"
        )

    def runner():
        refunds = Agent("refunds", second_model, "You pay.", description="Pays money back.")
        return Runner(Agent("desk", first_model, "You greet.", subagents=[refunds]), store=tmp_path)

    first_model, second_model = model_at(server, first), model_at(server, second)
    server.replies = [transfer("refunds"), Stream(("Paid.",)), transfer("desk"), Stream(("Bye.",))]
    photo = Attachment(b"a photo's bytes", media_type="image/png")
    assert runner().run("It is dented.", attachments=[photo], session_id="s").output == "Paid."
    assert runner().run("That is all.", session_id="s").output == "Bye."
    sent = list(map(json.dumps, server.bodies))
    assert ["You pay." in each for each in sent] == [False, True, True, False]
    assert all(each.count(b64encode(photo.data).decode()) == 1 for each in sent)
    assert all(text in sent[-1] for text in ("It is dented.", "Paid.", "That is all."))
    for body in server.bodies:
        assert_acceptable(body)


def test_a_provider_gets_its_own_odd_call_ids_back(server):
    server.replies = [Stream(call=("look", "{}"), call_id="functions.look:0")]
    for model in (
        f"m@{server.url}",
        *(model_at(server, f"{x}:chat") for x in ("langchain", "adk")),
    ):
        ask = Asker(model)
        said = ask("hi", tools=LOOK).message
        ask(
            "hi", said, ChatMessage("tool", "ok", tool="look", call_id=said.calls[0].id), tools=LOOK
        )
        assert json.dumps(server.bodies[-1]).count("functions.look:0") == 2
