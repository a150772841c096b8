"""Small graphs around agents, and a view of what a scripted model was shown."""

from harnest.testing import ScriptedModel

BACKENDS = ["native", "adk", "langgraph"]
CARD = "4111 1111"


def parrot():
    return ScriptedModel(lambda request: f"{request.agent}:{request.input}")


def shown(request):
    return [(message.role, message.text) for message in request.messages]


def failure(result):
    """What the failed node raised."""
    assert result.status == "failed"
    return result.error.__cause__
