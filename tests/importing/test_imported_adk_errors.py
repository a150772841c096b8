"""What the caller of an imported ADK program learns when something goes wrong."""

import pytest
from adk_programs import BACKENDS, HOSTS, Models, same_as_on_adk
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models import LlmResponse

from harnest import Runner, import_graph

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
