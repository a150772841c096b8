"""What a reply in text answers, once it has come through the nodes of a larger workflow.

ADK starts that workflow again for such a reply, so ours gets the user's message and also what the
node before has made of it. That may be the message redacted, which no agent may bypass (M2), or
something else altogether, such as a record that the node has loaded. Only the author knows which.
"""

from typing import Any, Literal, NamedTuple, TypeAlias

from google.adk.agents.context import Context
from google.adk.workflow import BaseNode, FunctionNode, JoinNode, Workflow

from harnest import Attachment, ResumeError
from harnest_adk import _chat
from harnest_adk._session import HostedSession
from harnest_adk._tasks import Layout

AnswerFrom: TypeAlias = Literal["user", "node_input"]


class Answer(NamedTuple):
    value: Any
    files: list[Attachment]
    message_id: str | None = None
    """What a node before has made of the user's message is another message, and has none."""


def typed_answer(
    ctx: Context, host: HostedSession, node_input: Any, source: AnswerFrom | None
) -> Answer:
    """Raises `ResumeError` if it is not certain which pause the reply answers, or with what."""
    if _chat.has_responded(ctx):
        raise ResumeError("The message responds to another request than the one that is open.")
    if host.is_paused_beside_another:
        raise ResumeError("Several graphs have paused, so answer each request by its id.")
    typed = Answer(
        _chat.text_of(ctx.user_content), _chat.attachments_of(ctx.user_content), host.message.id
    )
    made = Answer(_chat.input_of(node_input), _chat.attachments_of(node_input))
    if source == "user" or (made.value, made.files) == (typed.value, typed.files):
        return typed
    if source is None and not _may_have_agent(_root_of(ctx)):
        return typed

    # A choice is always the user's, or an agent before ours that said "Yes" would approve a call.
    session, pause = host.session, host.session.pauses[0]
    choice = session.read_answer(typed.value, pause)
    if pause.choices is not None and not isinstance(choice, dict) and (source or not typed.files):
        return made._replace(value=typed.value)
    if source is None:
        raise ResumeError(
            "The node before this workflow has not passed on the reply as it was sent, so either "
            f"could be the answer to {pause.node!r}. Answer by id, or build the graph with "
            "answer_from='node_input' if that node rewrites the user's words, and with "
            "answer_from='user' if it does not."
        )
    if made.value is None:
        raise ResumeError("The node before this workflow has passed on nothing of the reply.")
    if pause.choices is None:
        return made
    rewritten = session.read_answer(made.value, pause)
    if isinstance(rewritten, dict) and rewritten.keys() == choice.keys():
        return made._replace(value=rewritten)
    if pause.otherwise is None:
        raise ResumeError(
            "The nodes before this workflow have changed the reply's choice. Answer by id."
        )
    return made._replace(value={pause.otherwise: made.value})


def _root_of(ctx: Context) -> BaseNode | None:
    outer = ctx.parent_ctx
    return _root_of(outer) if outer and outer.node else ctx.node


def _may_have_agent(node: BaseNode | None) -> bool:
    if isinstance(layout := getattr(node, "layout", None), Layout):
        return layout.has_agent
    if isinstance(node, Workflow) and node.graph:
        return any(map(_may_have_agent, node.graph.nodes))
    if isinstance(node, FunctionNode):
        return node.rerun_on_resume  # ADK lets only such a function run other nodes.
    return type(node) not in (BaseNode, JoinNode)  # The first is `START`.
