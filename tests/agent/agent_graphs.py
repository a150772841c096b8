"""Small graphs around agents, and a view of what a scripted model was shown."""

BACKENDS = ["native", "adk", "langgraph"]


def shown(request):
    return [(message.role, message.text) for message in request.messages]


def failure(result):
    """What the failed node raised."""
    assert result.status == "failed"
    return result.error.__cause__
