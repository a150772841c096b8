"""The nodes that ask a language model."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Final, TypeAlias

from harnest._model.context import GraphContext
from harnest._model.edges import START, Edge
from harnest._model.graph import Graph
from harnest._model.nodes import Retry
from harnest._model.replies import Event
from harnest._support.wording import brief, did_you_mean
from harnest.errors import GraphError
from harnest.linked._base import Leave, LinkedNode, Next, executes_as, name_of
from harnest.linked._functions import state_keys
from harnest.linked._inside import run_inside
from harnest.linked._nodes import BaseNode, require
from harnest.linked._placeholders import fill, fill_prompt
from harnest.linked._state import CALL, LAST_ERROR, TOKEN_BUDGET, GraphState

_SETTINGS: Final = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "timeout", "logit_bias")},
    **{name: name for name in ("presence_penalty", "frequency_penalty")},
    **{name: name for name in ("extra_headers", "extra_body")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
    "stop": "stop_sequences",
    "reasoning_effort": "thinking",
}
"""The model setting for each key of a `generation_config`, whose names are LiteLLM's."""

AgentOptions: TypeAlias = tuple[str, object, Mapping[str, Any], bool, Retry]
"""Its name, model and settings, whether it speaks, and how it retries."""

_THOUGHT = re.compile(r"<think>(.*?)(?:</think>|\Z)", re.DOTALL)


class ModelNode(BaseNode):
    """One model call, whatever the prompt and whatever becomes of the reply."""

    model_name: object
    _made: tuple[tuple[object, ...], Graph] | None = None

    @abstractmethod
    def _agent_options(self) -> AgentOptions: ...

    @abstractmethod
    def _texts(self, state: GraphState) -> tuple[str, str]:
        """The prompt and the system instruction."""

    @abstractmethod
    def _keep(self, answer: Any, state: GraphState) -> BaseNode | None:
        """Act on the model's answer, and return the next node."""

    def execute(self, state: GraphState) -> Next:
        """For a test or a subclass. In a graph, the agent is otherwise a node in its own right."""
        prompt, instruction = self._begin(state)
        result = run_inside(self._agent(), prompt, {CALL: instruction}, state)
        return self._end(result.output, result.state[CALL], state)

    def _as_graph(self, leave: Leave) -> Graph | None:
        """With the agent as a node, its call is saved, retried and cancelled as any agent's is."""
        if not executes_as(self, LLMNode):
            return None

        async def prompt(value: Any, context: GraphContext) -> None:
            self._begin(GraphState._of(context))

        async def keep(reply: Any, context: GraphContext) -> Event:
            state = GraphState._of(context)
            return leave(self._end(reply, context.state[CALL], state), state)

        return Graph(
            "ask",
            {"prompt": prompt, "agent": self._agent(), "keep": keep},
            [Edge(START, "prompt"), Edge("prompt", "agent"), Edge("agent", "keep")],
            private=[CALL],
        )

    def _agent(self) -> Graph:
        """Kept while the attributes stay as they are, as an agent holds on to its connection."""
        from harnest.linked._asking import agent_graph

        options = self._agent_options()
        made_for = (id(self), *options)  # A copy of the node has its own texts.
        if not self._made or self._made[0] != made_for:
            self._made = (made_for, agent_graph(*options, self._texts))
        return self._made[1]

    def _begin(self, state: GraphState) -> tuple[str, str]:
        if (budget := state._token_budget) is not None and budget <= 0:
            raise RuntimeError(f"the {TOKEN_BUDGET} is spent: it stands at {budget}.")
        prompt, instruction = self._texts(state)
        state._report(prompt=prompt, system_instruction=instruction)
        return prompt, instruction

    def _end(self, reply: Any, call: object, state: GraphState) -> BaseNode | None:
        facts = call if isinstance(call, dict) else {}  # A stored run may have none.
        if (budget := state._token_budget) is not None:
            state.set(TOKEN_BUDGET, budget - facts.get("tokens", 0))
        answer, reasoning = _without_thoughts(reply) if isinstance(reply, str) else (reply, "")
        model = self.model_name if isinstance(self.model_name, str) else facts.get("model")
        state._report(model=model, reasoning_content=facts.get("reasoning") or reasoning)
        return self._keep(answer, state)


class LLMNode(ModelNode):
    """Fills `prompt_template` from state, asks a model, and sets `output_key` to the reply.

    Args:
        model_name: As an `Agent`'s `model`: a name such as `"openai:gpt-5"`, or a model object.
        prompt_template: Text in which each `{key}` stands for a state value.
        output_key: The state key for the reply.
        next_node: Where to go next. `None` ends the run.
        max_retries: How often to ask again after a rate limit, a server's error, a lost
            connection or an empty reply. Nothing else is tried again.
        system_instruction: A template, like the prompt.
        generation_config: Model settings under LiteLLM's names, such as `{"stop": "END"}`.
        stream: Whether the reply is streamed, and is a message.
        retry_delay: The seconds before the first retry. Each later wait is twice as long.
        settings: Model settings, as for an `Agent`.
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
        generation_config: Mapping[str, Any] | None = None,
        stream: bool = False,
        *,
        retry_delay: float = 1.0,
        settings: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        is_count = type(max_retries) is int and max_retries >= 0
        system, config = system_instruction, generation_config
        require(self, "prompt_template", prompt_template, isinstance(prompt_template, str), "text")
        require(self, "output_key", output_key, isinstance(output_key, str), "a state key")
        require(self, "max_retries", max_retries, is_count, "a whole number, 0 or more")
        require(self, "settings", settings, isinstance(settings, Mapping | None), "a dict")
        require(self, "generation_config", config, isinstance(config, Mapping | None), "a dict")
        require(self, "system_instruction", system, isinstance(system, str | None), "text")
        require(self, "stream", stream, isinstance(stream, bool), "True or False")
        self.model_name = model_name
        self.prompt_template = prompt_template
        self.output_key = output_key
        self.next_node = next_node
        self.max_retries = max_retries
        self.system_instruction = system_instruction
        self.generation_config = generation_config
        self.stream = stream
        self.retry_delay = retry_delay
        self.settings = settings
        self.name = name
        self._agent()

    def _known_successors(self) -> list[LinkedNode | None] | None:
        return [self.next_node] if executes_as(self, LLMNode) else None

    def _texts(self, state: GraphState) -> tuple[str, str]:
        return fill_prompt(self.prompt_template, state), fill(self.system_instruction or "", state)

    def _keep(self, answer: Any, state: GraphState) -> BaseNode | None:
        state.set(self.output_key, answer)
        return self.next_node

    def _agent_options(self) -> AgentOptions:
        name = "llm" if name_of(self) == "user" else name_of(self)  # No graph may have that name.
        retry = Retry(self.max_retries + 1, delay=self.retry_delay)
        return name, self.model_name, self._settings(), self.stream, retry

    def _settings(self) -> dict[str, Any]:
        settings = {}
        for key, value in (self.generation_config or {}).items():
            if key not in _SETTINGS:
                raise GraphError(
                    f"{type(self).__name__}: generation_config has no key {brief(key)}."
                    f"{did_you_mean(key, _SETTINGS)} A provider's own options go in settings=, "
                    "and its address or key in model_name."
                )
            if value is not None:
                is_one_stop = key == "stop" and isinstance(value, str)
                settings[_SETTINGS[key]] = [value] if is_one_stop else value
        if settings.get("thinking") == "none":
            settings["thinking"] = False
        return settings | dict(self.settings or {})

    def _default_name(self) -> str:
        return f"write_{self.output_key}"


class ReduceNode(LLMNode):
    """An `LLMNode` that then deletes `input_keys`, unless `last_error` is set."""

    def __init__(
        self,
        model_name: object,
        prompt_template: str,
        input_keys: Iterable[str],
        output_key: str,
        next_node: BaseNode | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model_name, prompt_template, output_key, next_node, **options)
        self.input_keys = state_keys(self, "input_keys", input_keys)

    def _keep(self, answer: Any, state: GraphState) -> BaseNode | None:
        for key in () if state.get(LAST_ERROR) else self.input_keys:
            state.delete(key)
        return super()._keep(answer, state)


def _without_thoughts(reply: str) -> tuple[str, str]:
    """The answer, and the reasoning that the model wrote in `<think>` tags."""
    if "</think>" in reply and "<think>" not in reply:  # Its chat template opened the tag.
        reply = f"<think>{reply}"
    return _THOUGHT.sub("", reply).strip(), "\n".join(map(str.strip, _THOUGHT.findall(reply)))
