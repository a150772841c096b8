"""What a transcript keeps of a turn whose run has been pruned: only what agents are shown (M2)."""

from collections.abc import Collection, Iterable, Iterator

from harnest._core.transcript import ChatEntry, Pages
from harnest._core.turns import Turn, is_users, newest_in, turns_in, users_side


def owned_by(run_id: str, entries: Iterable[ChatEntry]) -> list[ChatEntry]:
    """With the run's id on each that may hold the user's raw words."""
    return [each | {"run": run_id} if is_users(each) or "raw" in each else each for each in entries]


def unshown_by_run(pages: Pages) -> dict[str, set[str]]:
    """For each run that the transcript names, its entries with words that no agent is shown."""
    ids: dict[str, set[str]] = {}
    for turn in turns_in(newest_in(pages)):
        for entry in turn:
            if "run" in entry:
                own = ids.setdefault(entry["run"], set())
                if _shown(entry, turn) != entry:
                    own.add(entry["id"])
    return ids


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
            if entry["id"] in ids and (shown := _shown(entry, turn)) != entry:
                yield entry, shown


def _shown(message: ChatEntry, turn: Turn) -> ChatEntry:
    if "raw" in message:
        return {"id": message["id"], "role": "erased"}
    if not is_users(message):
        return message
    is_aside = "aside" in message
    side = None if is_aside else users_side(turn)
    text = side.get("text", "") if side else ""
    # A turn's files go with any input. An aside's go with whatever an agent is shown before it.
    bearers = ("input", "assistant") if is_aside else ("input",)
    has_files = "attachments" in message and any(each["role"] in bearers for each in turn)
    if text or has_files:
        shown = {key: message[key] for key in message if has_files or key != "attachments"}
        return shown if text == message.get("text", "") else shown | {"text": text}
    return {"id": message["id"], "role": "erased" if is_aside else "start"}
