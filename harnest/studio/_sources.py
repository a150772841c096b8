"""From a source's id to its graph.

A document is loaded afresh each time, which runs none of its code. Python is imported only as the
command's target or by `open`, so never because of a link that was followed or a run's label. That
goes for a framework's config too, whose id for each graph that it lists is `file:name`.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path

from harnest._support.wording import brief
from harnest._tooling.project_configs import ProjectConfig, is_project_config
from harnest._tooling.targets import Target, file_at, file_in, load_target, split_target
from harnest.document._loading import Loader
from harnest.document._source import Source
from harnest.errors import HarnestError, NotPortableError
from harnest.studio._drawings import describe
from harnest.studio._errors import NotFoundError, NotOpenError
from harnest.studio._folder import Folder, kind_of
from harnest.studio._replies import Reply


class Sources:
    def __init__(self, place: str) -> None:
        """`place` is a folder, or a target."""
        self._importing = threading.Lock()
        self._opened: dict[str, Target] = {}
        self._refused: dict[str, NotPortableError] = {}
        """Their files have been imported, and so cannot change until Studio restarts."""
        self._target: str | None
        if os.path.isdir(folder := Path(os.path.expanduser(place))):
            self.folder = Folder(folder)
            main = file_in(self.folder.root, packages=False)
            id = main and self.folder.id_of(main)
            self._target = self._ids_in(id)[0] if id else None
            return
        written, name = split_target(place)
        file = file_at(written)
        file = file and Path(os.path.realpath(file))
        self.folder = Folder(file.parent if file else Path.cwd())
        if file and kind_of(file) == "document" and not name:
            self._target = self.folder.document(file.name).name
            return
        if file and is_project_config(file) and not name:
            name = ProjectConfig(file).names[0]  # The others are in the sidebar.
            place = _joined(written, name)
        self._target = _joined(file.name, name) if file else place
        self._import(self._target, place)
        if not file and place in self._opened:
            self._target = self._opened[place].address
            self._opened = {self._target: self._opened[place]}

    def listing(self) -> Reply:
        files, truncated = self.folder.graphs()
        kinds = {id: kind for file, kind in files.items() for id in self._ids_in(file)}
        imported = {*self._opened, *self._refused}
        kinds |= dict.fromkeys(imported, "python")
        sources = [
            {"id": id, "kind": kinds[id], "open": kinds[id] == "document" or id in imported}
            for id in sorted(kinds, key=lambda id: ("/" in id, id.casefold()))
        ]
        return {"sources": sources, "truncated": truncated, "target": self._target}

    def _ids_in(self, file: str) -> list[str]:
        if is_project_config(Path(file)):
            with suppress(HarnestError):  # It is listed whole, and opening it says what is wrong.
                names = ProjectConfig(self.folder.root / file).names
                return [_joined(file, name) for name in names]
        return [file]

    def graph(self, id: str) -> Reply:
        kind = "python" if id in self._opened else "document"
        return describe(self.load(id)) | {"id": id, "kind": kind}

    def open(self, id: str) -> Reply:
        with self._importing:  # Importing a file changes `sys.path`.
            if id not in self._opened and id not in self._refused:
                file, name = self._python(id)
                self._import(id, _joined(str(file), name))
        return self.graph(id)

    def _import(self, id: str, target: str) -> None:
        try:
            self._opened[id] = load_target(target)
        except NotPortableError as error:
            self._refused[id] = error

    def opened(self, label: str | None) -> Target | None:
        """The graph that a run's label names, if it has been imported."""
        return self._opened.get(self.of_label(label) or "")

    def load(self, id: str) -> Target:
        if id in self._opened:
            return self._opened[id]
        if id in self._refused:
            raise self._refused[id].with_traceback(None)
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
