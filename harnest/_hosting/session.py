"""A built object's dealings with its framework's thread or session (T6, T7, H5, H6).

The framework holds the state, under its own keys, and that is the truth. Beside it the framework
keeps one *record* for Harnest:

    format      its version
    run         the id of the latest run, which has not completed
    status      how that run stands
    digests     of each key's value as the run last left it, which tell a later edit
    undo        what each key that the run has changed was before, should it never complete
    has_spoken  whether the run has committed a message
    progress    where the run stands, without the state that the framework holds

While a step is under way, the framework also keeps a *patch* for each task and nested step.
"""

import json
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any

from harnest._core import formats
from harnest._core.appended import tree_of
from harnest._core.formats import Data, filled
from harnest._core.ledger import Said
from harnest._core.pauses import read_answer
from harnest._core.plan import Plan
from harnest._core.progress import Address, Frame, Progress
from harnest._core.result import OpenPause, open_pause
from harnest._core.run import (
    check_fit,
    dropped_writes,
    first_progress,
    resume_entries,
)
from harnest._core.task import Task
from harnest._hosting.claims import Claim
from harnest._runtime.execution import Execution, top_runner
from harnest._runtime.run import Run
from harnest._runtime.tasks import TaskRunner
from harnest._storage.record_checks import read_patch, read_session_record
from harnest._support.ids import new_run_id
from harnest._support.wording import listed
from harnest._values import Tree
from harnest.errors import ResumeError


class Session:
    """One call of a built object on one thread or session.

    Begin with `start` or `resume`, and drive the execution that it gives. After each `advance` of
    that, write `take_changes()`, `take_messages()` and `save()` to the framework. End with `close`.

    Args:
        plan: The graph.
        record: What `save` last gave, or `None`.
        state: The trees of the state that the framework holds.
        deps: The tasks' `context.deps`.
        is_held: Whether the framework keeps a state key from call to call. Others are kept in
            the record.
        is_shared: Whether other sessions use a state key too. Writes to it are never undone.
        edited: The keys that the caller has set since the record was saved, if the framework knows
            them. Otherwise they are those whose values have changed.
    """

    def __init__(
        self,
        plan: Plan,
        record: Data | None,
        state: Mapping[str, Tree],
        *,
        deps: Any = None,
        is_held: Callable[[str], bool] = lambda key: True,
        is_shared: Callable[[str], bool] = lambda key: False,
        edited: Iterable[str] | None = None,
    ) -> None:
        self._plan, self._deps, self._is_held = plan, deps, is_held
        self._record, self._is_shared = record, is_shared
        self._held: dict[str, Any] = {k: state[k] for k in state if k not in plan.private}
        """The state as the framework has it."""
        self._digests: dict[str, str] = {}
        self._undo: dict[str, list[Tree]] = {}
        """By key that the run has changed: `[what it was]`, or `[]` if it was unset."""
        self._edits: dict[str, str] = {}
        """By key that the caller has edited: the digest of what it was set to."""
        self._progress: Progress | None = None
        self._tasks: TaskRunner | None = None
        self._has_spoken = False
        if record is not None:
            self._read(record, edited)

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

    def start(self, value: Any, state: Mapping[str, Any] | None = None) -> Execution:
        """Take a user's next turn: as the answer if a run is paused, else as a new run's input.

        `state` overwrites the session's, key by key. Raises if any of that will not do.
        """
        if self.status == "paused":
            if len(pauses := self.pauses) != 1:
                raise ResumeError(
                    f"{len(pauses)} pauses are open ({listed(each.node for each in pauses)}), so "
                    "a plain reply could answer any of them. Answer each by its id."
                )
            return self.resume({pauses[0].id: self.read_answer(value, pauses[0])}, state)
        progress = first_progress(self._plan, value, state)
        # The writes of a run that never completed do not count (T6).
        settled = {key: tree for key, tree in self._held.items() if key not in self._undo}
        settled |= {key: old[0] for key, old in self._undo.items() if old}
        progress.top.state = settled | progress.top.state
        self._edits, self._has_spoken = {}, False
        return self._begin(new_run_id(), progress)

    def resume(
        self, answers: Mapping[str, Any] | None = None, state: Mapping[str, Any] | None = None
    ) -> Execution:
        """Go on with the latest run, given answers by pause id and `state` to overwrite (T7).

        Tasks that failed or were in flight run again. On `ResumeError` nothing has changed.
        """
        if not (progress := self._progress) or not (run_id := self.run_id):
            raise ResumeError("This thread or session holds no unfinished run to go on with.")
        check_fit(self._plan, progress, run_id)
        for entry in resume_entries(self._plan, progress, run_id, answers, state):
            entry.apply(progress)
        _drop_writes(self._plan, progress, self._edits)
        return self._begin(run_id, progress)

    @staticmethod
    def read_answer(text: Any, pause: OpenPause) -> Any:
        """What a person means by typed `text`: one of the pause's choices, in any letter case."""
        return read_answer(text, pause.choices, pause.otherwise)

    def take_changes(self) -> tuple[dict[str, Tree], list[str]]:
        """The keys to set in the framework's state, with their trees, and those to unset."""
        state, held, private = self._live().top.state, self._held, self._plan.private
        changed = [k for k in state if k not in private and held.get(k, held) is not state[k]]
        unset = [key for key in held if key not in state]
        for key in (*changed, *unset):
            if not self._is_shared(key):
                self._undo.setdefault(key, [tree_of(held[key])] if key in held else [])
            self._digests.pop(key, None)
            held.pop(key, None)
        held.update({key: state[key] for key in changed})
        return {key: tree_of(state[key]) for key in changed}, unset

    def take_messages(self) -> Sequence[Said]:
        """The whole messages that now belong in the chat, and have not been taken before (N4)."""
        progress = self._live()
        new, told = progress.untold(self.status == "paused")
        progress.top.messages, progress.told_early = [], frozenset(told.early)
        progress.told = 0
        self._has_spoken |= bool(new)
        return new

    def save(self, is_resumable: bool = True) -> Data | None:
        """The record for the framework to keep, once the changes and messages have been taken.

        Unless `is_resumable`, it is enough only to answer a pause or to undo the run's writes.
        """
        progress, status = self._live(), self.status
        if status == "completed":
            return None
        assert self._tasks
        if status == "failed":
            self._tasks.run.state.drop_faults(progress.top, ())
        held = {key: tree for key, tree in self._held.items() if self._is_held(key)}
        undo = {key: _shortened(old, held.get(key)) for key, old in self._undo.items()}
        has_progress = is_resumable or status == "paused"
        digests = {key: self._digest(key) for key in held if has_progress or key in undo}
        record: Data = {"format": formats.VERSION, "run": self.run_id, "status": status}
        record |= filled(digests=digests, undo=undo, has_spoken=self._has_spoken)
        if has_progress:
            record["progress"] = formats.write_progress(progress, without=held)
        return record

    def patch(self, part: Task | Execution) -> Data:
        """What a task has come to, or where a nested execution stands, for `load`."""
        progress = self._live()
        data = filled(redone=progress.redone, edits=self._edits)
        if isinstance(part, Execution):
            assert part.task, "The top graph is saved by `save`."
            frame = progress.frames(part.task.id)[-1]
            return data | {"at": [*part.task.id], "frame": formats.write_frame(frame)}
        frame, index = progress.frames(part.id[:-2])[-1], part.index
        outcomes = {index: frame.outcomes[index]} if index in frame.outcomes else {}
        children = {index: frame.children[index]} if index in frame.children else {}
        return data | {"at": [*part.id]} | formats.write_tasks(outcomes, children)

    def load(self, patch: Data) -> None:
        """Take in a `patch` from an earlier call. One that the run has gone beyond is ignored.

        Load patches in the order in which they were made, and none into an execution whose tasks
        are running.
        """
        if not (progress := self._progress):  # The run has completed, or cannot be resumed.
            return
        address, loaded = read_patch(patch)
        scope = address if "frame" in patch else address[:-2]
        if tasks := self._tasks and self._tasks.find(scope):
            tasks.turns = None  # The framework will not come to the tasks that it has saved.
        if not (parent := _frame_at(progress, address)) or address[-1] in parent.outcomes:
            return
        index, seen = address[-1], patch.get("edits", {})
        if later := [key for key, digest in self._edits.items() if seen.get(key) != digest]:
            _drop_writes(self._plan, _alone(progress, address, loaded), later)
        if index in loaded.outcomes:
            parent.finish(index, loaded.outcomes[index])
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

    def _read(self, record: Data, edited: Iterable[str] | None) -> None:
        self._progress = progress = read_session_record(record)
        held, digests = self._held, record.get("digests", {})
        self._has_spoken = record.get("has_spoken", False)
        known = (held.keys() if progress else record.get("undo", {}).keys()) | digests.keys()
        changed = {
            key
            for key in filter(self._is_held, known if digests or record["format"] > 1 else ())
            if digests.get(key) != (self._digest(key) if key in held else None)
        }
        for key in changed if edited is None else edited:
            self._edits[key] = self._digest(key) if key in held else ""
        for key, old in record.get("undo", {}).items():
            if key in changed or key in self._edits:
                continue
            if type(old) is not int:
                self._undo[key] = old
            elif type(held.get(key)) is list:  # Else there is nothing to shorten.
                self._undo[key] = [held[key][:old]]
        if progress:
            progress.top.state |= held

    def _begin(self, run_id: str, progress: Progress) -> Execution:
        self.close()
        self._progress = progress
        self._tasks = top_runner(Run(self._plan, run_id, progress, self._deps))
        return Execution(self._tasks)

    def _live(self) -> Progress:
        assert self._progress, "The session has no run. Call `start` or `resume` first."
        return self._progress

    def _digest(self, key: str) -> str:
        if key not in self._digests:
            self._digests[key] = _digest(tree_of(self._held[key]))
        return self._digests[key]


def _digest(tree: Tree) -> str:
    """The same after a round trip through a store that orders keys in its own way."""
    return blake2b(json.dumps(tree, sort_keys=True).encode(), digest_size=6).hexdigest()


def _shortened(old: list[Tree], new: Any) -> list[Tree] | int:
    """For a list that has only been appended to, such as a history, its old length is enough."""
    if old and type(was := old[0]) is list and type(now := tree_of(new)) is list:
        is_same = all(one is other for one, other in zip(was, now, strict=False))
        return len(was) if is_same and len(was) <= len(now) else old
    return old


def _drop_writes(plan: Plan, progress: Progress, keys: Collection[str]) -> None:
    """An edit made in the framework's way is what the next task sees (H6)."""
    for entry in [*dropped_writes(plan, progress.top, keys)]:
        entry.apply(progress)


def _alone(progress: Progress, address: Address, loaded: Frame) -> Progress:
    """A progress that has nothing but `loaded`, as the frame of the task at `address`."""
    *outer, parent = progress.frames(address[:-2])
    frame = Frame(None, parent.ledger, outcomes=loaded.outcomes, children=loaded.children)
    for each, index in reversed([*zip(outer, address[1::2], strict=False)]):
        frame = Frame(None, each.ledger, children={index: frame})
    return Progress(frame)


def _frame_at(progress: Progress, address: Address) -> Frame | None:
    """The frame whose present step has the task at `address`, if there still is one."""
    frame = progress.top
    for depth in range(0, len(address), 2):
        if depth:
            if address[depth - 1] not in frame.children:
                return None
            frame = frame.children[address[depth - 1]]
        if address[depth] != frame.ledger.step + 1 or address[depth + 1] >= len(frame.ledger.tasks):
            return None
    return frame
