"""What the caller of an imported ADK program learns when something goes wrong."""

import pytest
from adk_programs import BACKENDS, HOSTS, Models, same_as_on_adk
from google.adk.agents import LlmAgent, ParallelAgent, SequentialAgent
from google.adk.models import LlmResponse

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
