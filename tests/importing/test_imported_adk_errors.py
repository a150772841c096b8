"""What the caller of an imported ADK program learns when something goes wrong."""

import pytest
from adk_programs import BACKENDS, HOSTS, Models, call, same_as_on_adk
from google.adk.agents import LlmAgent, ParallelAgent, SequentialAgent
from google.adk.models import LlmResponse
from google.adk.tools import AgentTool

from harnest import NotPortableError, Runner, UnsupportedError, import_graph

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", r"ignore:\[EXPERIMENTAL")

BLOCKED = LlmResponse(error_code="SAFETY", error_message="Blocked.")


def blocked_pipeline(models):
    agents = [LlmAgent(name="a", model=models(BLOCKED)), LlmAgent(name="b", model=models("B."))]
    return SequentialAgent(name="steps", sub_agents=agents)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_caller_learns_why_a_reply_was_blocked(backend):
    notice = "The model of agent 'a' reports SAFETY: Blocked."
    alone = Runner(import_graph(LlmAgent(name="a", model=Models()(BLOCKED))), backend).run("Go.")
    assert (alone.output, alone.messages) == (None, [notice])
    result = Runner(import_graph(blocked_pipeline(Models())), backend).run("Go.")
    assert (result.output, result.messages) == ("B.", [notice, "B."])


@pytest.mark.parametrize("backend", [*BACKENDS, *HOSTS])
def test_no_model_is_told_of_a_blocked_reply(backend):
    _, sent = same_as_on_adk(blocked_pipeline, "One.", "Two.", backends=[backend])
    assert "SAFETY" not in str(sent)


def set_topic(callback_context):
    callback_context.state["topic"] = "ants"


def branches(models, callback, instruction="On {topic?}.", is_nested=False, **options):
    writer = LlmAgent(name="w", model=models("Done."), before_agent_callback=callback)
    first = SequentialAgent(name="steps", sub_agents=[writer]) if is_nested else writer
    reader = LlmAgent(name="r", model=models("Done."), instruction=instruction)
    return ParallelAgent(name="both", sub_agents=[first, reader], **options)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("instruction", ["On {topic?}.", lambda context: context.state["topic"]])
def test_a_placeholder_that_another_branch_sets_is_refused(instruction, is_nested):
    with pytest.raises(NotPortableError, match=r"sets 'topic'.* instruction of 'r'"):
        import_graph(branches(Models(), set_topic, instruction, is_nested))


def test_it_fails_the_run_if_the_code_does_not_show_the_key():
    graph = import_graph(branches(Models(), lambda callback_context: set_topic(callback_context)))
    error = Runner(graph).run("Go.").error
    assert isinstance(error, UnsupportedError)
    assert "sets 'topic'" in str(error)


def test_the_parallel_agents_own_callback_may_set_it():
    _, sent = same_as_on_adk(
        lambda models: branches(models, None, before_agent_callback=set_topic),
        backends=["native"],
        is_parallel=True,
    )
    assert "On ants." in str(sent)


class Client:
    pass


def calling(models, *tools, **options):
    model = models([call(each.__name__) for each in tools], "Done.")
    return LlmAgent(name="a", model=model, tools=[*tools], **options)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_result_that_is_not_data_is_the_models_to_send(backend):
    def connect():
        return {"client": Client}

    _, sent = same_as_on_adk(lambda m: calling(m, connect), "One.", "Two.", backends=[backend])
    assert sent[1]["contents"][-1]["parts"][0]["function_response"]["response"] == connect()


def test_a_temp_value_that_is_not_data_is_named_by_its_key():
    def connect(tool_context):
        tool_context.state["temp:client"] = Client()

    error = str(Runner(import_graph(calling(Models(), connect))).run("Go.").error)
    assert "its state['temp:client'] is of type" in error


def spoil():
    raise LookupError("spoilt")


def fine():
    return "Fine."


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_tool_that_fails_ahead_of_another_is_named(backend):
    error = Runner(import_graph(calling(Models(), spoil, fine)), backend).run("Go.").error
    assert str(error) == "The tool 'spoil' failed in node 'a/tools[0]/run': LookupError: spoilt"
    assert (error.node, type(error.__cause__)) == ("a/tools[0]/run", LookupError)


def test_the_caller_of_an_agent_tool_is_given_that_tools_own_error():
    def make(models):
        return LlmAgent(
            name="lead",
            model=models(call("a", request="Go."), "Done."),
            tools=[AgentTool(calling(models, spoil, fine))],
            on_tool_error_callback=lambda error, **_: {"is_lookup": type(error) is LookupError},
        )

    assert "'is_lookup': True" in str(same_as_on_adk(make, backends=["native"])[1][-1])
