"""Saying what to install, when an optional part of Harnest is used without it."""

from importlib.util import find_spec

from harnest.errors import MissingExtraError


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def needs(part: str, **distributions: str) -> None:
    """Raise unless each module, given as a keyword with its distribution, is installed."""
    if missing := [name for module, name in distributions.items() if not is_installed(module)]:
        names = " ".join(missing)
        raise MissingExtraError(f"{part} needs a package that is missing. Run: pip install {names}")
