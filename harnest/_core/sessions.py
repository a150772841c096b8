"""What one run of a session leaves to the next: its transcript, and sometimes state (M1, M3)."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from harnest._core import format_1
from harnest._core.appended import State, tree_of, trees_of
from harnest._core.erasure import owned_by
from harnest._core.ledger import Said, Writes
from harnest._core.plan import EVERY_KEY, Plan
from harnest._core.progress import Frame, Progress
from harnest._core.scoped_keys import COPIES, GIVEN, handle_id
from harnest._core.task import Task
from harnest._core.transcript import (
    ChatEntry,
    Pages,
    as_entries,
    entries_of,
    entry_of,
    extended,
    last_input,
    undone,
)
from harnest._core.turns import has_opening_message, is_users, newest_in, turns_in
from harnest._values import Tree


def expired_keys(state: State) -> list[str]:
    """Those of a session's state that were for the run which wrote them."""
    return [key for key in state if handle_id(key, state[key])]


def shown_state(state: State, private: Collection[str]) -> dict[str, Tree]:
    """What a run's result has of its state: no private key, no handle and no note."""
    return trees_of(state, {*private, *expired_keys(state), COPIES, GIVEN})


def whole_transcript(progress: Progress, run_id: str, status: str, output: Tree) -> Pages:
    """The session's transcript, as a run with that status has left it."""
    top = progress.top
    older = format_1.history_in(top.state, run_id)
    pages = extended(extended([], older), [*newest_in(progress.transcript)][::-1]) if older else ()
    messages = [*top.messages, *(() if status == "running" else top.uncommitted_messages())]
    pages = extended(pages or progress.transcript, owned_by(run_id, entries_of(messages)))
    if status == "completed":
        pages = extended(pages, closing_entries(pages, top.ledger.ender, run_id, output))
    return pages


def closing_entries(
    pages: Pages, ender: tuple[str, str] | None, run_id: str, output: Tree
) -> list[ChatEntry]:
    """For a run that has completed, and whose other entries are in `pages`: what its last task
    was given, and its output if that is text of the task's own."""
    if not ender:
        return []
    (node, given), id = ender, f"{run_id}:end"
    turn = next(turns_in(newest_in(pages)), [])
    entries = []
    if given and has_opening_message(turn) and not any("speaks" in each for each in turn):
        entries.append(entry_of(last_input(f"{id}:input", given)))
    said = {each.get("text") for each in turn if _is_speech(each)}
    if type(output) is str and output.strip() and output != given and output not in said:
        entries.append({"id": id, "role": "assistant", "author": node, "text": output})
    return entries


def is_output(entry: ChatEntry) -> bool:
    """Whether it is a run's output, which no node has said."""
    return bool(entry["id"].endswith(":end"))


def _is_speech(entry: ChatEntry) -> bool:
    return entry["role"] in ("user", "assistant") and "hidden" not in entry


def go_on_from(
    progress: Progress,
    pages: Pages,
    run_id: str,
    follows_failure: bool,
    standing: Iterable[str] = (),
) -> None:
    """Put a new run after the turns in `pages`, of which the last may not have completed.

    That one's writes to the keys `standing` have not been undone.
    """
    progress.transcript, messages = pages, progress.top.messages
    has_message = messages and is_users(entry_of(messages[0]))
    if pages and not has_message and pages[-1][-1]["role"] != "start":
        messages.insert(0, Said(f"{run_id}:start", "", None, {"role": "start"}))
    if follows_failure:
        messages[:0] = undone(f"{run_id}:undone", _of_last_run(pages), {*progress.kept, *standing})


def _of_last_run(pages: Pages) -> Iterator[ChatEntry]:
    for turn in turns_in(newest_in(pages)):
        yield from turn
        if "resumes" not in turn[0]:
            return


def left_by(task: Task, frame: Frame) -> tuple[list[Said], Writes | None]:
    """The entries and the writes that outlast a nested graph or `Map` whose failure is caught."""
    plan, writes = task.action.work, {}
    if isinstance(plan, Plan):
        kept = _kept_in(plan, frame, (), is_kept=False)
        writes = {key: [tree] for key, tree in kept if key not in plan.reducers}
        writes = (frame.writes if plan.keeps_writes else {}) | writes
    messages = as_entries([*frame.messages, *frame.uncommitted_messages()])
    return messages + undone(f"{task.key}:undone", map(entry_of, messages), writes), writes or None


def kept_state(plan: Plan, progress: Progress) -> dict[str, Tree]:
    """The state that outlasts a run which did not complete: what a conversation has committed."""
    state = progress.top.state
    kept = {key: tree_of(state[key]) for key in progress.kept if key in state}
    return kept | dict(_kept_in(plan, progress.top, (), is_kept=False))


def _kept_in(
    plan: Plan, frame: Frame, private: Sequence[str], is_kept: bool
) -> Iterator[tuple[str, Tree]]:
    if plan.private is EVERY_KEY:
        return
    private, is_kept = [*private, *plan.private], is_kept or plan.keeps_writes
    if is_kept:
        yield from ((key, tree_of(frame.state[key])) for key in frame.state if key not in private)
    for index, child in sorted(frame.children.items()):
        node = plan.nodes.get(frame.ledger.tasks[index][0])
        if node and isinstance(inner := node.action.work, Plan) and not child.is_map:
            yield from _kept_in(inner, child, private, is_kept)
