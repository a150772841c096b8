"""A built object's dealings with its framework's thread or session (T6, T7, H5, H6, M3).

The framework holds the state, under its own keys, and that is the truth. Beside it the framework
keeps one *record* for Harnest:

    format      its version
    run         the id of the latest run, which has not completed
    status      how that run stands
    digests     of each key's value as the run last left it, which tell a later edit
    undo        what each key that the run has changed was before, should it never complete
    has_spoken  whether the run has committed a message
    progress    where the run stands, without the state that the framework holds
    kept        in place of that, each key that outlasts the run: `[its value]`, or `[]` if held

While a step is under way, the framework also keeps a *patch* for each task and nested step. Apart
from both it keeps the transcript, as `transcript_log.py` says.
"""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, TypeAlias

from harnest._core import format_1, formats
from harnest._core.formats import Data, filled
from harnest._core.pauses import read_answer
from harnest._core.plan import Plan
from harnest._core.progress import Caller, Progress
from harnest._core.result import OpenPause, open_pause
from harnest._core.run import check_fit, first_progress, resume_entries
from harnest._core.scoped_keys import as_given, has_scopes, keep, temp_keys
from harnest._core.sessions import closing_entries, expired_keys, go_on_from, kept_state
from harnest._core.task import Task
from harnest._core.transcript import ChatEntry, entry_of, extended, given_entries
from harnest._core.turns import Transcript, newest_in
from harnest._hosting.claims import Claim
from harnest._hosting.held_state import HeldState
from harnest._hosting.patches import alone, drop_writes, frame_at
from harnest._hosting.transcript_log import Pending, TranscriptLog, pending_at, pending_in
from harnest._model.attachments import Attachment
from harnest._model.chat import ChatMessage
from harnest._runtime.execution import Execution, top_runner
from harnest._runtime.run import Run
from harnest._runtime.tasks import TaskRunner
from harnest._storage.record_checks import read_patch, read_session_record
from harnest._support.ids import new_run_id
from harnest._support.wording import listed
from harnest._values import Tree, encode, redact
from harnest.errors import ResumeError


class Spoken(NamedTuple):
    """A whole message of the node with that path. Its id is the one that the transcript has."""

    id: str
    node: str
    text: str


LastReply: TypeAlias = tuple[str, str, str]
"""A framework's own node that ends the graph: its name, the text it was given, and its reply."""


class Session:
    """One call of a built object on one thread or session.

    Begin with `start` or `resume`, and drive the execution that it gives. After each `advance` of
    that, write `take_changes()`, `take_messages()`, `take_transcript()` and `save()` to the
    framework, in that order. End with `close`.

    Args:
        plan: The graph.
        record: What `save` last gave, or `None`.
        state: The trees of the state that the framework holds.
        transcript: All that `take_transcript` has given, in order.
        files: Those that the framework keeps for as long as that, so that they need no copy.
        deps: The tasks' `context.deps`, as the next two are its `session_id` and `user_id`.
        is_held: Whether the framework keeps a state key from call to call. Others are kept in
            the record.
        is_shared: Whether other sessions use a state key too. Writes to it are never undone.
        edited: The keys that the caller has set since the record was saved, if the framework knows
            them. Otherwise they are those whose values have changed.
        is_left: Whether the framework no longer shows the run's pauses, so that a plain reply
            starts another run.
    """

    def __init__(
        self,
        plan: Plan,
        record: Data | None,
        state: Mapping[str, Tree],
        transcript: Sequence[Data] = (),
        *,
        files: Iterable[bytes] = (),
        deps: Any = None,
        session_id: str | None = None,
        user_id: str | None = None,
        is_held: Callable[[str], bool] = lambda key: True,
        is_shared: Callable[[str], bool] = lambda key: False,
        edited: Iterable[str] | None = None,
        is_left: bool = False,
    ) -> None:
        self._plan, self._deps, self._caller = plan, deps, Caller(session_id, user_id)
        self._is_held = is_held
        self._temp = {key: state[key] for key in state if not is_held(key) and has_scopes(plan)}
        """What the framework has for this call alone."""
        state = {key: state[key] for key in state if key not in self._temp}
        self._held = HeldState(state, plan.private, is_held, is_shared)
        self._progress: Progress | None = None
        self._tasks: TaskRunner | None = None
        self._has_spoken = self._has_ended = False
        self._log = TranscriptLog(transcript, files)
        self._patched: list[Pending] = []
        """The entries in the patches that were loaded before `start` or `resume`."""
        self._record: Data = self._log.files.unpacked(record or {})
        if is_left and record:
            self._record = self._record | {"status": "running"}
        if record is not None:
            self._progress = read_session_record(self._record)
            self._has_spoken = record.get("has_spoken", False)
            self._held.read(self._record, edited)
        if self._progress:
            self._progress.top.state |= self._held.trees

    @staticmethod
    def temp_keys(plan: Plan, state: Mapping[str, Any]) -> list[str]:
        """The keys of a caller's `state` whose values the framework must not store (T6)."""
        return temp_keys(plan, state)

    @staticmethod
    def exclusive(key: Hashable) -> Claim:
        """A context manager around a call, with a `key` for its thread or session (H9).

        It refuses a second call. `async with` first lets a call that was abandoned finish closing.
        """
        return Claim(key)

    @property
    def status(self) -> str:
        """That of the latest run: `running`, `paused`, `failed` or `completed`."""
        if self._tasks:
            return self._tasks.scope.status
        return str(self._record["status"]) if self._record else "completed"

    @property
    def run_id(self) -> str | None:
        """That of the run under way, or of the latest if it has not completed."""
        if self._tasks:
            return self._tasks.run.state.id
        return str(self._record["run"]) if self._record else None

    @property
    def pauses(self) -> list[OpenPause]:
        """The open pauses, in task order."""
        return list(map(open_pause, self._progress.questions())) if self._progress else []

    @property
    def has_spoken(self) -> bool:
        """Whether `take_messages` has given any message of the run, in this call or before."""
        return self._has_spoken

    @property
    def transcript(self) -> Sequence[ChatMessage]:
        """The session's chat, as the next run would find it if this one went no further."""
        return Transcript(partial(newest_in, self._log.pages()))

    def start(
        self,
        value: Any,
        state: Mapping[str, Any] | None = None,
        *,
        attachments: Sequence[Attachment] = (),
        message_id: str | None = None,
        earlier: Sequence[ChatMessage] = (),
        run_id: str | None = None,
        left_at: LastReply | None = None,
    ) -> Execution:
        """Take a user's next turn: as the answer if a run is paused, else as a new run's input.

        `state` overwrites the session's, key by key. `attachments` and `message_id` are those of
        the user's message. `earlier` are messages that came with it, which join the transcript as
        they are, except those that it has by id. Raises if any of that will not do.

        `run_id` is for a framework that may save the input and lose all that follows it. Given an
        id that was saved with the input, a run that starts again has the same keys (H5).

        If the last run's caller `left_at` its reply, that stands, with what it has committed (H6).
        """
        given = self._unknown(earlier)
        if self.status == "paused":
            if len(pauses := self.pauses) != 1:
                raise ResumeError(
                    f"{len(pauses)} pauses are open ({listed(each.node for each in pauses)}), so "
                    "a plain reply could answer any of them. Answer each by its id."
                )
            answers = {pauses[0].id: self.read_answer(value, pauses[0])}
            run_id, progress = self._answer(answers, state, attachments, message_id)
            # Inside the run they could come between an agent's calls and their results.
            self._log.insert(new_run_id(), given, before=run_id)
            progress.transcript = self._log.pages(run_id)
            return self._begin(run_id, progress)
        progress = first_progress(self._plan, value, state, "", attachments, message_id)
        standing = self._held.let_stand() if left_at else ()
        self._inherit(progress, given, left_at)
        run_id = run_id or new_run_id()
        go_on_from(progress, self._log.pages(), run_id, bool(self._record), standing)
        self._held.edits, self._has_spoken = {}, False
        return self._begin(run_id, progress)

    def resume(
        self,
        answers: Mapping[str, Any] | None = None,
        state: Mapping[str, Any] | None = None,
        *,
        attachments: Sequence[Attachment] = (),
        message_id: str | None = None,
    ) -> Execution:
        """Go on with the latest run, given answers by pause id and `state` to overwrite (T7).

        Tasks that failed or were in flight run again. On `ResumeError` nothing has changed.
        """
        run_id, progress = self._answer(answers, state, attachments, message_id)
        progress.transcript = self._log.pages(run_id)
        return self._begin(run_id, progress)

    def add_earlier(self, messages: Sequence[ChatMessage]) -> None:
        """Before `resume`: as `earlier` for `start`. They go ahead of the unfinished run."""
        self._log.insert(new_run_id(), self._unknown(messages), before=self.run_id)

    def overwrite(self, state: Mapping[str, Tree]) -> None:
        """The framework has set these keys while tasks run. Later steps see them (H6)."""
        assert self._tasks, "The session has no run. Call `start` or `resume` first."
        handles = {k: keep(self._live().memory, state[k]) for k in state if not self._is_held(k)}
        self._held.overwrite({key: state[key] for key in state if key not in handles})
        self._tasks.overwrite({**state, **handles})

    def request_id(self, pause: OpenPause) -> str:
        """32 hex digits that tell the pause from every other, of this run or of any."""
        return sha256(f"{self.run_id}:{pause.id}".encode()).hexdigest()[:32]

    @staticmethod
    def describe(pause: OpenPause) -> dict[str, Any]:
        """The pause as JSON for a client. Its `prompt` is a tree, without hidden parts (V6)."""
        shown = json.dumps([redact(encode(each)) for each in (pause.prompt, pause.call)])
        prompt, call = json.loads(shown)  # A tree has subclasses of `str`, and is shared.
        asked = {"node": pause.node, "prompt": prompt, "choices": pause.choices}
        return asked | {"schema": pause.schema} | filled(otherwise=pause.otherwise, call=call)

    @staticmethod
    def read_answer(text: Any, pause: OpenPause) -> Any:
        """What a person means by typed `text`: one of the pause's choices, in any letter case."""
        return read_answer(text, pause.choices, pause.otherwise)

    def take_changes(self) -> tuple[dict[str, Tree], list[str]]:
        """The keys to set in the framework's state, with their trees, and those to unset."""
        return self._held.take_changes(self._live().top.state)

    def take_messages(self) -> Sequence[Spoken]:
        """The whole messages that now belong in the chat, and have not been taken before (N4)."""
        progress, tasks = self._live(), self._tasks
        assert tasks
        if self.status == "failed":
            tasks.run.state.drop_faults(progress.top, ())
        new, told = progress.untold(self.status == "paused")
        self._move_to_transcript(progress, Execution(tasks))
        progress.told, progress.told_early = 0, frozenset(told.early)
        self._has_spoken |= bool(new)
        return [Spoken(said.id, said.node, said.text or "") for said in new]

    def keep(self, part: Task | Execution) -> None:
        """Have the transcript keep what a task has added, even if its step never commits (M3).

        Call it after `run`, or as a nested execution begins. Loading the patch does the same.
        """
        task = part.task if isinstance(part, Execution) else part
        assert task, "The top graph's entries are kept by `take_messages`."
        parent = self._live().frames(task.id[:-2])[-1]
        self._log.add_pending(task.view.run_id, pending_at(parent, task.id))

    def take_transcript(self) -> list[Data]:
        """The JSON objects to append to those that the framework keeps as the transcript."""
        return self._log.take()

    def save(self, is_resumable: bool = True) -> Data | None:
        """The record for the framework to keep, once the changes and messages have been taken.

        Unless `is_resumable`, it is enough only to answer a pause or to start the next run.
        """
        progress, status = self._live(), self.status
        if status == "completed":
            return None
        has_progress = is_resumable or status == "paused"
        record: Data = {"format": formats.VERSION, "run": self.run_id, "status": status}
        record |= self._held.write(has_progress) | filled(has_spoken=self._has_spoken)
        if has_progress:
            record["progress"] = formats.write_progress(progress, without=self._held.lasting())
            for known_to_the_host in ("transcript", *Caller._fields):
                record["progress"].pop(known_to_the_host, None)
        else:
            record |= filled(kept=self._held.write_kept(kept_state(self._plan, progress)))
        return self._packed(record)

    def patch(self, part: Task | Execution) -> Data:
        """What a task has come to, or where a nested execution stands, for `load`."""
        progress = self._live()
        data = filled(redone=progress.redone, edits=self._held.edits)
        if isinstance(part, Execution):
            assert part.task, "The top graph is saved by `save`."
            frame = progress.frames(part.task.id)[-1]
            return self._packed(data | {"at": [*part.task.id], "frame": formats.write_frame(frame)})
        frame, index = progress.frames(part.id[:-2])[-1], part.index
        outcomes = {index: frame.outcomes[index]} if index in frame.outcomes else {}
        children = {index: frame.children[index]} if index in frame.children else {}
        return self._packed(data | {"at": [*part.id]} | formats.write_tasks(outcomes, children))

    def load(self, patch: Data) -> None:
        """Take in a `patch` from an earlier call. One that the run has gone beyond is ignored.

        Load patches in the order in which they were made, and none into an execution whose tasks
        are running. Before `start`, they tell what the unfinished run leaves to the next (M3).
        """
        if not (progress := self._progress):  # The run has completed, or cannot be resumed.
            return
        address, loaded = read_patch(self._log.files.unpacked(patch))
        if not self._tasks and address[0] == progress.top.ledger.step + 1:
            # No frame of a `Map` need be saved, so the progress may have no place for an item.
            self._patched += pending_at(loaded, address)
        scope = address if "frame" in patch else address[:-2]
        if tasks := self._tasks and self._tasks.find(scope):
            tasks.turns = None  # The framework will not come to the tasks that it has saved.
        if not (parent := frame_at(progress, address)):
            return
        index, seen = address[-1], patch.get("edits", {})
        known, new = parent.outcomes.get(index), loaded.outcomes.get(index)
        if known and not (new and known.precedes(new)):
            return
        later = [key for key, digest in self._held.edits.items() if seen.get(key) != digest]
        if later and self._tasks:  # Else `resume` drops them, once it knows that the graph fits.
            drop_writes(self._plan, alone(progress, address, loaded), later)
        if new:
            parent.finish(index, loaded.outcomes[index])  # Without the writes that were dropped.
        elif child := loaded.children.get(index):
            parent.children.setdefault(index, child).replace_with(child)
        progress.redone = max(progress.redone, patch.get("redone", 0))
        if tasks:
            tasks.scope.reload(None if "frame" in patch else index)

    def trace_under(self, context: Any) -> Any:
        """Open the run's span in an OpenTelemetry context of the framework's, until `close`.

        Gives the context in which the framework's spans would be inside it; `None` if untraced.
        """
        observer = self._tasks and self._tasks.run.observer
        return observer and observer.hold(context)

    def close(self) -> None:
        """The call is over, however it went. Stops the tasks, and ends any spans still open."""
        if tasks := self._tasks:
            if tasks.run.observer:
                tasks.run.observer.end(suspended=tasks.suspended)
            tasks.stop()

    def _answer(
        self,
        answers: Mapping[str, Any] | None,
        state: Mapping[str, Any] | None,
        attachments: Sequence[Attachment],
        message_id: str | None,
    ) -> tuple[str, Progress]:
        if not (progress := self._progress) or not (run_id := self.run_id):
            raise ResumeError("This thread or session holds no unfinished run to go on with.")
        check_fit(self._plan, progress, run_id)
        # Each answer is a message of its own, so several cannot share the id.
        message = attachments, message_id if len(answers or ()) == 1 else None
        for entry in resume_entries(self._plan, progress, run_id, answers, state, *message):
            entry.apply(progress)
        drop_writes(self._plan, progress, self._held.edits)
        return run_id, progress

    def _unknown(self, messages: Sequence[ChatMessage]) -> list[ChatEntry]:
        """The entries of those that come after the last which the transcript has."""
        ids = {entry["id"] for entry in newest_in(self._log.pages())} if messages else set()
        known = (at + 1 for at, message in enumerate(messages) if message.id in ids)
        return given_entries(messages[max(known, default=0) :])

    def _inherit(self, new: Progress, given: list[ChatEntry], left_at: LastReply | None) -> None:
        """Put the session's state under a new run's, and complete the transcript before it."""
        if (last := self._progress) and self.run_id:
            self._log.abandon(self.run_id, [*self._patched, *pending_in(last.top, ())])
            kept = kept_state(self._plan, last)
        else:
            kept = self._held.read_kept(self._record.get("kept", {}))
        if left_at:
            name, (node, value, reply) = new_run_id(), left_at
            self._log.insert(
                name, closing_entries(self._log.pages(), (node, value), name, reply), None
            )
        state, first = self._held.settled(kept), self._log.first_run
        histories = format_1.history_keys(state)
        self._held.retire(gone := [*histories, *expired_keys(state)])
        if histories:  # It has no ids by which to tell which of the given messages it holds.
            self._log.insert(format_1.ID, format_1.history_in(state, first or ""), before=first)
        else:
            self._log.insert(new_run_id(), given, before=None)
        new.top.state = {key: state[key] for key in state if key not in gone} | new.top.state
        new.kept = [key for key in kept if key not in gone]

    def _move_to_transcript(self, progress: Progress, execution: Execution) -> None:
        """With the `passing` entries, which a top-level agent reads until its run ends."""
        top, run_id = progress.top, execution.run_id
        entries = [entry_of(said) for said in top.messages if said.entry is not None]
        progress.transcript, top.messages = extended(progress.transcript, entries), []
        if execution.status == "completed" and not self._has_ended:
            entries += closing_entries(
                progress.transcript, top.ledger.ender, run_id, execution.output
            )
            self._has_ended = True
        self._log.commit(run_id, entries, pending_in(top, ()))

    def _packed(self, data: Data) -> Data:
        packed: Data = self._log.files.packed(data)
        return packed

    def _begin(self, run_id: str, progress: Progress) -> Execution:
        self.close()
        progress.caller = self._caller
        progress.top.state |= as_given(self._plan, self._temp, progress.memory)
        self._progress, self._patched, self._has_ended = progress, [], False
        self._tasks = top_runner(Run(self._plan, run_id, progress, self._deps))
        return Execution(self._tasks)

    def _live(self) -> Progress:
        assert self._progress, "The session has no run. Call `start` or `resume` first."
        return self._progress
