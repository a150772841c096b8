"""Having a scripted model call tools, to see what it is offered and what it gets back."""

from types import SimpleNamespace

from harnest import Runner
from harnest.agent import Agent
from harnest.testing import ScriptedModel


def calling(*calls):
    """A model that makes these calls in one turn, and then replies with their results."""

    def script(request):
        return " | ".join(each.text for each in request.results) if request.results else list(calls)

    return ScriptedModel(script)


def called(tools, *calls, deps=None, **options):
    model = calling(*calls)
    agent = Agent("a", model, tools=tools if isinstance(tools, list) else [tools])
    run = Runner(agent, deps=deps).run("Go.", **options)
    results = model.requests[-1].results
    return SimpleNamespace(
        run=run,
        offered=model.requests[0].tools,
        results=results,
        texts=[each.text for each in results],
        failed=[each.failed for each in results],
    )
