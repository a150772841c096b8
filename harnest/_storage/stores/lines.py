"""Files of JSON objects, one a line, that only grow and whose last write may have been torn.

What an editor or a checkout does to such a file is no damage: other line ends, a byte order mark,
spaces at the end of a line, or a missing last line break.
"""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import FileIO

from harnest._storage.stores.disk import flush


def bare(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()


def is_whole(line: bytes) -> bool:
    """Whether a line that has no line break lacks nothing else."""
    try:
        return type(json.loads(line)) is dict
    except (ValueError, RecursionError):
        return False


def backwards(file: FileIO) -> Iterator[tuple[bytes, int]]:
    """Each whole line, the last first, with the offset just past it."""
    start = file.seek(0, os.SEEK_END)
    size, rest, end = 512, b"", start
    is_unbroken = True
    while start:
        size = min(size, start)
        start -= size
        file.seek(start)
        lines = (file.read(size) + rest).split(b"\n")
        size *= 4
        rest = lines.pop(0) if start else b""
        for line in reversed(lines):
            if not is_unbroken or (line and is_whole(line)):
                yield bare(line), end
            end -= len(line) + (not is_unbroken)
            is_unbroken = False


def append(file: FileIO, end: int, text: str, sync: bool) -> None:
    """Write the lines `text` at `end`, in place of anything torn after that."""
    if file.seek(0, os.SEEK_END) != end:
        file.truncate(end)
    file.seek(max(end - 1, 0))
    if end and file.read(1) != b"\n":
        text = "\n" + text
    data = memoryview(text.encode())
    while data:
        data = data[file.write(data) :]
    if sync:
        flush(file.fileno())
