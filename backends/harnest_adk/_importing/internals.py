"""Every use that importing makes of ADK past its public API."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from types import SimpleNamespace
from typing import Any, NoReturn

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents._agent_router import find_agent_to_run
from google.adk.agents._callback_metadata import CallbackType
from google.adk.agents.context import Context
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.flows.llm_flows.core._finalizer import (
    finalize_model_response_event,
    handle_after_model_callback,
    handle_before_model_callback,
    run_and_handle_error,
)
from google.adk.flows.llm_flows.core._function_call_postprocessor import get_agent_to_run
from google.adk.flows.llm_flows.core._model_call import (
    ADK_AGENT_NAME_LABEL_KEY,
    apply_empty_response_policy,
    resolve_llm,
)
from google.adk.flows.llm_flows.extensions._agent_transfer import (
    _get_transfer_targets as transfer_targets,
)
from google.adk.flows.llm_flows.prompt._schema import (
    create_final_model_response_event,
    get_structured_model_response,
)
from google.adk.flows.llm_flows.tools._batch_executor import _is_plain_result as is_plain_result
from google.adk.flows.llm_flows.tools._batch_executor import (
    handle_function_call_list_async,
    merge_parallel_function_response_events,
)
from google.adk.flows.llm_flows.tools._caller import _build_response_event as response_event
from google.adk.flows.llm_flows.tools._error_handler import run_on_tool_error_callbacks
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools._node_tool import NodeTool, arg_validation_error
from google.adk.tools.agent_tool import _get_input_schema as input_schema_of
from google.adk.tools.agent_tool import _get_output_schema as output_schema_of
from google.adk.tools.agent_tool import _part_to_text as part_to_text
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
from google.adk.utils._schema_utils import validate_schema
from google.adk.utils._sync_runner import is_async_callable, use_sync_callable_runner
from google.adk.utils.content_utils import to_user_content
from google.adk.workflow import BaseNode, FunctionNode, Node, Workflow
from google.adk.workflow._base_node import _walk_static_nodes
from google.adk.workflow._errors import NodeTimeoutError, WorkflowConfigurationError
from google.adk.workflow._llm_agent_wrapper import process_llm_agent_output
from google.adk.workflow._node_runner import NodeRunner
from google.adk.workflow._parallel_worker import _ParallelWorker, _unwrap_content_input
from google.adk.workflow._tool_node import _get_tool_auth_config, _ToolNode
from google.adk.workflow.utils._rehydration_utils import (
    _schema_expects_text,
    _unwrap_response,
    _validate_resume_response,
    _wrap_response,
)
from google.adk.workflow.utils._transfer_utils import resolve_and_derive_transfer_context
from google.adk.workflow.utils._workflow_graph_utils import build_node
from google.genai import types

from harnest import UnsupportedError
from harnest.backend import aio

__all__ = [
    "NodeTool",
    "WorkflowConfigurationError",
    "arg_validation_error",
    "create_final_model_response_event",
    "finalize_model_response_event",
    "find_agent_to_run",
    "get_agent_to_run",
    "get_structured_model_response",
    "handle_after_model_callback",
    "handle_before_model_callback",
    "handle_function_call_list_async",
    "input_schema_of",
    "is_async_callable",
    "is_plain_result",
    "merge_parallel_function_response_events",
    "output_schema_of",
    "part_to_text",
    "response_event",
    "run_on_tool_error_callbacks",
    "to_user_content",
    "transfer_targets",
    "use_sync_callable_runner",
    "validate_schema",
]

AGENT_ENGINE = (
    *("run_async", "_run_async_impl", "_run_impl", "_run_with_lifecycle", "_llm_flow"),
    "_create_invocation_context",
)
"""The members by which an agent decides what runs next."""

_DECLARING = ("basic", "output_schema", "agent_transfer", "agent_tools")
"""The request processors that it takes to know an agent's tools."""


def names_in(root: BaseNode) -> list[str]:
    return [each.name for each in _walk_static_nodes(root)]


async def before_agent(agent: BaseAgent, invocation: InvocationContext) -> Event | None:
    return await agent._handle_before_agent_callback(invocation)


async def after_agent(agent: BaseAgent, invocation: InvocationContext) -> Event | None:
    return await agent._handle_after_agent_callback(invocation)


def save_output(agent: LlmAgent, event: Event, said: str) -> str:
    """Add the write to `output_key` to `event`, and return all that the agent has now said."""
    mangled: Any = agent
    mangled._LlmAgent__maybe_save_output_to_state(event)
    return str(mangled._LlmAgent__maybe_accumulate_streaming_output(event, said))


def prepare(
    agent: LlmAgent, invocation: InvocationContext, request: LlmRequest
) -> AsyncGenerator[Event, None]:
    """Fill in `request`. Calls that a person has confirmed are left to tasks of their own."""
    flow = agent._llm_flow
    flow.remove_request_processor("request_confirmation")
    return flow._preprocess_async(invocation, request)


async def tools_of(agent: LlmAgent, invocation: InvocationContext) -> dict[str, BaseTool]:
    request = LlmRequest()
    for processor in agent._llm_flow._iter_request_processors():
        if processor.name in _DECLARING:
            async with aclosing(processor.run_async(invocation, request)) as events:
                async for _ in events:
                    pass
    return request.tools_dict


def begin_model_call(invocation: InvocationContext, request: LlmRequest) -> None:
    request._session_id = invocation.session.id


async def count_model_call(
    agent: LlmAgent, invocation: InvocationContext, request: LlmRequest, earlier: int
) -> None:
    """Raises if the invocation has made too many."""
    request.config = request.config or types.GenerateContentConfig()
    request.config.labels = {ADK_AGENT_NAME_LABEL_KEY: agent.name, **(request.config.labels or {})}
    invocation._invocation_cost_manager._number_of_llm_calls = earlier
    invocation.increment_llm_call_count()


async def generate(
    invocation: InvocationContext, request: LlmRequest, event: Event
) -> list[LlmResponse]:
    """The model's responses, or what `on_model_error_callback` gives in their place."""
    responses = (await resolve_llm(invocation)).generate_content_async(request, stream=False)
    async with aclosing(run_and_handle_error(responses, invocation, request, event)) as handled:
        return [each async for each in handled]


def process_response(
    agent: LlmAgent, invocation: InvocationContext, response: LlmResponse
) -> AsyncGenerator[Event, None]:
    """The work of a planner and of a code executor."""
    apply_empty_response_policy(invocation, response)
    return agent._llm_flow._postprocess_run_processors_async(invocation, response)


async def before_tool(agent: LlmAgent, tool: BaseTool, args: Any, context: Context) -> Any:
    plugins = context.get_invocation_context().plugin_manager
    given: Any = {"tool": tool, "tool_context": context}
    if (answer := await plugins.run_before_tool_callback(**given, tool_args=args)) is not None:
        return answer
    callbacks, kind = agent.canonical_before_tool_callbacks, CallbackType.BEFORE_TOOL
    return await _run_callbacks(
        callbacks, _stop_on_non_none, **given, args=args, callback_type=kind
    )


async def after_tool(
    agent: LlmAgent, tool: BaseTool, args: Any, context: Context, result: Any
) -> Any:
    plugins = context.get_invocation_context().plugin_manager
    given: Any = {"tool": tool, "tool_context": context}
    changed = await plugins.run_after_tool_callback(**given, tool_args=args, result=result)
    if changed is None:
        given |= {"args": args, "tool_response": result, "callback_type": CallbackType.AFTER_TOOL}
        callbacks = agent.canonical_after_tool_callbacks
        changed = await _run_callbacks(callbacks, _stop_on_non_none, **given)
    return result if changed is None else changed


def handed_to(agent: BaseAgent, name: str) -> BaseAgent:
    """The target of a transfer in the root's team. Raises ADK's error if there may be none."""
    context: Any = SimpleNamespace(node=None, parent_ctx=None)
    target, parent = resolve_and_derive_transfer_context(
        name, agent, agent.root_agent, context, context
    )
    if not target:
        raise ValueError(f"Transfer target agent '{name}' not found.")
    if not parent:
        raise ValueError(f"Cannot transfer from '{agent.name}' to unrelated agent '{name}'.")
    return target


def function_of(thing: object) -> tuple[Callable[..., Any], str] | None:
    """What a function node or a tool calls, and the name of the parameter for its context."""
    if isinstance(thing, _ToolNode):
        return function_of(thing.tool)
    if isinstance(thing, FunctionNode):
        return thing._func, thing._context_param_name
    if isinstance(thing, FunctionTool) and type(thing).run_async is FunctionTool.run_async:
        return thing.func, thing._context_param_name
    if type(thing).__module__.startswith("google.adk."):
        return None
    if isinstance(thing, BaseTool):
        return thing.run_async, "tool_context"
    if isinstance(thing, Node) and type(thing)._run_impl is Node._run_impl:
        return thing.run_node_impl, "ctx"
    return (thing._run_impl, "ctx") if isinstance(thing, BaseNode) else None


def tool_of(node: BaseNode) -> BaseTool | None:
    return node.tool if isinstance(node, _ToolNode) else None


def auth_of(tool: Any) -> Any:
    return _get_tool_auth_config(tool)


def needs_confirmation(tool: object) -> bool:
    return bool(getattr(tool, "_require_confirmation", False))


def has_own_engine(workflow: Workflow) -> bool:
    own = [name for name, member in vars(Workflow).items() if name[:2] != "__" and callable(member)]
    names = (name for name in own if name.startswith("_"))
    return any(getattr(type(workflow), name) is not getattr(Workflow, name) for name in names)


def is_join(node: BaseNode) -> bool:
    return node._requires_all_predecessors


def worker_of(node: BaseNode) -> tuple[BaseNode, int | None] | None:
    """For a parallel worker, the node for each item and how many may run at once."""
    worker = node._inner_node if isinstance(node, Node) else node
    if isinstance(worker, _ParallelWorker):
        return build_node(worker._node), worker.max_parallel_workers
    return None


def items_of(value: Any, node: BaseNode) -> list[Any]:
    value = _unwrap_content_input(value, node) if isinstance(value, types.Content) else value
    return value if isinstance(value, list) else [value]


def checked_input(node: BaseNode, value: Any) -> Any:
    return node._validate_input_data(value)


def checked_output(node: BaseNode, value: Any) -> Any:
    return node._validate_output_data(value)


def as_response(answer: Any) -> dict[str, Any]:
    return _wrap_response(answer)


def as_resume_input(response: dict[str, Any], schema: Any) -> Any:
    value = _unwrap_response(response, parse_json=not _schema_expects_text(schema))
    return _validate_resume_response(value, schema) if schema else value


class _NodeContext(Context):
    async def run_node(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            f"Node {self.node_path!r} calls ctx.run_node, which is not imported."
        )


class OneNode(NodeRunner):
    """Runs a single node with ADK's attempts, timeout and checks, and with no replay."""

    def __init__(
        self,
        node: BaseNode,
        invocation: InvocationContext,
        parent_path: str,
        run: int,
        workflow: str,
        state_schema: Any,
    ) -> None:
        parent = Context(invocation, node_path=parent_path)
        parent.event_author, parent.state._schema = workflow, state_schema
        super().__init__(node=node, parent_ctx=parent, run_id=str(run))

    def _create_child_context(self, resume_inputs: Any, attempt_count: int = 1) -> Context:
        return _NodeContext(
            self._parent_ctx._invocation_context.model_copy(),
            parent_ctx=self._parent_ctx,
            node=self._node,
            run_id=self._run_id,
            resume_inputs=resume_inputs,
            attempt_count=attempt_count,
        )

    async def _run_node_loop_with_timeout(
        self, ctx: Context, node_input: Any, timeout: float
    ) -> None:
        """ADK's own timer would count the wait for another run's `def` (E1)."""
        try:
            await aio.within(timeout, lambda: self._run_node_loop(ctx, node_input))
        except TimeoutError as error:
            raise NodeTimeoutError(node_name=self._node.name, timeout=timeout) from error

    def start(
        self, value: Any, answers: dict[str, Any], take: Callable[[Event], None]
    ) -> "asyncio.Task[Context]":
        self._parent_ctx._invocation_context._event_queue = _Taker(take)  # type: ignore[assignment]
        return asyncio.create_task(self.run(value, resume_inputs=answers))

    def context(self, output: Any, route: Any) -> Context:
        """That of a node which has given those so far."""
        context = self._create_child_context(None)
        context.output, context.route = output, route
        return context

    def pass_on(self, event: Event, context: Context) -> None:
        """Treat an event of the agent that is the node as ADK does."""
        node, context.event_author = self._node, event.author
        if isinstance(node, LlmAgent):
            process_llm_agent_output(node, context, event)
        if event.output is not None:
            event.output = node._validate_output_data(event.output)
        self._track_event_in_context(event, context)
        self._enrich_event(event, context)
        self._flush_deltas(event, context)
        if event.node_info.message_as_output:
            event.output = None


class _Taker:
    """In place of the runner's queue of events."""

    def __init__(self, take: Callable[[Event], None]) -> None:
        self._take = take

    async def put(self, item: tuple[Event | None, asyncio.Event | None]) -> None:
        event, processed = item
        if event:
            self._take(event)
        if processed:
            processed.set()


def observed(workflow: Workflow, outputs: list[Any]) -> Workflow:
    """A copy that adds its output to `outputs`. No event has it if it is a person's answer."""

    class Observed(type(workflow)):  # type: ignore[misc]
        async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
            async with aclosing(super()._run_impl(ctx=ctx, node_input=node_input)) as events:
                async for event in events:
                    yield event
            outputs.append(ctx.output)

    copy = workflow.model_copy()
    copy.__class__ = Observed
    return copy
