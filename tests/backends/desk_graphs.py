"""Agents for the tests of hosted transcripts, with what their models were sent."""

import asyncio

from common import chain

from harnest import Attachment, Map
from harnest.agent import Agent, tool
from harnest.conversation import START_NODE, Conversation, DefaultNode
from harnest.testing import ScriptedModel, ToolCall

PHOTO = Attachment(bytes(range(256)) * 40, media_type="image/png", name="dent.png")
SCAN = Attachment(bytes(range(255, -1, -1)) * 40, media_type="image/png")


def shown(model):
    """The latest request, as the text of each message or the names of its calls."""
    return [
        each.text or " ".join(call.name for call in each.calls)
        for each in model.requests[-1].messages
    ]


def mask(said):
    return said.replace("secret", "?")


def echo():
    """A graph that hides a PIN from its agent, and that agent's model."""
    model = ScriptedModel(lambda request: f"re {request.input}")
    return chain(redact=lambda text: text.replace("1234", "****"), a=Agent("a", model)), model


def approving(result="paid"):
    @tool(approval=True)
    def pay():
        return result

    model = ScriptedModel(lambda request: ToolCall("pay") if request.results == [] else "Done")
    return Agent("a", model, tools=[pay]).to_graph(), model


def at_depth(graph, depth):
    """`graph` alone, nested, or as the item of a `Map` in a nested graph."""
    mapped = chain("mapped", wrap=lambda text: [text], each=Map(graph), unwrap=lambda v: v[0])
    return [graph, chain(inner=graph), chain(inner=mapped)][depth]


def half_done(depth):
    """On "Go", an agent calls two tools, of which the second never ends."""

    async def hang():
        await asyncio.Event().wait()

    def pay():
        return "paid"

    calls = [ToolCall("pay"), ToolCall("hang")]
    model = ScriptedModel(lambda request: calls if request.input == "Go" else "Done")
    return at_depth(Agent("a", model, tools=[pay, hang]).to_graph(), depth), model


def hanging_conversation(depth):
    """It greets, then takes orders. There its model never answers "Hang", but sets the event."""
    hung = asyncio.Event()

    async def reply(request):
        if request.input == "Hang":
            hung.set()
            await asyncio.Event().wait()
        return request.agent

    flow = Conversation("shop", model=(model := ScriptedModel(reply)))
    flow.add_node(DefaultNode("greet", prompt="Greet."))
    flow.add_node(DefaultNode("orders", prompt="Help."))
    for source, target in ((START_NODE, "greet"), ("greet", "orders"), ("orders", "orders")):
        flow.add_edge(source, target)
    return at_depth(flow.to_graph(), depth), model, hung


async def cancel_when(is_time, call):
    running = asyncio.ensure_future(call)
    async with asyncio.timeout(20):
        while not is_time():
            await asyncio.sleep(0.01)
    running.cancel()
    await asyncio.wait([running])


def paying(depth):
    """On "Go", an agent pays twice at once and then once more. Each result is "paid <n>"."""

    def pay(number: int):
        return f"paid {number}"

    def reply(request):
        if request.input != "Go" or len(request.results) == 1:
            return "Done"
        return [ToolCall("pay", number=n) for n in ([3] if request.results else [1, 2])]

    model = ScriptedModel(reply)
    return at_depth(Agent("a", model, tools=[pay]).to_graph(), depth), model
