"""Files of lines that only grow, and whose last write may have been torn."""

import os
from collections.abc import Iterator
from io import FileIO

from harnest._stores.disk import flush


def backwards(file: FileIO) -> Iterator[tuple[bytes, int]]:
    """Each whole line, the last first, with the offset just past it."""
    start = file.seek(0, os.SEEK_END)
    size, rest, end = 512, b"", None
    while start:
        size = min(size, start)
        start -= size
        file.seek(start)
        rest = file.read(size) + rest
        size *= 4
        if end is None:  # What follows the last line break is torn.
            if (cut := rest.rfind(b"\n")) < 0:
                continue
            rest, end = rest[:cut], start + cut + 1
        lines = rest.split(b"\n")
        rest = lines.pop(0) if start else b""
        for line in reversed(lines):
            yield line.removesuffix(b"\r"), end
            end -= len(line) + 1


def append(file: FileIO, end: int, text: str, sync: bool) -> None:
    """Write `text` at `end`, in place of anything torn after that."""
    if file.seek(0, os.SEEK_END) != end:
        file.truncate(end)
        file.seek(end)
    data = memoryview(text.encode())
    while data:
        data = data[file.write(data) :]
    if sync:
        flush(file.fileno())
