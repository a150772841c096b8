"""A session whose framework has a chat of its own, which is then the transcript (H8)."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from harnest._core.formats import Data
from harnest._core.plan import Plan
from harnest._core.progress import Progress
from harnest._core.transcript import ChatEntry, entries_of
from harnest._hosting.chat_edits import approving_as_shown
from harnest._hosting.chat_log import ChatLog, ChatUpdate
from harnest._hosting.session import LastReply, Session
from harnest._model.attachments import Attachment
from harnest._model.chat import ChatMessage
from harnest._runtime.execution import Execution
from harnest._values import Tree


class ChatSession(Session):
    """A `Session` for a framework whose callers may add, edit and delete messages.

    After each `advance`, write `take_changes()`, `take_chat()`, `save_chat()` and `save()`. Give
    `start` the `message_id` of the message in `chat` that it answers, if there is one.

    Args:
        chat: The framework's messages as they now are, each with an id of its own.
        beside: What `save_chat` last gave, or `None`.
        marks: The items of the marks that those messages carry, in the chat's order. An empty
            mark for a user's message hides its text from agents.
        doubted: The ids of the user's messages, if the chat may have some that a run took and left
            no trace on. Agents are then shown only those known to have been through the graph.
        refused: The ids of messages that were given to `start`, and began no run.
        older: The ids of the messages that were there while the session was in format 1.
        has_run: Whether `chat` was given the unfinished run's messages. A parent graph's was not,
            so one that it lacks has not been deleted.
        options: Those of `Session`, as are the first three.
    """

    def __init__(
        self,
        plan: Plan,
        record: Data | None,
        state: Mapping[str, Tree],
        chat: Sequence[ChatMessage],
        beside: Data | None,
        *,
        marks: Iterable[tuple[str, Any]] = (),
        doubted: Collection[str] | None = None,
        refused: Iterable[str] = (),
        older: Collection[str] | None = None,
        has_run: bool = True,
        **options: Any,
    ) -> None:
        self._chat = ChatLog(chat, beside or {}, marks, doubted, is_agent=_is_agent(plan))
        self._chat.skip(refused)
        self._edits, self._has_run = self._chat.edits(has_run), has_run
        super().__init__(plan, record and self._chat.files.unpacked(record), state, **options)
        self._log = self._chat
        if older is not None:
            self._chat.take_over(older, self.run_id)

    @staticmethod
    def maybe_failed(chat: Sequence[tuple[str, bool, bool]]) -> set[str]:
        """The `doubted` of a chat that the caller keeps, for a plan that `may_rewrite`.

        `chat` has each message's id, whether it is the user's, and whether it carries marks.
        A user's with none is imported history only if it has a reply and precedes the graph's
        first turn, since a caller may add an apology of its own to a turn that failed.
        """
        ids, has_begun = set(), False
        for (id, is_users, is_marked), (_, is_unanswered, _) in pairwise(chat):
            if is_users and not is_marked and (has_begun or is_unanswered):
                ids.add(id)
            has_begun |= is_marked
        return ids

    def is_new(self, message_id: str) -> bool:
        """Whether that message can answer a pause. An edit of an earlier one cannot (H6)."""
        return self._chat.is_new(message_id, self._has_run)

    def start(
        self, value: Any, state: Mapping[str, Any] | None = None, **message: Any
    ) -> Execution:
        if self.status != "paused":
            self._chat.asked = message.get("message_id")
        return super().start(value, state, **message)

    def take_chat(self) -> ChatUpdate:
        """What the chat has to become, now that the top graph has committed a step."""
        self.take_messages()
        return self._chat.take_update(self.status)

    def save_chat(self) -> Data:
        """The JSON object for the framework to keep beside its chat. A plain chat's is empty."""
        return self._chat.save()

    def _answer(
        self,
        answers: Mapping[str, Any] | None,
        state: Mapping[str, Any] | None,
        attachments: Sequence[Attachment],
        message_id: str | None,
    ) -> tuple[str, Progress]:
        meant = dict(answers or {})
        for pause in self.pauses if self._edits else ():
            if pause.id in meant:
                meant[pause.id] = approving_as_shown(meant[pause.id], pause, self._edits)
        run_id, progress = super()._answer(meant, state, attachments, message_id)
        self._apply_edits(goes_on=True)
        self._chat.adopt(message_id, entries_of(progress.top.uncommitted_messages()))
        return run_id, progress

    def _inherit(self, new: Progress, given: list[ChatEntry], left_at: LastReply | None) -> None:
        self._apply_edits(goes_on=False)
        super()._inherit(new, given, left_at)
        self._chat.adopt(self._chat.asked, entries_of(new.top.messages))

    def _apply_edits(self, goes_on: bool) -> None:
        if self._progress:
            self._chat.apply(self._edits, self._progress.top, goes_on)
        self._edits = {}


def _is_agent(plan: Plan) -> bool:
    """Whether a call that the top graph has committed may get its result in a later step."""
    origins = (node.origin for node in plan.nodes.values() if plan.keeps_writes)
    return bool(plan.agent) or any(each and each.front_end == "imported" for each in origins)
