"""Runs as folders of text.

    <run id>/run.json        the format, and what never changes about the run
    <run id>/steps.jsonl     a line for each record; each write ends in a line that says "saved"
    <run id>/values.jsonl    the large values that the records refer to
    .sessions/<id>/          a session's note, and the large values of all its runs

A write counts once its "saved" line is whole, and that line holds the rest of the header. So one
sync makes a step durable, and whatever follows the last such line is a torn write, to be ignored.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from io import FileIO
from pathlib import Path

from harnest._result import Status
from harnest._stores.disk import OnDisk, flush_folder, full_path
from harnest._stores.headers import holding, read_fields, read_header, warn_of_unreadable
from harnest._stores.lines import append, backwards, bare, is_whole
from harnest._stores.protocol import FIXED_FIELDS, Record, RunInfo, cancelled
from harnest.errors import StoreError

_SAVED = b'{"saved":'
_RUN_FILES = frozenset(["run.json", "steps.jsonl"])
_PLAIN = re.compile(r"[A-Za-z0-9_]([\w.-]{0,98}[\w-])?", re.ASCII)
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_VALUE = re.compile(rb'\{"key":"([^"]*)","value":')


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
        self._final: dict[str, int] = {}
        """The runs last seen completed or cancelled, which a worker's next look need not read."""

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
                append(steps, end, _lines(info, records), self._sync)
            return True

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
                append(steps, end, _lines(new, ()), self._sync)

    def info(self, run_id: str) -> RunInfo | None:
        info = self._info_in(self._folder(run_id))
        return info if info and info.run_id == run_id else None  # A disk may ignore letter case.

    def infos(self, statuses: Collection[Status] | None = None) -> list[RunInfo]:
        skip_final = statuses is not None and not {"completed", "cancelled"} & set(statuses)
        infos, final = [], {}
        with self._trying_to("read"):
            for name in os.listdir(self.path) if self.path.exists() else ():
                try:
                    stamp = os.stat(f"{self.path}/{name}/run.json").st_mtime_ns
                except (FileNotFoundError, NotADirectoryError):
                    continue
                if skip_final and self._final.get(name) == stamp:
                    final[name] = stamp
                    continue
                try:
                    info = self._info_in(self.path / name)
                except StoreError as error:
                    warn_of_unreadable(str(error))
                    continue
                if info and _folder_name(info.run_id) == name:
                    infos.append(info)
                    if info.status in ("completed", "cancelled"):
                        final[name] = stamp
        self._final = final
        return [info for info in infos if statuses is None or info.status in statuses]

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
        wanted, found = {key.encode() for key in keys}, {}
        path = self._values_folder(info, self._folder(info.run_id)) / "values.jsonl"
        with self._trying_to("read"), suppress(FileNotFoundError), path.open("rb") as file:
            for raw in file:
                start = _VALUE.match(line := bare(raw))
                if start and start[1] in wanted and (raw.endswith(b"\n") or is_whole(line)):
                    found[start[1].decode()] = line[start.end() : -1].decode(errors="replace")
        return found

    def delete(self, run_id: str) -> None:
        folder = self._folder(run_id)
        self._final.pop(folder.name, None)
        with self._trying_to("write to"):
            if (folder / "run.json").exists():  # Any other folder is not ours to remove.
                with self._writing(folder), suppress(FileNotFoundError):
                    folder.rename(self._scratch(folder))  # Never half a run.
                    self._flush_names(self.path)
            self._sweep()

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
            self._make_folder(folder)
            self._write_new(folder / "session.new", note)
            (folder / "session.new").replace(folder / "session.json")
            self._flush_names(folder)

    def _folder(self, run_id: str) -> Path:
        return self.path / _folder_name(run_id)

    def _session_folder(self, session_id: str) -> Path:
        return self.path / ".sessions" / _hashed(session_id)

    def _values_folder(self, info: RunInfo, own: Path) -> Path:
        return own if info.session_id is None else self._session_folder(info.session_id)

    def _scratch(self, folder: Path) -> Path:
        """A free path, on the same disk, where a run's folder can be put together or apart."""
        scratch = self.path / ".scratch" / folder.name
        self._make_folder(scratch.parent)
        shutil.rmtree(scratch, ignore_errors=True)
        return scratch

    def _sweep(self) -> None:
        """Remove deleted runs, and whatever a crash has left half made or half removed."""
        for name in _names(self.path / ".scratch"):
            if self.lock(_write_lock(name)):
                try:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        shutil.rmtree(self.path / ".scratch" / name)
                finally:
                    self.unlock(_write_lock(name))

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
        draft = self._scratch(folder)
        draft.mkdir()
        fixed = dict(zip(RunInfo._fields[:FIXED_FIELDS], info, strict=False))
        self._write_new(draft / "run.json", json.dumps(fixed, indent=2) + "\n")
        self._write_new(draft / "steps.jsonl", _lines(info, records))
        self._add_values(self._values_folder(info, draft), values)
        self._flush_names(draft)
        draft.rename(folder)
        self._flush_names(self.path)
        return True

    def _add_values(self, folder: Path, values: Mapping[str, str]) -> None:
        if not values:
            return
        self._make_folder(folder)
        text = "".join(f'{{"key":"{key}","value":{value}}}\n' for key, value in values.items())
        with FileIO(folder / "values.jsonl", "a+") as file:
            _, end = next(backwards(file), (b"", 0))
            append(file, end, text, self._sync)
        if not end:
            self._flush_names(folder)

    def _write_new(self, path: Path, text: str) -> None:
        with FileIO(path, "w") as file:
            append(file, 0, text, self._sync)

    def _flush_names(self, folder: Path) -> None:
        if self._sync:
            flush_folder(folder)


def _write_lock(folder_name: str) -> str:
    return f"write\t{folder_name.casefold()}"  # No run's id has a tab in it.


def _names(folder: Path) -> set[str]:
    with suppress(FileNotFoundError):
        return set(os.listdir(folder))
    return set()


def _lines(info: RunInfo, records: Sequence[Record]) -> str:
    changing = dict(zip(RunInfo._fields[FIXED_FIELDS:], info[FIXED_FIELDS:], strict=True))
    return "\n".join([*records, json.dumps({"saved": changing}, separators=(",", ":")), ""])
