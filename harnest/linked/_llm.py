"""The node that asks a language model."""

from collections.abc import Mapping
from typing import Any, Final

from harnest._core.ledger import add_usage
from harnest._model.context import GraphContext
from harnest._model.edges import START, Edge
from harnest._model.graph import Graph
from harnest._model.nodes import Retry
from harnest._model.replies import Event
from harnest._runtime.runner import Runner
from harnest.errors import NodeError
from harnest.linked._base import Leave, LinkedNode, Next, executes_as, name_of
from harnest.linked._nodes import BaseNode, require
from harnest.linked._placeholders import fill
from harnest.linked._state import GraphState

INSTRUCTION: Final = "_linked_instruction"
"""The private key that takes the filled system instruction to the agent."""


class LLMNode(BaseNode):
    """Fills `prompt_template` from state, asks a model, and sets `output_key` to the reply.

    Args:
        model_name: As an `Agent`'s `model`: a name such as `"openai:gpt-5"`, or a model object.
        prompt_template: Text in which each `{key}` stands for a state value.
        output_key: The state key for the reply.
        next_node: Where to go next. `None` ends the run.
        max_retries: How often to ask again after a rate limit, a server's error, a lost
            connection or an empty reply. Nothing else is tried again.
        system_instruction: A template, like the prompt.
        retry_delay: The seconds before the first retry. Each later wait is twice as long.
        settings: Model settings, such as `{"temperature": 0}`.
        name: What logs and the graph call it.
    """

    def __init__(
        self,
        model_name: object,
        prompt_template: str,
        output_key: str,
        next_node: BaseNode | None = None,
        max_retries: int = 3,
        system_instruction: str | None = None,
        *,
        retry_delay: float = 1.0,
        settings: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        is_count = type(max_retries) is int and max_retries >= 0
        system = system_instruction
        require(self, "prompt_template", prompt_template, isinstance(prompt_template, str), "text")
        require(self, "output_key", output_key, isinstance(output_key, str), "a state key")
        require(self, "max_retries", max_retries, is_count, "a whole number, 0 or more")
        require(self, "settings", settings, isinstance(settings, Mapping | None), "a dict")
        require(self, "system_instruction", system, isinstance(system, str | None), "text")
        self.model_name = model_name
        self.prompt_template = prompt_template
        self.output_key = output_key
        self.next_node = next_node
        self.max_retries = max_retries
        self.system_instruction = system_instruction
        self.retry_delay = retry_delay
        self.settings = settings
        self.name = name
        self._made: tuple[tuple[object, ...], Graph] | None = None
        self._agent()

    def execute(self, state: GraphState) -> Next:
        """For a test or a subclass. In a graph, the agent is otherwise a node in its own right."""
        prompt, instruction = self._texts(state)
        result = Runner(self._agent()).run(prompt, state={INSTRUCTION: instruction})
        add_usage(state._usage, result.usage)
        if isinstance(result.error, NodeError) and result.error.__cause__:
            raise result.error.__cause__
        state.set(self.output_key, result.output)
        return self.next_node

    def _known_successors(self) -> list[LinkedNode | None] | None:
        return [self.next_node] if executes_as(self, LLMNode) else None

    def _as_graph(self, leave: Leave) -> Graph | None:
        """With the agent as a node, its call is saved, retried and cancelled as any agent's is."""
        if not executes_as(self, LLMNode):
            return None
        after = self.next_node

        async def prompt(value: Any, context: GraphContext) -> Event:
            text, instruction = self._texts(GraphState._of(context))
            return Event(text, state_delta={INSTRUCTION: instruction})

        async def keep(reply: str, context: GraphContext) -> Event:
            state = GraphState._of(context)
            state.set(self.output_key, reply)
            event = leave(after, state)
            if event.output:
                del event.output[INSTRUCTION]
            return event

        return Graph(
            "ask",
            {"prompt": prompt, "agent": self._agent(), "keep": keep},
            [Edge(START, "prompt"), Edge("prompt", "agent"), Edge("agent", "keep")],
            private=[INSTRUCTION],
        )

    def _texts(self, state: GraphState) -> tuple[str, str]:
        return fill(self.prompt_template, state), fill(self.system_instruction or "", state)

    def _agent(self) -> Graph:
        """Kept while the attributes stay as they are, as an agent holds on to its connection."""
        from harnest.agent import Agent  # It is slow to import, and many graphs have no model.

        name = "llm" if name_of(self) == "user" else name_of(self)  # No graph may have that name.
        settings = dict(self.settings or {})  # The dict may be changed in place.
        options = (name, self.model_name, self.max_retries, self.retry_delay, settings)
        if not self._made or self._made[0] != options:
            agent = Agent(
                name,
                self.model_name,
                _instruction,
                history="turn",
                settings=settings,
                speak=False,
                retry=Retry(self.max_retries + 1, delay=self.retry_delay),
            )
            self._made = (options, agent.to_graph())
        return self._made[1]

    def _default_name(self) -> str:
        return f"write_{self.output_key}"


async def _instruction(context: GraphContext) -> str:
    return str(context.state[INSTRUCTION])
