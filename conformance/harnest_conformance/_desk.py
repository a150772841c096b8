"""The agent that the cases on hosts use. It is plain enough for any framework to have its like."""

from collections.abc import Iterable, Iterator

from harnest import ChatMessage, Graph, Map, ToolCall
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ScriptedRequest
from harnest_conformance._tools import chain


class Desk:
    """Told "Pay 5", it calls `pay(amount=5)` and repeats the result. It repeats any other message.

    The model fails on "Break", and calls the tool without end on "Loop". The tool fails on 0.
    """

    def __init__(self, needs_approval: bool = False) -> None:
        def pay(amount: int) -> str:
            """Pay an amount."""
            if not amount:
                raise ValueError("nothing to pay")
            self.paid.append(amount)
            return f"paid {amount}"

        self.paid: list[int] = []
        self.model = ScriptedModel(self.reply)
        self.graph = agent_graph(self.model, tool(pay, approval=needs_approval))

    def reply(self, request: ScriptedRequest) -> object:
        if request.input == "Break":
            return OSError("gone")
        if request.input == "Loop":
            return ToolCall("pay", amount=1)
        if request.input.startswith("Pay ") and not request.results:
            return ToolCall("pay", amount=int(request.input.split()[1]))
        return f"Re: {request.messages[-1].text}"

    @property
    def last_request(self) -> list[str]:
        return lines(self.model.requests[-1].messages)


def agent_graph(model: ScriptedModel, *tools: object) -> Graph:
    return Agent("desk", model, tools=tools).to_graph()


def at_any_depth(needs_approval: bool = False) -> Iterator[tuple[Desk, Graph]]:
    """A new desk for each graph: by itself, then in a nested graph that is a `Map`'s item."""
    yield (desk := Desk(needs_approval)), desk.graph
    desk = Desk(needs_approval)
    each = Map(chain({"desk": desk.graph}))
    yield desk, chain({"wrap": lambda text: [text], "each": each, "unwrap": lambda all: all[0]})


def lines(messages: Iterable[ChatMessage]) -> list[str]:
    """Such as `user: Pay 5`, `assistant: pay(5)` and `tool: paid 5`."""
    return [f"{each.role}: {each.text}{' '.join(map(_call, each.calls))}" for each in messages]


def _call(call: ToolCall) -> str:
    return f"{call.name}({', '.join(map(repr, call.arguments.values()))})"
