"""From a source's id to its graph.

A document is loaded afresh each time, which runs none of its code. Python is imported only as the
command's target or by `open`, so never because of a link that was followed or a run's label.
"""

import os
import threading
from pathlib import Path

from harnest._support.wording import brief
from harnest._tooling.targets import IN_A_FOLDER, Target, file_at, load_target, split_target
from harnest.document._loading import Loader
from harnest.document._source import Source
from harnest.studio._drawings import describe
from harnest.studio._errors import NotFoundError, NotOpenError
from harnest.studio._folder import Folder, kind_of
from harnest.studio._replies import Reply


class Sources:
    def __init__(self, place: str) -> None:
        """`place` is a folder, or a target."""
        self._importing = threading.Lock()
        self._opened: dict[str, Target] = {}
        self._target: str | None
        if os.path.isdir(folder := Path(os.path.expanduser(place))):
            self.folder = Folder(folder)
            mains = (self.folder.root / name for name in IN_A_FOLDER if name != "__init__.py")
            self._target = next(filter(None, map(self.folder.id_of, mains)), None)
            return
        written, name = split_target(place)
        file = file_at(written)
        file = file and Path(os.path.realpath(file))
        self.folder = Folder(file.parent if file else Path.cwd())
        if file and kind_of(file) == "document" and not name:
            self._target = self.folder.document(file.name).name
        else:
            target = load_target(place)
            self._target = _joined(file.name, name) if file else target.address
            self._opened[self._target] = target

    def listing(self) -> Reply:
        kinds, truncated = self.folder.graphs()
        kinds |= dict.fromkeys(self._opened, "python")
        sources = [
            {"id": id, "kind": kinds[id], "open": kinds[id] == "document" or id in self._opened}
            for id in sorted(kinds, key=lambda id: ("/" in id, id.casefold()))
        ]
        return {"sources": sources, "truncated": truncated, "target": self._target}

    def graph(self, id: str) -> Reply:
        kind = "python" if id in self._opened else "document"
        return describe(self.load(id)) | {"id": id, "kind": kind}

    def open(self, id: str) -> Reply:
        with self._importing:  # Importing a file changes `sys.path`.
            if id not in self._opened:
                file, name = self._python(id)
                self._opened[id] = load_target(_joined(str(file), name))
        return self.graph(id)

    def load(self, id: str) -> Target:
        if id in self._opened:
            return self._opened[id]
        if kind_of(Path(id)) != "document":
            self._python(id)
            raise NotOpenError(f"{id} has not been imported. Open it from the sidebar first.")
        path = self.folder.document(id)
        loaded = Loader(None, None, None, self.folder.root).load(Source.of_file(path))
        return Target(loaded.graph, {}, str(path), warnings=tuple(map(str, loaded.warnings)))

    def of_label(self, label: str | None) -> str | None:
        """The id of the source that a run's label names, if that is one of ours."""
        for id, target in list(self._opened.items()):
            if target.address == label:
                return id
        place, name = split_target(label or "")
        file = self.folder.id_of(Path(place))
        return file and _joined(file, name)

    def _python(self, id: str) -> tuple[Path, str]:
        place, name = split_target(id)
        if not os.path.isfile(file := self.folder.path(place, "python")):
            raise NotFoundError(f"There is no file {brief(place)}.")
        return file, name


def _joined(place: str, name: str) -> str:
    return f"{place}:{name}" if name else place
