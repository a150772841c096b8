"""Reading a directory store's `values.jsonl`, whose lines are `{"key":...,"value":...}`.

A session's file grows with every turn, so `ValueReader` remembers where each line began. Another
process may have rewritten the file since, so an offset is only a hint: the line there is checked.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from harnest._storage.stores.lines import bare, is_whole

_VALUE = re.compile(rb'\{"key":"([^"]*)","value":')

_WORTH_AN_INDEX = 16_384
"""In bytes. A shorter file is read whole each time."""

_MOST_FILES = 256
_MOST_OFFSETS = 200_000
"""Of all files together. They take about 30 MB."""


def value_lines(file: Iterable[bytes], keys: Collection[bytes]) -> Iterator[bytes]:
    """The whole lines that hold one of `keys`."""
    starts = map(_start_of, file)
    return (start.string for start in starts if start and start[1] in keys)


def _start_of(raw: bytes) -> re.Match[bytes] | None:
    """`None` for a line that is torn, or holds no value."""
    start = _VALUE.match(line := bare(raw))
    return start if start and (raw.endswith(b"\n") or is_whole(line)) else None


@dataclass(slots=True)
class _Index:
    offsets: dict[bytes, int] = field(default_factory=dict)
    end: int = 0
    """Just past the last line break that has been read."""

    def read(self, file: BinaryIO, keys: Collection[str]) -> dict[str, str]:
        self._catch_up(file)
        found = {}
        for key in keys:
            if (offset := self.offsets.get(wanted := key.encode())) is None:
                continue
            file.seek(max(offset - 1, 0))
            if offset and file.read(1) != b"\n":
                continue
            if (start := _start_of(file.readline())) and start[1] == wanted:
                found[key] = start.string[start.end() : -1].decode(errors="replace")
        return found

    def _catch_up(self, file: BinaryIO) -> None:
        file.seek(self.end)
        for raw in file:
            if start := _start_of(raw):
                self.offsets[start[1]] = self.end
            if not raw.endswith(b"\n"):  # A write is under way, or was torn.
                break
            self.end += len(raw)


class ValueReader:
    """Reads only the lines that are new or wanted, in the files that it has read lately."""

    def __init__(self) -> None:
        self._indexes: dict[Path, _Index] = {}
        """The least recently used first. A thread takes one out while it uses it."""

    def read(self, path: Path, keys: Collection[str]) -> dict[str, str]:
        """The text of each value that the file has. Raises `OSError`."""
        index = self._indexes.pop(path, None)
        with path.open("rb") as file:
            if not index or len(found := index.read(file, keys)) < len(set(keys)):
                index = _Index()
                found = index.read(file, keys)
        if index.end >= _WORTH_AN_INDEX:
            self._indexes[path] = index
            self._forget_oldest()
        return found

    def _forget_oldest(self) -> None:
        total = 0
        for count, (path, index) in enumerate(reversed(self._indexes.copy().items())):
            total += len(index.offsets)
            if count >= _MOST_FILES or total > _MOST_OFFSETS:
                self._indexes.pop(path, None)
