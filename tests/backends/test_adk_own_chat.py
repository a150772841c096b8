"""What ADK's own agents are sent of the chat (M2)."""

from dataclasses import dataclass

import pytest
from adk_chat import Chat, responses, text
from adk_twins import Model, call, content, plugin
from common import chain
from desk_graphs import mask
from google.adk.agents import BaseAgent, LlmAgent, SequentialAgent
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.events import Event as AdkEvent
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool
from google.adk.workflow import Workflow
from google.genai import types
from pydantic import BaseModel, Field

from harnest import START, Edge, Event, Graph, NodeError, Pause, Runner
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

pytestmark = pytest.mark.filterwarnings("ignore:.*SequentialAgent", "ignore:.*EXPERIMENTAL")


def steps(model, **options):
    return SequentialAgent(name="s", sub_agents=[LlmAgent(name="r", model=model, **options)])


READERS = {
    "sequential": steps,
    "lone, with history": lambda model: LlmAgent(name="r", model=model, include_contents="default"),
    "in a workflow": lambda model: Workflow(name="w", edges=[("START", steps(model))]),
    "in a built graph": lambda model: chain("built", s=steps(model)).build("adk"),
    "in a nested graph": lambda model: chain("inner", s=steps(model)),
}


def replying(*replies):
    return Model(replies=[*replies] or ["One", "Two", "Three"])


def users_words(model):
    """Those of the latest request. ADK quotes other agents in the user's role, after a preface."""
    said = (each for each in model.requests[-1].contents if each.role == "user")
    return [each.parts[0].text for each in said if len(each.parts) == 1]


def sent(model):
    return str([request.contents for request in model.requests])


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("after", [{}, {"count": len}, {"sign": lambda said: f"{said}!"}])
def test_a_redacting_node_is_not_bypassed_and_the_chat_is_remembered(kind, after, tmp_path):
    model, sessions = replying(), SqliteSessionService(str(tmp_path / "sessions.db"))
    for said in ("a secret", "b secret", "c secret"):
        Chat(chain(mask=mask, own=READERS[kind](model), **after), sessions).say(said)
    assert "secret" not in sent(model)
    assert users_words(model) == ["a ?", "b ?", "c ?"]
    assert [each for each in model.texts if each in ("One", "Two")] == ["One", "Two"]


def test_nor_is_it_bypassed_by_a_transfer_to_a_sub_agent():
    leads = replying(*[[call("transfer_to_agent", agent_name="aide")]] * 2)
    aide = LlmAgent(name="aide", model=(model := replying()))
    chat = Chat(chain(mask=mask, own=LlmAgent(name="lead", model=leads, sub_agents=[aide])))
    chat.say("a secret")
    assert chat.say("b secret").output == "Two"
    assert users_words(model) == ["a ?", "b ?"]
    assert "secret" not in sent(model) + sent(leads)


def test_with_no_node_before_it_is_sent_what_it_would_be_alone():
    alone, inside = replying(), replying()
    file = types.Part.from_bytes(data=b"png", mime_type="image/png")
    for chat in Chat(steps(alone)), Chat(chain(s=steps(inside))):
        chat.send(types.Content(role="user", parts=[types.Part(text="a"), file]))
        chat.say("b")
    assert inside.requests[0].contents == alone.requests[0].contents
    assert inside.requests[1].contents == alone.requests[1].contents


def test_the_session_keeps_the_words_as_typed_and_a_rewind_takes_the_nodes_back():
    chat = Chat(chain(mask=mask, s=steps(model := replying())))
    chat.say("a secret")
    chat.rewind(chat.say("b secret"))
    chat.say("c secret")
    assert model.texts == ["a ?", "One", "c ?"]
    assert chat.session.events[0].content == text("a secret")


def test_a_turn_that_went_another_way_is_shown_as_to_any_agent():
    def pick(said):
        if "fail" in said:
            raise ValueError
        return Event(mask(said), route="own" if "own" in said else "other")

    nodes = {"pick": pick, "own": steps(model := replying()), "other": lambda said: "Noted."}
    edges = [Edge(START, "pick"), Edge("pick", "own", "own"), Edge("pick", "other", "other")]
    guard = plugin(
        before_run=lambda invocation_context: (
            content("No.") if "refuse" in str(invocation_context.user_content) else None
        )
    )
    chat = Chat(Graph("g", nodes, edges), plugins=[guard])
    chat.say("a secret")
    with pytest.raises(NodeError):
        chat.say("fail secret")
    chat.say("refuse secret")
    chat.say("own secret")
    assert users_words(model) == ["a ?", "own ?"]
    assert "Noted." in sent(model)
    assert "secret" not in sent(model)


def test_under_a_runner_it_is_sent_the_transcript():
    runner = Runner(chain(mask=mask, s=steps(model := replying())), "adk")
    for said in ("a secret", "b secret", "c secret"):
        runner.run(said, session_id="ann")
    assert users_words(model) == ["a ?", "b ?", "c ?"]
    assert [sent(model).count(each) for each in ("One", "Two", "secret")] == [2, 1, 0]


def test_a_turn_in_which_it_failed_is_remembered():
    chat = Chat(chain(mask=mask, s=steps(model := replying(OSError("down"), "Hi"))))
    with pytest.raises(NodeError):
        chat.say("a secret")
    chat.say("b secret")
    assert model.texts == ["a ?", "b ?"]


def test_after_an_agent_that_speaks_it_has_that_ones_input_too():
    first = Agent("first", ScriptedModel(lambda request: f"re {request.input}"))
    chat = Chat(chain(mask=mask, first=first, s=steps(model := replying())))
    chat.say("a secret")
    chat.say("b secret")
    assert users_words(model) == ["a ?", "re a ?", "re b ?"]


@pytest.mark.parametrize("is_text", [False, True])
def test_nor_is_it_sent_the_answer_to_a_pause(is_text):
    chat = Chat(chain(ask=lambda _: Pause("Why?"), mask=mask, s=steps(model := replying())))
    for answer in ("a secret", "b secret"):
        [id] = chat.say("hi").asked.values()
        chat.say(answer) if is_text else chat.answer({id: answer})
    assert [each for each in users_words(model) if each != "hi"] == ["a ?", "b ?"]
    assert "secret" not in sent(model)


def test_nor_the_tool_calls_of_an_agent_that_redacts():
    def scrub(said: str):
        return mask(said)

    script = ScriptedModel(
        lambda r: r.results[0].text if r.results else ToolCall("scrub", said=r.input)
    )
    redactor = Agent("redactor", script, tools=[scrub], history="turn")
    Chat(chain(redactor=redactor, s=steps(model := replying()))).say("a secret")
    assert model.texts[-1] == "a ?"
    assert "secret" not in sent(model)


@pytest.mark.parametrize("kind", [steps, lambda model: LlmAgent(name="r", model=model)])
def test_a_value_of_none_adds_no_message(kind):
    Chat(chain(drop=lambda said: None, own=kind(model := replying()))).say("secret")
    assert model.texts == []


def test_a_node_of_a_larger_workflow_is_not_bypassed():
    def before(node_input):
        return mask(node_input.parts[0].text)

    built = chain(s=steps(model := replying())).build("adk")
    chat = Chat(Workflow(name="outer", edges=[("START", before, built)]))
    chat.say("a secret")
    chat.say("b secret")
    assert model.texts == ["a ?", "One", "b ?"]


@pytest.mark.parametrize("resumable", [False, True])
def test_it_goes_on_after_a_confirmation_with_its_value_before_the_call(resumable):
    def pay():
        return "paid"

    model = replying([call("pay")], "Done.", "Bye.")
    own = steps(model, tools=[FunctionTool(pay, require_confirmation=True)])
    chat = Chat(chain(mask=mask, s=own), resumable=resumable)
    request = chat.say("a secret").calls[-1]
    assert chat.send(responses({request.id: {"confirmed": True}}, request.name)).output == "Done."
    assert (model.requests[-1].contents[0], model.texts) == (text("a ?"), ["a ?"])
    assert "paid" in model.results
    chat.say("b secret")
    assert model.texts == ["a ?", "Done.", "b ?"]


def test_a_custom_agent_finds_its_value_as_the_users_content():
    class Echo(BaseAgent):
        async def _run_async_impl(self, ctx):
            events = ctx.session.model_copy(deep=True).events
            said = [each.content for each in events if each.content] + [ctx.user_content]
            yield AdkEvent(
                author=self.name, content=content("|".join(e.parts[0].text for e in said))
            )

    assert Chat(chain(mask=mask, echo=Echo(name="echo"))).say("a secret").output == "a ?|a ?"


@pytest.mark.parametrize("first", [mask, str])
def test_a_summary_is_sent_only_if_no_node_has_rewritten_what_it_sums_up(first):
    chat = Chat(chain(first=first, s=steps(model := replying())))
    chat.runner.app.events_compaction_config = EventsCompactionConfig(
        summarizer=LlmEventSummarizer(replying("Told a secret.", "More.")),
        compaction_interval=1,
        overlap_size=0,
    )
    chat.say("a secret")
    chat.say("b")
    if first is mask:
        assert model.texts == ["a ?", "One", "b"]
    else:
        assert "Told a secret." in sent(model)


class Login(BaseModel):
    token: str = Field(exclude=True)


@dataclass
class Visit:
    name: str
    login: Login


@pytest.mark.parametrize("kind", [steps, lambda model: LlmAgent(name="r", model=model)])
@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: (v,), lambda v: {"visit": v}])
def test_its_prompt_has_no_hidden_part(kind, wrap):
    value = wrap(Visit("Ann", Login(token="secret")))
    Chat(chain(make=lambda _: value, own=kind(model := replying()))).say("hi")
    assert "Ann" in sent(model)
    assert "secret" not in sent(model)
