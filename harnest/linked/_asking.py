"""The agent that makes a node's model call. It is slow to import, and many graphs have no model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from harnest._model.chat import ChatMessage
from harnest._model.context import GraphContext
from harnest._model.graph import Graph
from harnest._model.nodes import Retry
from harnest._model.replies import Event
from harnest.agent import Agent
from harnest.agent._exchange import OpenExchange
from harnest.agent._history import Exchange
from harnest.agent._turns import Tools, Turns
from harnest.linked._state import CALL, GraphState

Texts: TypeAlias = Callable[[GraphState], tuple[str, str]]


def agent_graph(
    name: str, model: object, settings: Mapping[str, Any], speak: bool, retry: Retry, texts: Texts
) -> Graph:
    """An agent with no history, which ends by putting the facts of its call in `CALL`.

    Unless it is given a prompt, and an instruction in `CALL`, it takes both from `texts` as it
    makes its request. A task's input would be stored and shown with any secret that it quotes.
    """

    async def instruction(context: GraphContext) -> str:
        given = context.state.get(CALL)
        return given if isinstance(given, str) else texts(GraphState._of(context))[1]

    async def recall(exchange: OpenExchange, context: GraphContext) -> list[Exchange]:
        *earlier, own = await agent._turns.recall(exchange, context)
        if not isinstance(context.state.get(CALL), str):
            own = [ChatMessage("user", texts(GraphState._of(context))[0]), *own]
        return [*earlier, own]

    agent = Agent(
        name, model, instruction, history="turn", settings=settings, speak=speak, retry=retry
    )
    return agent._lower(lambda agent: replace(_ReportingTurns(**vars(agent._turns)), recall=recall))


class _ReportingTurns(Turns):
    """An agent's output is only the reply's text. This saves the rest with the same task."""

    def _act_on(self, exchange: OpenExchange, reply: ChatMessage, tools: Tools) -> list[Any]:
        ending = super()._act_on(exchange, reply, tools)
        if reply.calls:
            return ending
        parts = (reply.native or {}).get("pydantic_ai", {}).get("parts", ())
        thoughts = (part.get("content", "") for part in parts if part["part_kind"] == "thinking")
        facts = {
            "model": self.client.model_name,
            "tokens": sum(reply.usage.get(kind, 0) for kind in ("input_tokens", "output_tokens")),
            "reasoning": "".join(thoughts).strip(),
        }
        return [Event(state_delta={CALL: facts}), *ending]
