"""The environment variables that a framework's project sets for itself."""

import os
from collections.abc import Mapping
from pathlib import Path

from harnest._loading.importing import TargetError
from harnest._support.extras import needs
from harnest._support.wording import listed

_set_by: dict[str, tuple[Path, str]] = {}
"""By variable, the file that set it, and the value."""


def read_env_file(file: Path) -> dict[str, str]:
    needs(f"Reading {file}", dotenv="python-dotenv")
    from dotenv import dotenv_values

    try:
        values = dotenv_values(file, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise TargetError(f"{file} cannot be read: {why}.") from None
    return {name: value for name, value in values.items() if value is not None}


def set_variables(values: Mapping[str, str], file: Path, *, override: bool) -> None:
    """Without `override`, a variable that the user has exported keeps its value."""
    ours = {name: by for name, (by, value) in _set_by.items() if os.environ.get(name) == value}
    clashes = [n for n in values if ours.get(n, file) != file and os.environ[n] != values[n]]
    if clashes:  # One of the two targets would run with the other's keys.
        raise TargetError(
            f"{ours[clashes[0]]} and {file} give different values to {listed(clashes)}, and one "
            "process has one environment. Use a process for each."
        )
    for name, value in values.items():
        if override or name in ours or name not in os.environ:
            try:
                os.environ[name] = value
            except (OSError, ValueError):
                raise TargetError(
                    f"{file} sets {name!r}, which has a character that this system's environment "
                    "cannot hold. Is the locale UTF-8?"
                ) from None
            _set_by[name] = ours.get(name, file), value
