"""A reply in text to a pause of a graph that is inside a larger ADK workflow."""

import pytest
from adk_chat import Chat, text
from adk_twins import Model
from common import chain
from desk_graphs import approving, at_depth, echo, mask, shown
from google.adk.agents import LlmAgent
from google.adk.workflow import START, Workflow, node
from google.genai import types

from harnest import BackendError, Pause, ResumeError
from harnest.agent import Agent
from harnest.conversation import START_NODE, Conversation, DefaultNode
from harnest.testing import ScriptedModel


def load(said):
    return "order 17"


def asking():
    graph, model = echo()
    return chain(ask=lambda _: Pause("Where to?"), rest=graph), model


def after(rewrite, graph, answer_from="node_input", **options):
    def before(node_input):
        return rewrite(node_input.parts[0].text)

    ours = graph.build("adk", answer_from=answer_from)
    return Chat(Workflow(name="outer", edges=[(START, before, ours)]), **options)


def test_a_node_before_ours_is_not_bypassed_by_a_reply_to_a_pause():
    flow = Conversation("c", model=(model := ScriptedModel(lambda request: "Hi")))
    flow.add_node(DefaultNode("a"))
    flow.add_edge(START_NODE, "a")
    flow.add_edge("a", "a")
    chat = after(mask, flow.to_graph())
    for said in ("a secret", "b secret", "c"):
        chat.say(said)
    assert shown(model) == ["a ?", "Hi", "b ?", "Hi", "c"]


@pytest.mark.parametrize(
    ("rewrite", "said", "result"),
    [
        (mask, "my secret", "They said: my ?"),
        (mask, '{"no": "my secret"}', "They said: my ?"),
        (lambda said: "yes", "Is it safe?", "They said: yes"),
        (lambda said: "yes", "No", "did not allow this call."),
        (lambda said: f"<{said}>", "Yes", "paid"),
        (lambda said: None, "Yes", "paid"),
    ],
)
def test_the_user_makes_the_choice_and_a_node_before_ours_the_words(rewrite, said, result):
    graph, model = approving()
    chat = after(rewrite, graph)
    chat.say("one")
    chat.say(said)
    assert shown(model)[-1].endswith(result)


@pytest.mark.parametrize("depth", range(3))
def test_nor_is_it_bypassed_on_the_way_from_a_plain_pause_to_an_agent(depth):
    graph, model = echo()
    chat = after(mask, chain(ask=lambda _: Pause("Why?"), rest=at_depth(graph, depth)))
    chat.say("one")
    chat.say("my secret")
    assert shown(model)[-1] == "my ?"
    assert "secret" not in str(model.requests)


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("before", [mask, load, lambda said: {"text": said}, lambda said: None])
def test_by_default_a_changed_reply_is_refused_and_can_be_given_by_id(before, resumable):
    graph, model = asking()
    chat = after(before, graph, None, resumable=resumable)
    request = chat.say("one").asked["ask"]
    with pytest.raises(ResumeError, match=r"answer to 'ask'.*answer_from="):
        chat.say("my secret")
    assert not model.requests and chat.open_requests == {request}
    assert chat.answer({request: "Oslo"}).texts[-1] == "re Oslo"
    assert "secret" not in str(model.requests)


def test_so_is_the_reason_for_refusing_a_call_but_not_a_choice():
    graph, model = approving()
    chat = after(load, graph, None)
    chat.say("one")
    with pytest.raises(ResumeError, match="answer_from="):
        chat.say("Not today")
    chat.say("Yes")
    assert shown(model)[-1] == "paid"


@pytest.mark.parametrize(
    ("before", "answer_from"), [(mask, None), (lambda said: None, "user"), (load, "user")]
)
def test_the_answer_is_the_users_text(before, answer_from):
    chat = after(before, asking()[0], answer_from)
    chat.say("one")
    assert chat.say("Oslo").output == "re Oslo"


@pytest.mark.parametrize(("answer_from", "answer"), [(None, "Oslo"), ("node_input", "order 17")])
def test_with_no_agent_anywhere_the_answer_is_by_default_the_users(answer_from, answer):
    chat = after(load, chain(ask=lambda _: Pause("Where to?")), answer_from)
    chat.say("one")
    assert chat.say("Oslo").output == answer


def test_a_node_that_passes_on_nothing_is_not_bypassed():
    chat = after(lambda said: None, asking()[0])
    chat.say("one")
    with pytest.raises(ResumeError, match="passed on nothing"):
        chat.say("my secret")


@node(rerun_on_resume=True)
async def calls_an_agent(ctx, node_input):
    return await ctx.run_node(LlmAgent(name="a", model=Model(replies=["Hi"])), node_input)


@pytest.mark.parametrize(
    "later",
    [
        LlmAgent(name="a", model=Model(replies=["Hi"])),
        Workflow(name="w", edges=[(START, echo()[0].build("adk"))]),
        calls_an_agent,
    ],
)
def test_nor_does_an_agent_later_in_the_workflow_get_the_raw_words(later):
    def before(node_input: str):
        return mask(node_input)

    ours = Workflow(name="inner", edges=[(START, chain(ask=lambda _: Pause("?")).build("adk"))])
    chat = Chat(Workflow(name="outer", edges=[(START, before, ours, later)]))
    chat.say("one")
    with pytest.raises(ResumeError, match="answer_from="):
        chat.say("my secret")


@pytest.mark.parametrize("choices", [None, ["Here"]])
def test_a_file_that_the_node_before_drops_is_not_lost_silently(choices):
    reply = text("Here")
    reply.parts.append(types.Part.from_bytes(data=b"png", mime_type="image/png"))
    graph = chain(
        ask=lambda _: Pause("A photo?", choices=choices),
        desk=Agent("desk", ScriptedModel(lambda r: str(len(r.messages[-1].attachments)))),
    )
    chats = {source: after(mask, graph, source) for source in (None, "user", "node_input")}
    for chat in chats.values():
        chat.say("one")
    with pytest.raises(ResumeError, match="answer_from="):
        chats[None].send(reply)
    assert [chats[source].send(reply).output for source in ("user", "node_input")] == ["1", "0"]


def test_one_reply_does_not_answer_two_graphs_in_a_row():
    name, city = (chain(each, ask=lambda _: Pause("?")).build("adk") for each in ("name", "city"))
    chat = Chat(Workflow(name="outer", edges=[(START, name, city)]))
    chat.say("Hi")
    request = chat.say("Ann").asked["ask"]
    assert chat.say("Oslo").asked["ask"] != request, "ADK has started again"
    with pytest.raises(ResumeError, match="another request"):
        chat.say("Bergen")
    assert chat.answer({request: "Oslo"}).output == "Oslo"


def test_an_unknown_source_is_refused_at_build():
    with pytest.raises(BackendError, match="must be 'user' or 'node_input', not 'input'"):
        asking()[0].build("adk", answer_from="input")
