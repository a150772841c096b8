"""Running one of ADK's own nodes as a task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from google.adk.agents import BaseAgent
from google.adk.agents.context import Context
from google.adk.events import Event as AdkEvent
from google.adk.workflow import BaseNode, Workflow
from pydantic import BaseModel

from harnest import Event, GraphContext
from harnest.backend import Task, trees
from harnest.interop import adk
from harnest_adk import _chat
from harnest_adk._internals import run_with_replay, with_chat
from harnest_adk._own_chat import ChatView

if TYPE_CHECKING:
    from google.adk.agents import LlmAgent


def run_id(task: Task, attempts: Sequence[int]) -> str:
    """The same on a resume, so that ADK finds the node's earlier events and its answers.

    It differs whenever the node has to run again, or ADK would replay its output.
    """
    redone = f"-r{task.view.redone}" if task.view.redone else ""
    return _position(task) + "-".join(map(str, attempts)) + redone


def _position(task: Task) -> str:
    return "t" + "".join(f"{number}-" for number in task.id)


def earlier_run_id(ctx: Context, task: Task) -> str | None:
    """The run id of the node under which an earlier call of the invocation began this task."""
    prefix, position = f"{ctx.node_path}/", f"@{_position(task)}"
    for event in reversed(ctx.session.events if ctx.resume_inputs else ()):
        if event.invocation_id == ctx.invocation_id and event.node_info.path.startswith(prefix):
            outer, _, inner = event.node_info.path.removeprefix(prefix).partition("/")
            if position in inner.partition("/")[0]:
                return outer.rpartition("@")[2]
    return None


async def run(
    ctx: Context,
    task: Task,
    node: BaseNode,
    value: Any,
    context: GraphContext,
    run_id: str,
    may_be_left: bool,
) -> Context:
    """The node's context once it has ended, with its output, error or interrupts.

    If the run `may_be_left` at its reply, the next call has to know what it was given.
    """
    view = ChatView(ctx, task, value, context.transcript)
    has_agents = isinstance(node, BaseAgent | Workflow)
    if has_agents and (may_be_left or not _sees_only_its_input(node)):
        await view.note_input(ctx.event_author)
    view.read_chat(has_prompt=not _receives_input(node))
    if isinstance(node, BaseAgent):
        value = _prompt(node, value, context)
        # Else ADK would take the answer to a sub-agent's request for the node's output.
        if "rerun_on_resume" not in node.model_fields_set and not isinstance(node, _llm_agent()):
            node = node.model_copy(update={"rerun_on_resume": True})
    ctx = with_chat(ctx, view.shown, view.prompt if has_agents else ctx.user_content)
    return await run_with_replay(ctx, node, value, run_id)


def _llm_agent() -> "type[LlmAgent]":
    from google.adk.agents import LlmAgent  # It takes a second to import.

    return LlmAgent


def _receives_input(node: BaseNode) -> "TypeGuard[LlmAgent]":
    """ADK hands a node's input to no other agent. Those just read the chat."""
    if not (isinstance(node, BaseAgent) and isinstance(node, _llm_agent())):
        return False
    return node.mode != "chat" if node.mode else not node.parent_agent


def _sees_only_its_input(node: BaseNode) -> bool:
    """ADK sends such an agent the chat only if `include_contents` has been set."""
    if not _receives_input(node) or node.sub_agents:
        return False
    return node.include_contents == "none" or "include_contents" not in node.model_fields_set


def _prompt(agent: BaseAgent, value: Any, context: GraphContext) -> Any:
    """With the files in `value`, or those of the message whose text it is."""
    if isinstance(value, str):
        latest = next((each for each in reversed(context.transcript) if each.role == "user"), None)
        has_files = latest and latest.text == value and latest.attachments
        return adk.to_content([latest]) if latest and has_files else value
    message = trees.as_message(trees.encode(value))
    if message.attachments:
        return adk.to_content([message])
    # ADK would send the `str` of any other value, which shows hidden parts (V6).
    is_dumped = isinstance(value, BaseModel | dict | list | None)
    return value if is_dumped or agent.input_schema else message.text


def result_of(child: Context) -> Event:
    output = _chat.input_of(child.output)
    if output is None:  # Such as a SequentialAgent, which only emits text.
        texts = (
            _chat.text_of(event.content)
            for event in reversed(child.session.events)
            if _is_from(child, event)
        )
        output = next(filter(None, texts), None)
    return Event(output, child.route)


def _is_from(child: Context, event: AdkEvent) -> bool:
    return (
        event.invocation_id == child.invocation_id
        and event.author != "user"
        and f"{event.node_info.path}/".startswith(f"{child.node_path}/")
    )
