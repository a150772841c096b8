"""`harnest backends`."""

from typing import Any

from harnest._cli.exits import command
from harnest._cli.options import Json
from harnest._compiler.registry import backend_names, load_backend, trial_options
from harnest.errors import BackendError


def backends(as_json: Json = False) -> None:
    """List the backends, and whether each can be used here."""
    with command(as_json) as screen:
        found = [_describe(name) for name in backend_names()]
        if as_json:
            screen.emit(found)
        else:
            screen.table(["BACKEND", "FRAMEWORK", "STATUS"], map(_row, found))


def _describe(name: str) -> dict[str, Any]:
    framework = problem = None
    try:
        framework = load_backend(name).framework
        trial_options(name)
    except BackendError as error:
        problem = str(error)
    return {
        "name": name,
        "available": problem is None,
        "framework": framework,
        "version": _version(framework) if framework else None,
        "problem": problem,
    }


def _version(distribution: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


def _row(backend: dict[str, Any]) -> list[str]:
    framework = " ".join(filter(None, [backend["framework"], backend["version"]]))
    return [backend["name"], framework or "-", backend["problem"] or "ready"]
