"""What a transcript keeps of a turn whose run has been pruned: only what agents are shown (M2)."""

from collections.abc import Collection, Iterator

from harnest._core.progress import Progress
from harnest._core.transcript import ChatEntry, Pages, entries_of
from harnest._core.turns import Turn, is_users, newest_in, turns_in, users_side


def given_to(run_id: str, pages: Pages) -> Pages:
    """A caller's transcript, marked so that its messages count as that run's own."""
    return [[pages[0][0] | {"given": run_id}, *pages[0][1:]], *pages[1:]] if pages else pages


def receiver_of(pages: Pages) -> str | None:
    """The id of the run that the beginning of the transcript was given to, if any."""
    return pages[0][0].get("given") if pages else None


def unshown_ids(progress: Progress, run_id: str, whole: Pages) -> set[str]:
    """The ids of the run's own entries that hold words which no agent is shown.

    `whole` is the transcript as the run has left it.
    """
    top, before = progress.top, progress.transcript
    own = entries_of([*top.messages, *top.uncommitted_messages()])
    if receiver_of(before) == run_id:
        own += newest_in(before)
    return {old["id"] for old, _ in _changes(whole, {each["id"] for each in own})}


def unshown_since(earlier: Pages, later: Pages) -> set[str]:
    """As `unshown_ids`, of all that a transcript has gained between two of its versions."""
    gained = {each["id"] for each in newest_in(later)} - {each["id"] for each in newest_in(earlier)}
    return {old["id"] for old, _ in _changes(later, gained)}


def erased(pages: Pages, ids: Collection[str]) -> Pages:
    """With the user's messages that have those ids cut down to what agents are shown of them.

    Every entry keeps its place, so the other pages stay the same objects. So does `pages` itself,
    if nothing changes.
    """
    if not (new := {id(old): shown for old, shown in _changes(pages, ids)}):
        return pages
    return [
        page if new.keys().isdisjoint(map(id, page)) else [new.get(id(e), e) for e in page]
        for page in pages
    ]


def _changes(pages: Pages, ids: Collection[str]) -> Iterator[tuple[ChatEntry, ChatEntry]]:
    for turn in turns_in(newest_in(pages)) if ids else ():
        for entry in turn:
            if entry["id"] not in ids:
                continue
            if "raw" in entry:
                yield entry, {"id": entry["id"], "role": "erased"}
            elif is_users(entry) and (shown := _shown(entry, turn)) != entry:
                yield entry, shown


def _shown(message: ChatEntry, turn: Turn) -> ChatEntry:
    is_aside = "aside" in message
    side = None if is_aside else users_side(turn)
    text = side.get("text", "") if side else ""
    # A turn's files go with any input. An aside's go with whatever an agent is shown before it.
    bearers = ("input", "assistant") if is_aside else ("input",)
    has_files = "attachments" in message and any(each["role"] in bearers for each in turn)
    if text or has_files:
        shown = {key: message[key] for key in message if has_files or key != "attachments"}
        return shown if text == message.get("text", "") else shown | {"text": text}
    kept = {key: message[key] for key in ("id", "given") if key in message}
    return kept | {"role": "erased" if is_aside else "start"}
