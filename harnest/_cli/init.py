"""`harnest init`. The files that it writes are in the folder `starter`."""

import json
import keyword
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

from typer import Argument, Option

from harnest._cli.exits import UsageError, command
from harnest._cli.storing import program
from harnest._support.extras import is_installed
from harnest._support.wording import brief

_FILES = {
    "graph.py": "graph.py",
    "agent.py": "agent.py",
    "offline.py": "offline.py",
    "__init__.py": "__init__.py",
    "orders.evalset.json": "orders.evalset.json",
    "langgraph.json": "langgraph.json",
    "langgraph_app.py": "langgraph_app.py",
    "tests/conftest.py": "conftest.py",
    "tests/test_graph.py": "test_graph.py",
    "README.md": "README.md",
    "requirements.txt": "requirements.txt",
    ".gitignore": "gitignore",
    ".github/workflows/test.yml": "test.yml",
}
"""Each path in the new folder, and its template."""

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_COMING = {"anthropic", "google", "langchain_core", "langgraph", "openai", "pydantic_ai", "pytest"}
"""Modules that the new project installs, which may not be here yet."""
_OWN = {"agent", "conftest", "graph", "langgraph_app", "offline", "test_graph", "tests"}
_URL = re.compile(r"(git\+(https?|ssh|file)|https?|file)://\S+")
_UNKNOWN_SOURCE = "${HARNEST_URL}"
"""pip fills this in from the environment, and refuses the line if it cannot."""


def init(
    place: Annotated[
        str, Argument(metavar="NAME", help="The new folder, whose name is also the graph's.")
    ],
    source: Annotated[
        str | None,
        Option(
            "--harnest",
            metavar="URL",
            help="The git URL, folder or wheel to install Harnest from. By default, this copy's.",
        ),
    ] = None,
) -> None:
    """Start a repository with a graph, an agent and their tests."""
    with command() as screen:
        folder = Path(os.path.expanduser(place))
        _check(folder, place)
        url = _installed_from() if source is None else _url_of(source)
        _write(folder, url or _UNKNOWN_SOURCE)

        run = shlex.join([*program(), "run", str(folder), "--input", "Where is order 1042?"])
        screen.say(f"Wrote {folder}. Its README says more. Try:\n  {run}")
        requirements = folder / "requirements.txt"
        if not url:
            screen.note(
                f"Where this copy of Harnest came from is not known. In {requirements}, replace "
                f"{_UNKNOWN_SOURCE} with its git URL, as git+https://...",
                "yellow",
            )
        elif urlsplit(url).scheme.endswith("file"):
            screen.note(
                f"{requirements} takes Harnest from a path on this machine. "
                "For CI, put its git URL there.",
                "yellow",
            )


def _check(folder: Path, place: str) -> None:
    name = folder.name
    if place and os.path.lexists(folder):
        raise UsageError(f"{folder} exists already, and was left as it is. Name a new folder.")
    if not _NAME.fullmatch(name):
        fixed = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        is_usable = name.isascii() and _NAME.fullmatch(fixed) and not _clash(fixed, folder)
        hint = f" Try {fixed}." if is_usable else ""
        raise UsageError(
            f"{brief(name)} cannot be imported, as ADK must. A name is up to 64 ASCII letters, "
            f"digits and underscores, and begins with a letter.{hint}"
        )
    if clash := _clash(name, folder):
        raise UsageError(f"{name!r} is {clash}. Choose another name, such as my_{name}.")


def _clash(name: str, folder: Path) -> str | None:
    """What else `name` is. ADK imports the folder by it, and would get that instead."""
    if keyword.iskeyword(name):
        return "a keyword of Python"
    if name == "user":
        return "reserved by ADK"
    if name in sys.stdlib_module_names or name == "test":  # Python's own tests are not listed.
        return "a module of Python's standard library"
    if name in _OWN:
        return "a module of the new project"
    if os.path.exists(neighbour := folder.parent / f"{name}.py"):
        return f"the module {neighbour}"
    if name in _COMING or is_installed(name):
        return "the module of another package"
    return None


def _installed_from() -> str | None:
    """The URL that the installer noted for this copy of Harnest (PEP 610), if it is still good."""
    from importlib.metadata import distribution

    noted = json.loads(distribution("harnest").read_text("direct_url.json") or "{}")
    if not (url := noted.get("url")):
        return None
    if url.startswith("file:") and not os.path.exists(unquote(urlsplit(url).path)):
        return None
    if vcs := noted.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={noted['subdirectory']}" if "subdirectory" in noted else str(url)


def _url_of(source: str) -> str:
    if source and os.path.exists(path := os.path.expanduser(source)):
        return Path(path).resolve().as_uri()
    if not _URL.fullmatch(source):
        raise UsageError(
            "--harnest takes a folder, a wheel, or a URL such as git+https://host/harnest.git "
            "or git+ssh://git@host/harnest.git."
        )
    if re.match(r"[^/]*//[^/@]*:(?!\$\{\w+\}@)[^/@]*@", source):
        raise UsageError(
            "That URL holds a password, which would be committed. Write ${TOKEN} in its place: "
            "pip reads that from the environment."
        )
    is_repository = re.search(r"\.git(@|$)", source) and not source.startswith("git+")
    return f"git+{source}" if is_repository else source


def _write(folder: Path, url: str) -> None:
    """Write all of the files or none."""
    url = url.replace("git+file:///", "git+file://localhost/")  # pip 23 wants a host.
    try:
        folder.mkdir()  # It fails if the folder has appeared since it was looked for.
        try:
            for path, template in _FILES.items():
                text = (Path(__file__).with_name("starter") / f"{template}.in").read_text("utf-8")
                file = folder / path
                file.parent.mkdir(parents=True, exist_ok=True)
                text = text.replace("@NAME@", folder.name).replace("@SOURCE@", url)
                file.write_text(text, "utf-8")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except OSError as error:
        raise UsageError(f"Cannot write {folder}: {error.strerror}.") from None
