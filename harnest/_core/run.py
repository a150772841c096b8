"""What the scopes of one run share, and the ways in which a run begins and goes on."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from harnest._core.ledger import Said
from harnest._core.pauses import answered
from harnest._core.plan import Each, Plan, Work
from harnest._core.progress import Address, Answered, Entry, Frame, Overwritten, Progress
from harnest._core.schemas import conform
from harnest._core.shape import misfits
from harnest._core.step import begin
from harnest._support.wording import brief, did_you_mean, listed
from harnest._values import encode_state
from harnest.errors import GraphChangedError, HarnestError, ResumeError
from harnest.events import StreamEvent


class RunState:
    """A run in memory. Its scopes change `progress`, and leave here what has to go out.

    Whoever drives the run empties `records` into a store, and `events` into a stream.
    """

    __slots__ = ("attempts", "events", "failures", "id", "key_prefix", "progress", "records")

    def __init__(self, run_id: str, progress: Progress, is_streamed: bool) -> None:
        self.id = run_id
        self.key_prefix = f"{run_id}:{progress.nonce}" if progress.nonce else run_id
        self.progress = progress
        self.records: list[Entry] = []
        self.events: list[StreamEvent] | None = [] if is_streamed else None
        self.attempts: dict[Address, tuple[int, float]] = {}
        """For each task under way that has a retry policy or a timeout: its attempt's number, and
        the time at which that attempt begins."""
        self.failures: dict[Address, HarnestError] = {}
        """Tasks that failed before this process took the run over, and are not to run again."""

    def record(self, entry: Entry) -> None:
        entry.apply(self.progress)
        self.records.append(entry)

    def tell(self, is_paused: bool) -> Sequence[Said]:
        """The messages that now belong in a result and have been in none before (N4)."""
        if not is_paused and self.progress.told == len(self.progress.top.messages):
            return ()
        new, told = self.progress.untold(is_paused)
        self.record(told)
        return new

    def drop_faults(self, frame: Frame | None, address: Address) -> None:
        """Send the tasks at fault in `frame`, which is at `address`, back to run again (D2).

        This is done only together with what follows: a retry, a catch or the end of the run.
        Otherwise a crash in between would leave finished tasks to run again (D1).
        """
        for entry in frame.take_faults(address) if frame else ():
            self.record(entry)


def first_progress(
    plan: Plan, value: Any, state: Mapping[str, Any] | None, nonce: str = ""
) -> Progress:
    """A run before its first step. Raises if the input or the state will not do (O3, V2)."""
    tree = conform(plan, "input", value)
    return Progress(Frame(tree, begin(plan, tree), _shared(plan, state)), nonce=nonce)


def check_fit(plan: Plan, progress: Progress, run_id: str) -> None:
    if lost := list(misfits(progress.top, plan)):
        raise GraphChangedError(
            f"Run {run_id!r} cannot go on with graph {plan.name!r} as it now is, which has no "
            f"place for this: {'; '.join(lost)}."
        )


def answer_entries(progress: Progress, answers: Mapping[str, Any], run_id: str) -> list[Answered]:
    """The entries that answer pauses by id. Raises `ResumeError` if any will not do (P3)."""
    waiting = {
        outcome.question.id: (address, index, outcome, outcome.question)
        for address, index, outcome in progress.top.finished()
        if outcome.question
    }
    entries = []
    for pause_id, answer in answers.items():
        if pause_id not in waiting:
            known = f"Its open pauses are {listed(waiting)}." if waiting else "It has none."
            raise ResumeError(
                f"Run {run_id!r} has no open pause {brief(pause_id)}; it may have been "
                f"answered already.{did_you_mean(pause_id, waiting)} {known}"
            )
        address, index, outcome, question = waiting[pause_id]
        step = progress.frames(address)[-1].ledger.step + 1
        entries.append(Answered(address, step, index, answered(outcome, question, answer)))
    return entries


def resume_entries(
    plan: Plan,
    progress: Progress,
    run_id: str,
    answers: Mapping[str, Any] | None,
    state: Mapping[str, Any] | None,
) -> list[Entry]:
    """The entries that answer pauses, and put `state` in place of the run's, key by key (T7).

    A write to one of those keys that has yet to be committed would undo that, so it is dropped.
    """
    entries: list[Entry] = [*answer_entries(progress, answers or {}, run_id)]
    if trees := _shared(plan, state):
        entries += [Overwritten((), [], trees), *dropped_writes(plan, progress.top, trees.keys())]
    return entries


def dropped_writes(
    work: Work, frame: Frame, keys: Collection[str], address: Address = ()
) -> Iterator[Overwritten]:
    """The entries that drop the writes to `keys` which have not reached the top graph's state."""
    if isinstance(work, Plan):
        keys = [key for key in keys if key not in work.private]
    written = {key for outcome in frame.outcomes.values() for key in outcome.writes or ()}
    if found := [key for key in keys if key in written or (address and key in frame.state)]:
        yield Overwritten(address, found, {})
    for index, child in frame.children.items():
        if isinstance(work, Each):
            inner = work.item.work
        else:
            assert isinstance(work, Plan)
            inner = work.nodes[frame.ledger.tasks[index][0]].action.work
        yield from dropped_writes(inner, child, keys, (*address, frame.ledger.step + 1, index))


def _shared(plan: Plan, state: Mapping[str, Any] | None) -> dict[str, Any]:
    trees = {} if state is None else encode_state(state, "state")
    return {key: trees[key] for key in trees if key not in plan.private}
