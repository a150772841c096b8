"""Finding a backend by name."""

import re
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

from harnest._compiler.capabilities import Capabilities
from harnest._support.extras import is_installed
from harnest._support.wording import brief, did_you_mean, listed
from harnest.errors import (
    BackendError,
    DuplicateBackendError,
    MissingFrameworkError,
    UnknownBackendError,
)

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from harnest._core.plan import Plan
    from harnest._runtime.execution import Driver
    from harnest._runtime.service import Service

GROUP = "harnest.backends"


class Backend(Protocol):
    """Lowers plans to one framework. Either method may declare keyword options of its own.

    It may also have `capabilities`, a `Capabilities`. If not, it claims those of level 1.
    And it may have an `importer`, which makes graphs of the framework's own programs.
    """

    @property
    def framework(self) -> str | None:
        """The name of the framework's distribution, if there is one, for reports."""

    def owns(self, node: object) -> bool:
        """Whether `node` is one of the framework's own, to be given to `Driver.run_own`."""

    def build(self, plan: "Plan") -> Any:
        """The framework's own object, which runs with no `Runner` around it."""

    def driver(self, plan: "Plan") -> "Driver | Service":
        """How a `Runner` runs `plan` on the framework: in its own process, or by a service."""


_registered: dict[str, Backend] = {}


@cache
def _installed() -> dict[str, list["EntryPoint"]]:
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name, []).append(entry)
    return found


def backend_names() -> list[str]:
    """Every backend's name, whether or not its framework is installed."""
    return sorted({*_installed(), *_registered})


def register_backend(name: str, backend: Backend) -> None:
    """Make `backend` available under `name` in this process, without packaging it."""
    if name in backend_names() and _registered.get(name) is not backend:
        raise DuplicateBackendError(
            f"A backend named {name!r} exists already. Choose another name."
        )
    _registered[name] = _checked(name, backend)


def trial_options(name: str) -> dict[str, Any]:
    """A `Runner`'s options for a throwaway run. Raises a `BackendError` if there can be none."""
    return dict(getattr(load_backend(name), "trial_options", dict)())


def load_backend(name: str) -> Backend:
    """The backend of that name. Raises a `BackendError` that says why there is none."""
    names = backend_names()
    if name not in names:
        is_store = isinstance(name, PathLike) or (isinstance(name, str) and "/" in name)
        advice = " For a store, write store=..." if is_store else did_you_mean(name, names)
        raise UnknownBackendError(
            f"There is no backend {brief(name)}.{advice} The backends are {listed(names)}."
        )
    if name in _registered:
        return _registered[name]
    entry, *others = _installed()[name]
    if others:
        owners = [each.dist.name if each.dist else each.value for each in (entry, *others)]
        raise DuplicateBackendError(
            f"Several installed packages provide a backend named {name!r}: {listed(owners)}. "
            "Uninstall all but one."
        )
    try:
        backend = entry.load()
    except MissingFrameworkError:
        raise
    except ModuleNotFoundError as error:
        raise MissingFrameworkError(
            f"Backend {name!r} needs the module {error.name!r}, which is not installed."
        ) from error
    except Exception as error:
        raise BackendError(
            f"Backend {name!r} failed to load from {entry.value}: {type(error).__name__}: {error}"
        ) from error
    return _checked(name, backend)


def capabilities_of(backend: Backend) -> Capabilities:
    """What `backend` declares. One that declares nothing claims level 1, in every release."""
    return getattr(backend, "capabilities", None) or Capabilities(level=1)


def require(
    module: str, distribution: str, *, backend: str, oldest: str | None = None
) -> AbstractContextManager[None]:
    """Around a backend's imports: say in one line if its framework is absent, old or changed."""
    wanted = f"{distribution}>={oldest}" if oldest else distribution
    fix = f"Run: pip install {shlex.quote(wanted)}"
    if not is_installed(module):
        raise MissingFrameworkError(
            f"Backend {backend!r} needs {distribution}, which is not installed. {fix}"
        )
    found = _version_of(distribution)
    if oldest and found and _release(found) < _release(oldest):
        raise MissingFrameworkError(
            f"Backend {backend!r} needs {distribution} {oldest} or later, not {found}. {fix}"
        )
    return _blaming(f"{distribution} {found}" if found else distribution, backend)


@contextmanager
def _blaming(framework: str, backend: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise MissingFrameworkError(
            f"Backend {backend!r} does not work with {framework} as installed: "
            f"{' '.join(str(error).split())}. Install a release that the backend was tested with."
        ) from error


def _version_of(distribution: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(distribution)
    except PackageNotFoundError:  # Vendored, or run from its sources.
        return None


def _release(version: str) -> list[int]:
    """The numbers before any suffix: a release candidate counts as its release."""
    numbers = re.split(r"[^\d.]", version)[0].split(".")
    return [*map(int, filter(None, numbers)), 0, 0, 0][:3]


def _checked(name: str, backend: Backend) -> Backend:
    missing = [m for m in ("framework", "owns", "build", "driver") if not hasattr(backend, m)]
    if missing:
        raise BackendError(f"Backend {name!r} is no Backend: it lacks {listed(missing)}.")
    if not isinstance(declared := capabilities_of(backend), Capabilities):
        raise BackendError(
            f"The capabilities of backend {name!r} must be a Capabilities, not {brief(declared)}."
        )
    return backend
