"""Runs as folders of text.

    <run id>/run.json        the format, and what never changes about the run
    <run id>/steps.jsonl     a line for each record; each write ends in a line that says "saved"
    <run id>/values.jsonl    the large values that the records refer to
    .sessions/<id>/          a session's note, and the large values of all its runs
    .index/                  which runs are queued or running

A write counts once its "saved" line is whole, and that line holds the rest of the header. So one
sync makes a step durable, and whatever follows the last such line is a torn write, to be ignored.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from io import FileIO
from pathlib import Path

from harnest._core.result import Status
from harnest._storage.stores.directory_index import DrivableIndex
from harnest._storage.stores.disk import OnDisk, flush, full_path
from harnest._storage.stores.headers import holding, read_fields, read_header, warn_of_unreadable
from harnest._storage.stores.lines import append, backwards
from harnest._storage.stores.permissions import Permissions
from harnest._storage.stores.protocol import DRIVABLE, FIXED_FIELDS, Record, RunInfo, cancelled
from harnest._storage.stores.value_files import ValueReader, value_lines
from harnest.errors import StoreError

_DRAFTS, _OLD_DRAFTS = ".drafts", ".scratch"
_SAVED = b'{"saved":'
_RUN_FILES = frozenset(["run.json", "steps.jsonl"])
_PLAIN = re.compile(r"[A-Za-z0-9_]([\w.-]{0,98}[\w-])?", re.ASCII)
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def _hashed(name: str) -> str:
    digest = hashlib.blake2b(name.encode(), digest_size=10).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}~{digest}"


def _folder_name(run_id: str) -> str:
    """The id itself, if that is a harmless file name on every system."""
    return run_id if _PLAIN.fullmatch(run_id) and not _DEVICE.fullmatch(run_id) else _hashed(run_id)


class DirectoryStore(OnDisk):
    """Keeps each run in a readable folder under `path`, for the processes of one machine.

    With `sync=False` a saved step survives the death of the process, but not a loss of power.
    """

    def __init__(self, path: str | os.PathLike[str], *, sync: bool = True) -> None:
        root = full_path(path)
        super().__init__(root, root / ".locks", sync)
        self._index = DrivableIndex(root, root / _OLD_DRAFTS, self._make_file, self._flush_names)
        self._values = ValueReader()

    def write(self, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]) -> bool:
        folder = self._folder(info.run_id)
        with self._trying_to("write to"), self._writing(folder):
            if info.version == 1:
                return self._create(folder, info, records, values)
            if not folder.is_dir():
                return False
            with FileIO(folder / "steps.jsonl", "r+") as steps:
                stored, end = self._read_header(folder, steps)
                if (stored.run_id, stored.version) != (info.run_id, info.version - 1):
                    return False
                self._add_values(self._values_folder(info, folder), values)
                with self._index.changing(folder.name, stored.status, info.status):
                    append(steps, end, _lines(info, records), self._sync)
            return True

    def replace_records(
        self, info: RunInfo, records: Mapping[int, Record], values: Mapping[str, str]
    ) -> None:
        folder = self._folder(info.run_id)
        with self._trying_to("write to"), self._writing(folder):
            with FileIO(folder / "steps.jsonl") as steps:
                stored, end = self._read_header(folder, steps)
                lines = [line for line, past in backwards(steps) if line and past <= end]
            places = [at for at, line in enumerate(lines) if not line.startswith(_SAVED)]
            for number, record in records.items():
                lines[places[stored.records - 1 - number]] = record.encode()
            self._add_values(self._values_folder(info, folder), values)
            text = b"\n".join([*reversed(lines), b""]).decode(errors="replace")
            self._write_new(folder / "steps.new", text)
            (folder / "steps.new").replace(folder / "steps.jsonl")
            self._flush_names(folder)

    def cancel(self, run_id: str) -> None:
        if not self.info(run_id):
            return
        folder = self._folder(run_id)
        with (
            self._trying_to("write to"),
            self._writing(folder),
            FileIO(folder / "steps.jsonl", "r+") as steps,
        ):
            info, end = self._read_header(folder, steps)
            if (new := cancelled(info)) is not info:
                with self._index.changing(folder.name, info.status, new.status):
                    append(steps, end, _lines(new, ()), self._sync)

    def info(self, run_id: str) -> RunInfo | None:
        info = self._info_in(self._folder(run_id))
        return info if info and info.run_id == run_id else None  # A disk may ignore letter case.

    def infos(
        self,
        statuses: Collection[Status] | None = None,
        *,
        graph: str | None = None,
        session_id: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        with self._trying_to("read"):
            if statuses is None or not set(statuses) <= set(DRIVABLE):
                runs = self._all_runs()
            elif self._index.is_complete():
                runs = self._indexed_runs()
            else:
                runs = self._index.rebuild(self._all_runs)
        return [info for info in runs.values() if statuses is None or info.status in statuses]

    def read(self, run_id: str, start: int, stop: int) -> list[Record]:
        folder = self._folder(run_id)
        found: list[bytes] = []
        with (
            self._trying_to("read"),
            suppress(FileNotFoundError, NotADirectoryError),
            FileIO(folder / "steps.jsonl") as steps,
        ):
            info, end = self._read_header(folder, steps)
            for line, past in backwards(steps):
                if len(found) >= info.records - start:
                    break
                if past <= end and line and not line.startswith(_SAVED):
                    found.append(line)
        return [line.decode(errors="replace") for line in found[::-1][: max(stop - start, 0)]]

    def values(self, info: RunInfo, keys: Collection[str]) -> dict[str, str]:
        path = self._values_folder(info, self._folder(info.run_id)) / "values.jsonl"
        with self._trying_to("read"), suppress(FileNotFoundError):
            return self._values.read(path, keys)
        return {}

    def delete(self, run_id: str) -> None:
        folder = self._folder(run_id)
        with self._trying_to("write to"):
            if (folder / "run.json").exists():  # Any other folder is not ours to remove.
                with self._writing(folder), suppress(FileNotFoundError):
                    draft = folder.rename(self._draft(folder))  # Never half a run.
                    self._flush_names(self.path)
                    self._index.remove(folder.name)
                    shutil.rmtree(draft)

    def session(self, session_id: str) -> str | None:
        with self._trying_to("read"), suppress(FileNotFoundError):
            note = self._session_folder(session_id) / "session.json"
            return note.read_text("utf-8-sig", "replace")
        return None

    def set_session(self, session_id: str, note: str | None) -> None:
        folder = self._session_folder(session_id)
        with self._trying_to("write to"):
            if note is None:
                with suppress(FileNotFoundError):
                    shutil.rmtree(folder)
                return
            self._write_new(folder / "session.new", note)
            (folder / "session.new").replace(folder / "session.json")
            self._flush_names(folder)

    def retain_values(self, session_id: str, keys: Collection[str], fence: RunInfo | None) -> bool:
        folder, wanted = self._session_folder(session_id), {key.encode() for key in keys}
        values, draft = folder / "values.jsonl", folder / "values.new"
        writing = self._writing(self._folder(fence.run_id)) if fence else nullcontext()
        with self._trying_to("write to"), writing:
            if fence and not ((now := self.info(fence.run_id)) and now.version == fence.version):
                return False
            draft.unlink(missing_ok=True)
            if values.exists():
                self._make_file(draft)
                with values.open("rb") as old, draft.open("wb") as new:
                    new.writelines(line + b"\n" for line in value_lines(old, wanted))
                    new.flush()
                    if self._sync:
                        flush(new.fileno())
                draft.replace(values)
                self._flush_names(folder)
            return True

    def vacuum(self) -> None:
        """Remove whatever a crash has left half made or half removed."""
        with self._trying_to("write to"):
            for drafts in (self.path / _DRAFTS, self.path / _OLD_DRAFTS):
                for name in _names(drafts):
                    gone = suppress(FileNotFoundError, NotADirectoryError)
                    with self._writing(drafts / name), gone:
                        shutil.rmtree(drafts / name)

    def _permissions(self) -> Permissions:
        return Permissions.like(self.path / ".locks") or Permissions.within(self.path)

    def _all_runs(self) -> dict[str, RunInfo]:
        """The header of each readable run, by the name of its folder."""
        names = (name for name in _names(self.path) if not name.startswith("."))
        return {name: info for name in names if (info := self._listed(name))}

    def _indexed_runs(self) -> dict[str, RunInfo]:
        runs = {}
        for name in self._index.names():
            if (info := self._listed(name)) and info.status in DRIVABLE:
                runs[name] = info
            else:
                with suppress(StoreError, OSError):  # We may have no right to write.
                    self._remove_stale_entry(name)
        return runs

    def _remove_stale_entry(self, name: str) -> None:
        """A crash has left it, unless a write is under way."""
        if self.lock(_write_lock(name)):
            try:
                if not ((info := self._info_in(self.path / name)) and info.status in DRIVABLE):
                    self._index.remove(name)
            finally:
                self.unlock(_write_lock(name))

    def _listed(self, name: str) -> RunInfo | None:
        try:
            info = self._info_in(self.path / name)
        except StoreError as error:
            warn_of_unreadable(str(error))
            return None
        return info if info and _folder_name(info.run_id) == name else None

    def _folder(self, run_id: str) -> Path:
        return self.path / _folder_name(run_id)

    def _session_folder(self, session_id: str) -> Path:
        return self.path / ".sessions" / _hashed(session_id)

    def _values_folder(self, info: RunInfo, own: Path) -> Path:
        return own if info.session_id is None else self._session_folder(info.session_id)

    def _draft(self, folder: Path) -> Path:
        """A free path, on the same disk, where a run's folder can be put together or apart."""
        draft = self.path / _DRAFTS / folder.name
        self._make_folder(draft.parent)
        shutil.rmtree(draft, ignore_errors=True)
        return draft

    def _writing(self, folder: Path) -> AbstractContextManager[None]:
        return holding(self, _write_lock(folder.name))

    def _info_in(self, folder: Path) -> RunInfo | None:
        with self._trying_to("read"):
            try:
                with FileIO(folder / "steps.jsonl") as steps:
                    return self._read_header(folder, steps)[0]
            except (FileNotFoundError, NotADirectoryError):
                pass
            if not folder.is_dir() or not (there := _RUN_FILES & _names(folder)):
                return None
            if there == _RUN_FILES:  # It was created just now.
                return self._info_in(folder)
            if "run.json" in there:  # A newer format may have other files.
                read_fields(f"The run in {folder}", (folder / "run.json").read_bytes())
            raise StoreError(f"The run in {folder} is damaged: it has lost a file.")

    def _read_header(self, folder: Path, steps: FileIO) -> tuple[RunInfo, int]:
        """The header, and where the last whole write ends."""
        what, fixed = f"The run in {folder}", (folder / "run.json").read_bytes()
        for line, end in backwards(steps):
            if line.startswith(_SAVED):
                return read_header(what, fixed, line[len(_SAVED) : -1]), end
        read_fields(what, fixed)  # A newer format may have other lines.
        raise StoreError(f"{what} is damaged: no line of steps.jsonl says that it was saved.")

    def _create(
        self, folder: Path, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]
    ) -> bool:
        if folder.is_dir() and _RUN_FILES & _names(folder):
            return False
        if folder.exists():
            raise StoreError(
                f"Run {info.run_id!r} cannot be stored: {folder} is in the way, and is no run. "
                "Move it, or choose another id."
            )
        self._index.start_if_new()
        draft = self._draft(folder)
        self._permissions().create_folder(draft)
        fixed = dict(zip(RunInfo._fields[:FIXED_FIELDS], info, strict=False))
        self._write_new(draft / "run.json", json.dumps(fixed, indent=2) + "\n")
        self._write_new(draft / "steps.jsonl", _lines(info, records))
        self._add_values(self._values_folder(info, draft), values)
        self._flush_names(draft)
        with self._index.changing(folder.name, None, info.status):
            draft.rename(folder)
            self._flush_names(self.path)
        return True

    def _add_values(self, folder: Path, values: Mapping[str, str]) -> None:
        if not values:
            return
        if not (folder / "values.jsonl").exists():
            self._make_file(folder / "values.jsonl")
        text = "".join(f'{{"key":"{key}","value":{value}}}\n' for key, value in values.items())
        with FileIO(folder / "values.jsonl", "a+") as file:
            _, end = next(backwards(file), (b"", 0))
            append(file, end, text, self._sync)
        if not end:
            self._flush_names(folder)

    def _write_new(self, path: Path, text: str) -> None:
        self._make_file(path)
        with FileIO(path, "r+") as file:
            append(file, 0, text, self._sync)


def _write_lock(folder_name: str) -> str:
    return f"write\t{folder_name.casefold()}"  # No run's id has a tab in it.


def _names(folder: Path) -> set[str]:
    with suppress(FileNotFoundError):
        return set(os.listdir(folder))
    return set()


def _lines(info: RunInfo, records: Sequence[Record]) -> str:
    changing = dict(zip(RunInfo._fields[FIXED_FIELDS:], info[FIXED_FIELDS:], strict=True))
    return "\n".join([*records, json.dumps({"saved": changing}, separators=(",", ":")), ""])
