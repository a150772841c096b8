"""Storing each attachment of a hosted session once (M4).

Wherever else a file's bytes would be written, `{"$harnest": "file", "value": key}` stands for them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import Any

from harnest._core.transcript import ChatEntry
from harnest._values import TAG, encode

_BYTES, _REFERENCE = "bytes", "file"


class StoredFiles:
    """The files that the framework has for a session, each as base64 under a digest of that."""

    def __init__(self, held: Iterable[bytes]) -> None:
        self._texts: dict[str, str] = {}
        self._keys: dict[str, str] = {}
        for data in held:
            text = _text_of(encode(data))
            self.add({_key(text): text})

    def add(self, texts: Mapping[str, str]) -> None:
        self._texts |= texts
        self._keys |= {text: key for key, text in texts.items()}

    def new_in(self, entries: Iterable[ChatEntry]) -> dict[str, str]:
        """The attachments of `entries` that are not stored yet."""
        return {_key(text): text for text in _attached(entries) if text not in self._keys}

    def packed(self, data: Any) -> Any:
        """JSON `data`, with a reference in place of each stored file."""
        return _replaced(data, _BYTES, _REFERENCE, self._keys.get) if self._keys else data

    def unpacked(self, data: Any) -> Any:
        """A reference to a file that is gone stays, and fails only a task that reads it."""
        return _replaced(data, _REFERENCE, _BYTES, self._texts.get) if self._texts else data


def _attached(entries: Iterable[ChatEntry]) -> Iterator[str]:
    for entry in entries:
        for attachment in entry.get("attachments", ()):
            data = attachment["value"].get("data")
            if data and data[TAG] == _BYTES:
                yield _text_of(data)


def _text_of(tree: Any) -> str:
    return str(tree["value"])


def _key(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()


def _replaced(data: Any, old: str, new: str, find: Callable[[str], str | None]) -> Any:
    def visit(part: Any) -> Any:
        if type(part) is list:
            return list(map(visit, part))
        if type(part) is not dict:
            return part
        if part.get(TAG) == old and type(part.get("value")) is str:
            return {TAG: new, "value": found} if (found := find(part["value"])) else part
        return dict(zip(part, map(visit, part.values()), strict=True))

    return visit(data)
