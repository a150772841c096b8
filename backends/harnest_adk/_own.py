"""Running one of ADK's own nodes as a task."""

from collections.abc import Sequence
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.context import Context
from google.adk.events import Event as AdkEvent
from google.adk.workflow import BaseNode

from harnest import Event, GraphContext
from harnest.backend import Task
from harnest.interop import adk
from harnest_adk import _chat
from harnest_adk._internals import as_user_message, receives_node_input, run_with_replay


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
    ctx: Context, node: BaseNode, value: Any, context: GraphContext, run_id: str
) -> Context:
    """The node's context once it has ended, with its output, error or interrupts."""
    reads_the_chat = isinstance(node, BaseAgent) and not receives_node_input(node)
    is_in_the_chat = value is None or _is_latest_message(ctx, value)
    if isinstance(node, BaseAgent):
        value = _with_files(value, context)
    if not reads_the_chat or is_in_the_chat:
        return await run_with_replay(ctx, node, value, run_id)
    with as_user_message(ctx, node, value, run_id):
        return await run_with_replay(ctx, node, value, run_id)


def _with_files(value: Any, context: GraphContext) -> Any:
    """An agent's prompt: with the files in `value`, or those of the message whose text it is."""
    if isinstance(value, str):
        latest = next((each for each in reversed(context.transcript) if each.role == "user"), None)
        message = latest if latest and latest.text == value else None
    else:
        message = adk.to_user_message(value)
    return adk.to_content([message]) if message and message.attachments else value


def _is_latest_message(ctx: Context, value: Any) -> bool:
    latest = next((event for event in reversed(ctx.session.events) if event.content), None)
    if not latest or latest.author != "user" or latest.branch:
        return False
    return isinstance(value, str) and value == _chat.text_of(latest.content)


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
