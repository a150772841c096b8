"""Running one of ADK's own nodes as a task."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeGuard

from google.adk.agents import BaseAgent
from google.adk.agents.context import Context
from google.adk.events import Event as AdkEvent
from google.adk.workflow import BaseNode, Workflow
from pydantic import BaseModel

from harnest import END, ERROR, ChatMessage, Event, GraphContext
from harnest.backend import Plan, Task, trees
from harnest.interop import adk
from harnest_adk import _chat
from harnest_adk._internals import run_with_replay, with_chat
from harnest_adk._own_chat import ChatView
from harnest_adk._transcript import root_of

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
    ctx: Context, task: Task, node: BaseNode, value: Any, context: GraphContext, run_id: str
) -> Context:
    """The node's context once it has ended, with its output, error or interrupts."""
    view = ChatView(ctx, task, value, context.transcript)
    has_agents = isinstance(node, BaseAgent | Workflow)
    if has_agents and not _sees_only_its_input(node):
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


def answer_left_at(
    ctx: Context, plan: Plan, events: Sequence[AdkEvent], key: str
) -> ChatMessage | None:
    """The reply of an own node that ends the graph, if the last call's reader left there.

    ADK yields that reply before the task ends, so its event cannot complete the run. The user has
    had it all the same, so it stands, with the turn's writes. A call begins by writing `key`.
    """
    since = takewhile(lambda event: key not in event.actions.state_delta, reversed(events))
    last = next((event for event in since if event.node_info.path), None)
    if not last or last.invocation_id == ctx.invocation_id or last.error_code:
        return None
    text = _chat.text_of(last.content)
    inner = [*map(root_of, last.node_info.path.split("/")[ctx.node_path.count("/") + 1 :])]
    if text and last.is_final_response() and _ends(plan, iter(inner)):
        return ChatMessage("assistant", text, author=inner[0], id=last.id)
    return None


def _ends(plan: Plan, path: Iterator[str]) -> bool:
    """Whether the names in `path` lead to an own node that no node follows, unless it fails."""
    node = plan.nodes.get(next(path, ""))
    if not node or any(
        edge.source == node.name and edge.target != END and edge.route is not ERROR
        for edge in plan.edges
    ):
        return False
    return _ends(node.graph, path) if node.graph else bool(node.own)
