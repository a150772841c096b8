"""A hosted session's transcript, as a list that its framework only ever appends to (M1, M3).

Each item of the list is an *addition*:

    run      the run whose entries these are
    entries  each of them, or just the id of one that an earlier addition of the run has
    at       the task or nested graph that has made them, if the top graph has yet to commit them
    before   the run ahead of which they belong, if that is not the end
    files    the attachments that the framework does not have yet

Entries with `at` are *pending*. They count only if their run never goes on, and so a failed turn
leaves its tool calls while a resumed one has them once. They replace those pending at or inside
that address, and an addition without `at` replaces all of its run's.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from harnest._core.formats import Data, filled
from harnest._core.progress import Address, Frame
from harnest._core.transcript import ChatEntry, Pages, entries_of, extended
from harnest._hosting.files import StoredFiles
from harnest._storage.record_checks import check_additions

Pending: TypeAlias = tuple[Address, list[ChatEntry]]


@dataclass
class _RunEntries:
    committed: list[ChatEntry] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    """In the order in which they were added."""
    by_id: dict[str, ChatEntry] = field(default_factory=dict)
    """Those that are or have been pending."""

    def left(self, more: Iterable[Pending] = ()) -> list[ChatEntry]:
        """The pending entries, and `more`, once each and in task order."""
        groups: dict[Address, list[ChatEntry]] = {}
        for at, entries in reversed(self.pending):
            if not any(at[:depth] in groups for depth in range(2, len(at) + 1, 2)):
                groups[at] = entries
        found: dict[str, ChatEntry] = {}
        for _, entries in sorted([*more, *groups.items()], key=lambda group: group[0]):
            for entry in entries:
                found.setdefault(entry["id"], entry)
        return [*found.values()]


class TranscriptLog:
    """The additions that a framework has kept, and those that it is yet to be given."""

    def __init__(self, additions: Sequence[Data], files: Iterable[bytes]) -> None:
        self.files = StoredFiles(files)
        self._runs: dict[str, _RunEntries] = {}
        self._new: list[Data] = []
        check_additions(additions)
        for addition in additions:
            self.files.add(addition.get("files", {}))
            known = self._run(addition["run"], addition.get("before")).by_id
            found = (known.get(e) if type(e) is str else e for e in addition.get("entries", ()))
            self._apply(addition, [self._unpacked(entry) for entry in found if entry])

    @property
    def first_run(self) -> str | None:
        return next(iter(self._runs), None)

    def pages(self, run_id: str | None = None) -> Pages:
        """The transcript as that unfinished run has it, or else as a new run does."""
        others = (run for name, run in self._runs.items() if name != run_id)
        entries = [
            entry
            for run in others
            for entry in ([*run.committed, *run.left()] if run.pending else run.committed)
            if "passing" not in entry
        ]
        own = self._runs.get(run_id) if run_id else None
        return extended((), [*entries, *(own.committed if own else ())])

    def commit(self, run_id: str, entries: list[ChatEntry], pending: Iterable[Pending]) -> None:
        """Add what the top graph has committed, and all that is pending after that."""
        if entries or self._run(run_id).pending:
            self._add({"run": run_id}, entries)
        self.add_pending(run_id, pending)

    def add_pending(self, run_id: str, pending: Iterable[Pending]) -> None:
        for at, entries in pending:
            self._add({"run": run_id, "at": [*at]}, entries)

    def abandon(self, run_id: str, pending: Sequence[Pending]) -> None:
        """A run will not go on, and its saved progress shows that these are pending too."""
        run = self._run(run_id)
        if (left := run.left(pending)) != run.left():
            self._add({"run": run_id}, left)

    def insert(self, name: str, entries: list[ChatEntry], before: str | None) -> None:
        """Add entries that no run has made, under a `name` in place of a run's id."""
        if entries:
            self._add({"run": name} | filled(before=before), entries)

    def take(self) -> list[Data]:
        new, self._new = self._new, []
        return new

    def _add(self, addition: Data, entries: list[ChatEntry]) -> None:
        known = self._run(addition["run"], addition.get("before")).by_id
        self.files.add(files := self.files.new_in(entries))
        written = [e["id"] if known.get(e["id"]) == e else self._packed(e) for e in entries]
        self._new.append(addition | filled(entries=written, files=files))
        self._apply(addition, entries)

    def _apply(self, addition: Data, entries: list[ChatEntry]) -> None:
        run = self._runs[addition["run"]]
        if "at" in addition:
            run.pending.append((tuple(addition["at"]), entries))
            run.by_id |= {entry["id"]: entry for entry in entries}
        else:
            run.committed += entries
            run.pending = []

    def _run(self, name: str, before: str | None = None) -> _RunEntries:
        if name not in self._runs:
            self._runs[name] = _RunEntries()
            if before in self._runs:
                names = [*self._runs]
                for later in names[names.index(before) : -1]:
                    self._runs[later] = self._runs.pop(later)
        return self._runs[name]

    def _packed(self, entry: ChatEntry) -> Any:
        return self.files.packed(entry) if "attachments" in entry else entry

    def _unpacked(self, entry: ChatEntry) -> Any:
        return self.files.unpacked(entry) if "attachments" in entry else entry


def pending_in(frame: Frame, address: Address) -> Iterator[Pending]:
    """The entries of the tasks of the frame's step, at every depth. `address` is the frame's."""
    for index in sorted({*frame.outcomes, *frame.children}):
        yield from pending_at(frame, (*address, frame.ledger.step + 1, index))


def pending_at(parent: Frame, at: Address) -> Iterator[Pending]:
    """The entries of one task of `parent`, at every depth."""
    outcome, child = parent.outcomes.get(at[-1]), parent.children.get(at[-1])
    if (holder := outcome or child) and (entries := entries_of(holder.messages)):
        yield at, entries
    if child and not outcome:
        yield from pending_in(child, at)
