"""What a reply in text answers, once it has come through the nodes of a larger workflow.

ADK starts that workflow again for such a reply, so ours gets the user's text and also what the node
before has made of it. That may be the text redacted, which no agent may bypass (M2), or something
else altogether, such as a record that the node has loaded. Only the author knows which.
"""

from typing import Any, Literal, TypeAlias

from harnest import ResumeError
from harnest.backend import Session

AnswerFrom: TypeAlias = Literal["user", "node_input"]


def typed_answer(session: Session, text: str, value: Any, source: AnswerFrom | None) -> Any:
    """The answer in a reply of `text`, of which the nodes before the workflow have made `value`.

    A choice is always the user's, or an agent before ours that said "Yes" to a question would
    approve a call.
    """
    pause = session.pauses[0]
    typed = session.read_answer(text, pause)
    is_bare_choice = pause.choices is not None and not isinstance(typed, dict)
    if value == text or is_bare_choice:
        return text
    if source is None:
        raise ResumeError(
            "The node before this workflow has not passed on the reply as it was typed, so either "
            f"could be the answer to {pause.node!r}. Answer by id, or build the graph with "
            "answer_from='node_input' if that node rewrites the user's words, and with "
            "answer_from='user' if it does not."
        )
    if pause.choices is None:
        return value
    made = session.read_answer(value, pause)
    if isinstance(made, dict) and made.keys() == typed.keys():
        return made
    if pause.otherwise is None:
        raise ResumeError(
            "The nodes before this workflow have changed the reply's choice. Answer by id."
        )
    return {pause.otherwise: value}
