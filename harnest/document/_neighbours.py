"""The documents in a folder, which a `graph_id` may name."""

import os
from contextlib import suppress
from os import PathLike
from pathlib import Path

from harnest.document._problems import DocumentError
from harnest.document._source import SUFFIXES, Source


class Neighbours:
    """No file outside `root` is seen, even through a link."""

    def __init__(self, root: str | PathLike[str] | None) -> None:
        self._root = None if root is None else Path(os.path.realpath(root))
        self._ids: dict[Path, dict[str, list[Path]]] = {}

    def find(self, folder: Path, id: str) -> list[Path]:
        """The documents of that file name, or else of that id."""
        named = [file for file in self._files(folder) if file.stem == id]
        return named or self._by_id(folder).get(id, [])

    def names(self, folder: Path) -> list[str]:
        return [*self._by_id(folder), *(file.stem for file in self._files(folder))]

    def _by_id(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._ids:
            self._ids[folder] = {}
            for file in self._files(folder):
                with suppress(DocumentError):
                    data = Source.of_file(file).data
                    if isinstance(data, dict) and "nodes" in data and data.get("id"):
                        self._ids[folder].setdefault(str(data["id"]), []).append(file)
        return self._ids[folder]

    def _files(self, folder: Path) -> list[Path]:
        try:
            files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES]
        except OSError:
            return []
        root = self._root
        return [file for file in files if not root or root in Path(os.path.realpath(file)).parents]
