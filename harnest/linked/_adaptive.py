"""The node that has a model design what runs next.

A graph cannot grow while it runs, so the design is data: a list of steps in a private key. The
graph has one node for each type of step. Each does the first step of the list, drops it, and goes
to the node for the next. So a designed step is saved, resumed and logged like any other node.
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Final

from harnest.linked._base import LinkedNode, Next, executes_as
from harnest.linked._batch import BatchNode
from harnest.linked._designs import (
    MAX_BATCH_DEPTH,
    Step,
    TopologyValidator,
    design_in,
    form_for,
    steps_of,
)
from harnest.linked._functions import ToolNode, state_keys
from harnest.linked._llm import AgentOptions, LLMNode, ModelNode
from harnest.linked._nodes import BaseNode, require
from harnest.linked._placeholders import as_text, fill, fill_prompt
from harnest.linked._state import REPORTED, STEPS, GraphState

DESIGN: Final = "__graph_spec_json__"
"""The state key that holds the latest design, as the model wrote it."""

_INSTRUCTION: Final = "You plan work as a graph of nodes. You answer in JSON, and add nothing."


class AdaptiveNode(LLMNode):
    """Asks a model for a graph, runs that if `validator` accepts it, and goes to `next_node`.

    A design that is refused is not run, and `last_error` says why.

    Args:
        llm_model: The model that designs the graph, and that the graph's nodes ask.
        prompt_template: What the graph is for. A `{key}` that the state lacks stays as it is.
        validator: It has the tools that the graph may call.
        next_node: Where to go after the graph.
        context_keys: The state keys whose values the model is shown.
        system_instruction: For the request that asks for the design.
        options: The other options of an `LLMNode`.
    """

    _hidden_state_keys: ClassVar[tuple[str, ...]] = (STEPS, REPORTED)

    def __init__(
        self,
        llm_model: object,
        prompt_template: str,
        validator: TopologyValidator,
        next_node: BaseNode | None = None,
        context_keys: Iterable[str] = (),
        system_instruction: str | None = None,
        **options: Any,
    ) -> None:
        options["system_instruction"] = system_instruction or _INSTRUCTION
        super().__init__(llm_model, prompt_template, DESIGN, next_node, **options)
        is_validator = isinstance(validator, TopologyValidator)
        require(self, "validator", validator, is_validator, "a TopologyValidator")
        self.validator = validator
        self.context_keys = state_keys(self, "context_keys", context_keys)
        self._interpreter = _Interpreter(self, batches=0)
        self._step_nodes = self._interpreter.nodes  # Where a subclass's successors are sought.

    def _known_successors(self) -> list[LinkedNode | None] | None:
        return self._interpreter.successors() if executes_as(self, AdaptiveNode) else None

    def _texts(self, state: GraphState) -> tuple[str, str]:
        values = (f"{key}: {as_text(state.get(key))}" for key in self.context_keys)
        return self._request(self.prompt_template, state, *values)

    def _request(self, template: str, state: GraphState, *values: str) -> tuple[str, str]:
        task, form = fill(template, state, is_strict=False), form_for(self.validator.allowed_tools)
        context = "\n".join(["From the state:", *values]) if values else ""
        prompt = "\n\n".join(filter(None, [task, context, form]))
        return prompt, fill(self.system_instruction or "", state)

    def _keep(self, answer: Any, state: GraphState) -> BaseNode | None:
        return self._interpreter.adopt(answer, state, [], depth=1)

    def _default_name(self) -> str:
        return "design"


class _Interpreter:
    """The nodes that run the steps of `owner`'s designs, within so many `batches` of theirs."""

    def __init__(self, owner: AdaptiveNode, batches: int) -> None:
        self.owner, self.batches = owner, batches
        nodes: list[BaseNode] = [_ModelStep(self), _ToolStep(self), _DesignStep(self)]
        if batches < MAX_BATCH_DEPTH:
            nodes.append(_BatchStep(self))
        self.nodes = {node._logged_class: node for node in nodes}

    def successors(self) -> list[LinkedNode | None]:
        return [*self.nodes.values(), self._exit()]

    def start(self, steps: list[Step], state: GraphState) -> BaseNode | None:
        """Make `steps` what is left to do, and return the node for the first."""
        state._hidden_writes[STEPS] = steps
        return self.nodes[steps[0]["type"]] if steps else self._exit()

    def advance(self, state: GraphState) -> BaseNode | None:
        return self.start(state._steps[1:], state)

    def adopt(
        self, answer: Any, state: GraphState, rest: list[Step], depth: int
    ) -> BaseNode | None:
        """Put the steps of the design in a model's `answer` ahead of the `rest`."""
        state.set(DESIGN, answer)
        validator, steps = self.owner.validator, []
        try:
            if validator.validate(design := design_in(str(answer))) is False:
                raise ValueError("Its validator returned False.")
            steps = steps_of(design, validator.allowed_tools, depth, self.batches)
        except ValueError as error:
            state._report_error(f"The model's design was refused. {error}")
        return self.start([*steps, *rest], state)

    def _exit(self) -> BaseNode | None:
        return None if self.batches else self.owner.next_node


class _StepNode(BaseNode):
    _hidden_state_keys: ClassVar[tuple[str, ...]] = (STEPS, REPORTED)

    def __init__(self, interpreter: _Interpreter) -> None:
        self._interpreter = interpreter

    def _known_successors(self) -> list[LinkedNode | None]:
        return self._interpreter.successors()

    def _default_name(self) -> str:
        return f"designed_{super()._default_name()}"


class _ModelStep(_StepNode, ModelNode):
    _logged_class = "LLMNode"

    @property
    def model_name(self) -> object:  # type: ignore[override]
        return self._interpreter.owner.model_name

    def _agent_options(self) -> AgentOptions:
        return self._interpreter.owner._agent_options()

    def _texts(self, state: GraphState) -> tuple[str, str]:
        return fill_prompt(state._steps[0]["prompt"], state, is_strict=False), ""

    def _keep(self, answer: Any, state: GraphState) -> BaseNode | None:
        state.set(state._steps[0]["output_key"], answer)
        return self._interpreter.advance(state)


class _DesignStep(_ModelStep):
    _logged_class = "AdaptiveNode"

    def _texts(self, state: GraphState) -> tuple[str, str]:
        return self._interpreter.owner._request(state._steps[0]["prompt"], state)

    def _keep(self, answer: Any, state: GraphState) -> BaseNode | None:
        step, *rest = state._steps
        return self._interpreter.adopt(answer, state, rest, step["depth"])


class _ToolStep(_StepNode):
    _logged_class = "ToolNode"

    def execute(self, state: GraphState) -> Next:
        step = state._steps[0]
        tool = self._interpreter.owner.validator.allowed_tools[step["tool_name"]]
        after = self._interpreter.advance(state)
        return ToolNode(tool, step["input_keys"], step["output_key"], after).execute(state)

    def _known_successors(self) -> list[LinkedNode | None]:
        return [*super()._known_successors(), None]

    def _may_strand(self) -> bool:
        return True


class _BatchStep(_StepNode, BatchNode):
    _logged_class = "BatchNode"
    next_node = None

    def __init__(self, interpreter: _Interpreter) -> None:
        super().__init__(interpreter)
        self._inner = _Interpreter(interpreter.owner, interpreter.batches + 1)

    def _branch_starts(self) -> Sequence[LinkedNode]:
        return list(self._inner.nodes.values())

    def _inputs(self, state: GraphState) -> list[Any]:
        return [state.context.input for _ in state._steps[0]["branches"]]

    def _enter(self, index: int, outer: GraphState, state: GraphState) -> LinkedNode | None:
        return self._inner.start(outer._steps[0]["branches"][index], state)

    def _merge(self, ends: list[Any], state: GraphState) -> BaseNode | None:
        super()._merge(ends, state)
        return self._interpreter.advance(state)
